#include <algorithm>
#include <cmath>

#include "engine/model/layers/families.h"

namespace mantissa {
namespace {

using enum FieldKind;

Tensors lowerInput(LayerCall& call) {
    const Shape declared = call.settings.sizes("batch_shape"), sample = withoutBatch(declared);
    if (declared.empty()) {
        refuse("batch_shape is {}, but must list the axes, as in [null, 28, 28, 1].",
               call.settings.value("batch_shape").describe());
    }
    const Shape shape = withBatch(call.rows(), sample);
    const std::string& dtype = call.settings.choice("dtype");
    if (dtype.find("float") == std::string::npos) return {call.declareInput(TensorType::integers(shape))};
    return {call.declareInput({shape, Format::parse(dtype)})};
}

Tensors lowerDense(LayerCall& call) {
    const TensorId x = call.input();
    Shape shape = call.program.shape(x);
    if (shape.size() < 2) refuse("expected [batch, features] but got [batch]. Reshape the input to [1].");
    const int64_t units = call.settings.integer("units");
    const TensorId kernel = call.variable({"kernel", {shape.back(), units}});
    const TensorId bias = call.settings.flag("use_bias") ? call.variable({"bias", {units}}) : kNoTensor;
    const TensorId y = project(call, x, kernel, bias);
    shape.back() = units;
    return {call.program.view(activate(call, y), shape)};
}

/// The setting "noise_shape" at the rank of `shape`. Its axes count from the last.
Shape noiseShapeOf(const Settings& settings, const Shape& shape) {
    if (!settings.has("noise_shape")) return shape;
    Shape noise = settings.sizes("noise_shape");
    bool fits = noise.size() <= shape.size();
    if (fits) noise.insert(noise.begin(), shape.size() - noise.size(), 1);
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        // A batch's size is the data's to decide.
        if (noise[axis] == kOpenSize || (axis == 0 && noise[axis] > 1)) noise[axis] = shape[axis];
        fits = noise[axis] == 1 || noise[axis] == shape[axis];
    }
    if (fits) return noise;
    refuse("noise_shape is {}, but each size must be 1, null or that of {}.", settings.value("noise_shape").describe(),
           describeBatched(shape));
}

Tensors lowerDropout(LayerCall& call) {
    const TensorId x = call.input();
    return {call.dropout(x, call.dropoutRate("rate"), call.seededKey(),
                         noiseShapeOf(call.settings, call.program.shape(x)))};
}

template <bool IsSequence>
Tensors lowerSpatialDropout(LayerCall& call) {
    const TensorId x = IsSequence ? call.sequenceInput() : call.imageInput();
    Shape noise = call.program.shape(x);
    std::fill(noise.begin() + 1, noise.end() - 1, 1);
    return {call.dropout(x, call.dropoutRate("rate"), call.seededKey(), noise)};
}

Tensors lowerGaussianDropout(LayerCall& call) {
    const TensorId x = call.input();
    const double rate = call.dropoutRate("rate");
    if (rate == 0) return {x};
    const Shape shape = call.program.shape(x);
    const Draw::Parameters bell{1, static_cast<float>(std::sqrt(rate / (1 - rate)))};
    const TensorId noise = call.draw({Draw::Kind::Normal, bell, bell}, shape[0], elementCount(withoutBatch(shape)));
    return {call.program.product({x, call.program.view(noise, shape)}, call.resultType(shape))};
}

/// A dropped value becomes SELU's floor. The result is then scaled and shifted back to the mean and variance of x.
Tensors lowerAlphaDropout(LayerCall& call) {
    constexpr double kFloor = -1.7580993408473766;
    Program& program = call.program;
    const TensorId x = call.input();
    const Shape shape = program.shape(x), noise = noiseShapeOf(call.settings, shape);
    const double rate = call.dropoutRate("rate"), kept = 1 - rate;
    if (rate == 0) return {x};
    const double scale = 1 / std::sqrt(kept * (1 + rate * kFloor * kFloor));
    const TensorId raised = program.map({Function::Affine, 1, -kFloor}, program.cast(x, call.wide()));
    const TensorId y = call.result(shape);
    program.emit(Map{{Function::Affine, scale * kept, scale * kept * kFloor},
                     call.dropout(raised, rate, call.seededKey(), noise),
                     y});
    return {y};
}

std::vector<LayerSpec> dropoutLayers() {
    const Fields dropping{required({"rate", Real, 0.25, "The share that is dropped.", 0, 1}), seedField()};
    const Fields shared{
        {"noise_shape", Sizes, nullptr,
         "With 1 for each axis along which values are dropped together: None, 1, 1, 1 drops whole images.", 1}};
    return {
        {.className = "Dropout",
         .summary = "Zeroes a random share of its input during training.",
         .fields = dropping + shared,
         .lower = lowerDropout,
         .keepsMask = true},
        {.className = "SpatialDropout1D",
         .summary = "Zeroes a random share of each sequence's features during training.",
         .fields = dropping + Fields{{"noise_shape", Ignored}},
         .lower = lowerSpatialDropout<true>,
         .exampleInputs = {{3, 5}},
         .keepsMask = true},
        {.className = "SpatialDropout2D",
         .summary = "Zeroes a random share of each image's channels during training.",
         .fields = dropping + Fields{channelsLastField(), {"noise_shape", Ignored}},
         .lower = lowerSpatialDropout<false>,
         .exampleInputs = {{2, 3, 5}}},
        {.className = "GaussianDropout",
         .summary = "Multiplies by noise during training, with the variance that dropout would have.",
         .fields = dropping,
         .lower = lowerGaussianDropout,
         .keepsMask = true},
        {.className = "AlphaDropout",
         .summary = "Dropout that keeps the mean and the variance, for use with SELU.",
         .fields = dropping + shared,
         .lower = lowerAlphaDropout,
         .keepsMask = true},
    };
}

}  // namespace

