// The activation layers (Activation, ReLU, LeakyReLU, PReLU, ELU and Softmax), and the "activation" setting of others.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

const std::map<std::string, ElementFunction>& namedFunctions() {
    using enum Function;
    static const std::map<std::string, ElementFunction> functions{
        {"linear", {Identity}},
        {"relu", {Relu}},
        {"relu6", {ClippedRelu, 0, 0, 6}},
        {"leaky_relu", {ClippedRelu, 0.2}},
        {"elu", {Elu, 1}},
        {"selu", {Selu}},
        {"gelu", {Gelu}},
        {"gelu_tanh", {GeluTanh}},
        {"sigmoid", {Sigmoid}},
        {"silu", {Silu}},
        {"swish", {Silu}},
        {"tanh", {Tanh}},
        {"softplus", {Softplus}},
        {"softsign", {Softsign}},
        {"exponential", {Exponential}},
        {"hard_sigmoid", {HardSigmoid}},
        {"hard_silu", {HardSilu}},
        {"hard_swish", {HardSilu}},
        {"mish", {Mish}},
        {"celu", {Elu, 1}},
        {"hard_tanh", {Clip, 0, -1, 1}},
    };
    return functions;
}

TensorId softmaxOfFeatures(Program& program, TensorId x) {
    if (program.shape(x).size() < 2) refuse("softmax needs an axis other than the batch.");
    return softmax(Expr(program, x)).id();
}

Tensors lowerActivation(LayerCall& call) {
    return {activate(call, call.input())};
}

Tensors lowerRelu(LayerCall& call) {
    const Settings& settings = call.settings;
    ElementFunction function{Function::ClippedRelu, settings.real("negative_slope"), settings.real("threshold")};
    if (settings.has("max_value")) function.c = settings.real("max_value");
    if (function.a == 0 && function.b == 0 && !settings.has("max_value")) function.kind = Function::Relu;
    return {call.program.map(function, call.input())};
}

Tensors lowerLeakyRelu(LayerCall& call) {
    return {call.program.map({Function::ClippedRelu, call.settings.real("negative_slope")}, call.input())};
}

Tensors lowerElu(LayerCall& call) {
    return {call.program.map({Function::Elu, call.settings.real("alpha")}, call.input())};
}

Tensors lowerPrelu(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.input();
    Shape slopes = withoutBatch(program.shape(x));
    for (const int64_t axis : call.settings.has("shared_axes") ? call.settings.sizes("shared_axes") : Shape{}) {
        if (axis < 1 || axis > std::ssize(slopes)) refuse("shared_axes names axis {}, which the input lacks.", axis);
        slopes[axis - 1] = 1;
    }
    const TensorId alpha = program.view(call.variable({"alpha", slopes}), withBatch(1, slopes));
    const TensorId positive = program.map({Function::Relu}, x);
    const TensorId negative = program.map({Function::Relu}, program.map({Function::Affine, -1}, x));
    const TensorId scaled = program.addLike(x), y = program.addLike(x);
    program.emit(Combine{Combine::Kind::Product, {negative, alpha}, scaled});
    program.emit(Combine{Combine::Kind::Sum, {positive, scaled}, y, {1, -1}});
    return {y};
}

Tensors lowerSoftmax(LayerCall& call) {
    const TensorId x = call.input();
    const size_t axis = call.axis("axis", call.program.shape(x));
    Program& program = call.program;
    // A mask that stops short of the softmax axis hides whole steps, not classes within a step, so it is not applied.
    const Shape shape = program.shape(x);
    TensorId mask = call.rawInputs().front().mask;
    if (mask != kNoTensor && (program.shape(mask).size() <= axis || !call.settings.flag("use_mask"))) mask = kNoTensor;
    for (const MaskedTensor& connected : call.rawInputs(kMaskPort)) {
        if (connected.tensor == call.rawInputs().front().mask) continue;
        Shape maskShape = program.shape(connected.tensor);
        if (maskShape.size() < shape.size())
            maskShape.insert(maskShape.begin() + 1, shape.size() - maskShape.size(), 1);
        if (!std::ranges::equal(maskShape, shape, [](int64_t a, int64_t b) { return a == b || a == 1; }))
            refuse("its mask is {}, which does not stretch to {}.", describeBatched(connected.shape),
                   describeBatched(shape));
        mask = combineMasks(program, Combine::Kind::Sum, {program.view(asMask(program, connected.tensor), maskShape)},
                            shape);
    }
    const TensorId scores = applyMask(program, mask, x, call.formulas().maskedScore(call.computeFormat()));
    return {applyMask(program, mask,
                      call.alongAxis(scores, axis, [&](TensorId moved) { return softmaxOfFeatures(program, moved); }))};
}

}  // namespace

