// InputLayer and Dense, and the settings and the matmul that other layers share with Dense.

#include <algorithm>
#include <cmath>

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/scaling_state.h"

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
    const Shape biasShape = call.settings.flag("use_bias") ? Shape{units} : Shape{};
    const TensorId kernel = kernelWithLora(call, {"kernel", {shape.back(), units}}, biasShape);
    const TensorId bias = biasShape.empty() ? kNoTensor : call.variable({"bias", biasShape});
    const TensorId y = linearProjection(call, x, kernel, bias);
    shape.back() = units;
    return {call.program.view(activate(call, y), shape)};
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

Field amaxHistoryField() {
    return {kAmaxHistoryLength,
            Integer,
            kDefaultAmaxHistoryLength,
            "Under Keras's float8, how many steps' largest values decide each scale.",
            1,
            1 << 20};
}

TensorId biasOfProduct(LayerCall& call, TensorId bias) {
    if (!call.delaysScaling() || call.computeFormat() != kFloat32) return bias;
    return call.cast(call.program.cast(bias, kBfloat16));
}

TensorId linearProjection(LayerCall& call, TensorId x, TensorId kernel, TensorId bias, const Sublayer& sublayer) {
    Program& program = call.program;
    const int64_t features = program.shape(x).back(), rows = program.type(x).size() / features,
                  columns = program.type(kernel).size() / features;
    const TensorId y = call.result({rows, columns});
    MatMul op{program.view(x, {rows, features}), program.view(kernel, {features, columns}), y,
              bias == kNoTensor ? bias : program.view(biasOfProduct(call, bias), {columns})};
    if (call.delaysScaling()) {
        const Float8Product operands = call.declareFloat8Product(op.a, op.b, sublayer);
        std::tie(op.a, op.b) = std::pair(operands.input, operands.kernel);
    }
    program.emit(op);
    return y;
}

std::vector<LayerSpec> inputAndDenseLayers() {
    using enum LayerTrait;
    return {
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
         .ports = {},
         .traits = {PerTimeStep}},
        {.className = "Dense",
         .summary = "Every output is a weighted sum of every input.",
         .fields = Fields{required({"units", Integer, 16, "The number of outputs.", 1})} + kernelAndBiasFields() +
                   loraFields() + Fields{amaxHistoryField()},
         .lower = lowerDense,
         .exampleInputs = {{3, 5}},
         .traits = {LogitsHead, PerTimeStep, KeepsMask, Ties}},
    };
}

}  // namespace mantissa