Fields variableFields(const std::string& name, const char* initializer) {
    const std::string noun = name + (name == "recurrent" || name.ends_with("wise") ? " kernel" : "");
    return {{name + "_initializer", Initializer, initializer, "How the first values of the " + noun + " are drawn."},
            {name + "_regularizer", FieldKind::RegularizerConfig, nullptr,
             "Adds the size of the " + noun + " to the loss."},
            {name + "_constraint", UnsupportedInTraining}};
}

Fields kernelAndBiasFields(const std::string& kernel) {
    return Fields{activationField(), {"use_bias", Flag, true, "Whether a learnt offset is added to each output."}} +
           variableFields(kernel, "glorot_uniform") + variableFields("bias", "zeros");
}

Field seedField() {
    return {"seed", Integer, nullptr, "Mixed into the run's seed."};
}

TensorId project(LayerCall& call, TensorId x, TensorId kernel, TensorId bias) {
    Program& program = call.program;
    const int64_t features = program.shape(x).back(), rows = program.type(x).size() / features,
                  columns = program.type(kernel).size() / features;
    const TensorId y = call.result({rows, columns});
    program.emit(MatMul{program.view(x, {rows, features}), program.view(kernel, {features, columns}), y,
                        bias == kNoTensor ? bias : program.view(bias, {columns})});
    return y;
}

std::vector<LayerSpec> coreLayers() {
    std::vector<LayerSpec> layers{
        {.className = kInputClass,
         .summary = "Where data enters the model.",
         .fields =
             {required(
                  {"batch_shape", Sizes, Value::List{nullptr, 28, 28, 1},
                   "The size of each axis, with None (null in a file) for the batch and for any that the data decides.",
                   1}),
              choiceField("dtype", "float32", "The type in which data arrives.",
                          {"float32", "float64", "float16", "bfloat16", "int32", "int64", "int16", "int8", "uint8",
                           "uint16", "bool"}),
              {"sparse", Unsupported, false},
              {"ragged", Unsupported, false},
              {"optional", Unsupported, false}},
         .lower = lowerInput,
         .exampleInputs = {},
         .ports = {}},
        {.className = "Dense",
         .summary = "Every output is a weighted sum of every input.",
         .fields = Fields{required({"units", Integer, 16, "The number of outputs.", 1})} + kernelAndBiasFields(),
         .lower = lowerDense,
         .exampleInputs = {{3, 5}},
         .keepsMask = true},
    };
    std::ranges::move(dropoutLayers(), std::back_inserter(layers));
    return layers;
}

}  // namespace mantissa