Field elementFunctionField(const char* key, const char* initial, const char* help) {
    std::vector<std::string> names;
    for (const auto& entry : namedFunctions()) names.push_back(entry.first);
    return choiceField(key, initial, help, names);
}

ElementFunction elementFunction(const Settings& settings, const char* key) {
    return namedFunctions().at(settings.choice(key));
}

Field activationField() {
    Field field = elementFunctionField("activation", "linear", "The function applied to each output.");
    field.choices.insert(field.choices.begin(), "softmax");
    field.choices.insert(field.choices.end(), {"log_sigmoid", "hard_sigmoid_keras2"});
    return field;
}

TensorId activate(LayerCall& call, TensorId x) {
    const std::string& name = call.settings.choice("activation");
    Program& program = call.program;
    if (call.widensActivation(name)) x = program.cast(x, call.accumulatorFormat());
    if (name == "softmax") return softmaxOfFeatures(program, x);
    if (namedFunctions().contains(name)) return program.map(namedFunctions().at(name), x);
    const auto times = [&](double factor, TensorId of) { return program.map({Function::Affine, factor}, of); };
    if (name == "log_sigmoid") return times(-1, program.map({Function::Softplus}, times(-1, x)));
    return program.map({Function::HardSigmoid}, times(kKeras2HardSigmoidScale, x));
}

std::vector<LayerSpec> activationLayers() {
    using enum LayerTrait;
    const auto slope = [](double initial) {
        return Field{"negative_slope", Real, initial, "The slope below zero.", 0};
    };
    return {
        {.className = "Activation",
         .summary = "Applies a named function.",
         .fields = {required(activationField()), keepMaskField()},
         .lower = lowerActivation,
         .traits = {ActivationOnly, PerTimeStep, KeepsMask, UsableAsKerasActivation}},
        {.className = "ReLU",
         .summary = "Passes positive values and stops the rest.",
         .fields = {{"max_value", Real, nullptr, "The largest output.", 0},
                    slope(0),
                    {"threshold", Real, 0.0, "Where values begin to pass.", 0}},
         .lower = lowerRelu,
         .traits = {PerTimeStep, KeepsMask, UsableAsKerasActivation}},
        {.className = "LeakyReLU",
         .summary = "A ReLU that lets a share of negative values through.",
         .fields = {slope(0.3), keepMaskField()},
         .lower = lowerLeakyRelu,
         .traits = {PerTimeStep, KeepsMask, UsableAsKerasActivation}},
        {.className = "PReLU",
         .summary = "A leaky ReLU that learns its slopes.",
         .fields = Fields{{"shared_axes", Sizes, nullptr, "Axes along which one slope is shared."}} +
                   variableFields("alpha", "zeros"),
         .lower = lowerPrelu,
         .traits = {KeepsMask}},
        {.className = "ELU",
         .summary = "Linear above zero and exponential below.",
         .fields = {{"alpha", Real, 1.0, "Outputs level off at minus this."}, keepMaskField()},
         .lower = lowerElu,
         .traits = {PerTimeStep, KeepsMask, UsableAsKerasActivation}},
        {.className = "Softmax",
         .summary = "Turns scores into probabilities.",
         .fields = {{"axis", Integer, -1, "The axis that sums to 1."},
                    {"use_mask", Flag, true, "Whether the mask of its input hides choices along that axis."},
                    keepMaskField()},
         .lower = lowerSoftmax,
         .ports = maskablePorts(),
         .traits = {OutputsProbabilities, PerTimeStep, KeepsMask, UsableAsKerasActivation, KerasMayDropMask}},
    };
}

}  // namespace mantissa
