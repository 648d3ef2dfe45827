#include "engine/model/primitives/primitive.h"

#include <numeric>

#include "engine/model/layer_call.h"

namespace mantissa {
namespace {

/// An operand as the graph gives it: an input, or else the setting `name`.
struct GivenOperand {
    std::string name;
    TensorId input = kNoTensor;
};

std::vector<GivenOperand> givenOperands(const Primitive& primitive, const LayerCall& call) {
    const std::vector<MaskedTensor> inputs = call.rawInputs();
    const auto isConstant = [&](const std::string& name) { return primitive.isConstant(name, call.settings); };
    const auto constants = static_cast<size_t>(std::ranges::count_if(primitive.operands, isConstant));
    if (!primitive.operands.empty() && inputs.size() + constants != primitive.operands.size()) {
        refuse("it has {} inputs and {} constants, but its operands are {}. Each is an input or a setting.",
               inputs.size(), constants, joined(primitive.operands));
    }
    std::vector<GivenOperand> operands;
    for (size_t i = 0, next = 0; i < inputs.size() + constants; ++i) {
        const std::string name = primitive.operands.empty() ? "" : primitive.operands[i];
        operands.push_back({name, isConstant(name) ? kNoTensor : inputs[next++].tensor});
    }
    return operands;
}

/// Under _infer the compute format is the one that NumPy promotes the operands to.
Tensors lowerPrimitive(LayerCall& call) {
    const Primitive& primitive = *findPrimitive(call.className());
    Program& program = call.program;
    const std::vector<GivenOperand> given = givenOperands(primitive, call);
    std::optional<Format> format;
    bool isReal = primitive.convertsIntegers;
    for (const auto& [name, input] : given) {
        if (isSelector(name)) continue;
        isReal |= input == kNoTensor ? !holdsIntegers(call.settings.value(name)) : program.type(input).isReal();
        if (input != kNoTensor && program.type(input).isReal())
            format = promoted(format.value_or(program.format(input)), program.format(input));
    }
    call.inferFormat(format.value_or(kFloat32));

    PrimitiveCall operands{call, call.settings, {}};
    for (const auto& [name, input] : given) {
        const bool casts = isReal && !isSelector(name);
        const TensorType type = casts ? call.resultType({}) : TensorType::integers({});
        operands.x.push_back(input == kNoTensor ? constantSetting(program, call.settings, name, type)
                                                : call.expr(casts ? call.cast(input) : input));
    }
    Tensors results;
    for (const Expr& result : primitive.compute(operands)) results.push_back(result.id());
    return results;
}

}  // namespace

size_t PrimitiveCall::axis(const char* key) const {
    return normalizedAxis(settings.integer(key), x[0].shape().size(), key);
}

std::pair<Expr, size_t> PrimitiveCall::alongAxisOrFlat() const {
    if (settings.has("axis")) return {x[0], axis()};
    return {x[0].view({elementCount(x[0].shape())}), 0};
}

Expr PrimitiveCall::stepwise() const {
    return x[0].computedIn(layer.intermediateType({}));
}

Expr PrimitiveCall::rounded(const Expr& value) const {
    return value.castLike(layer.resultType({}));
}

Expr PrimitiveCall::asDtype(const Expr& value) const {
    if (!settings.has("dtype")) return value;
    if (settings.choice("dtype") == "bool") return apply(PointwiseFunction::NotEqual, value, 0);
    return settings.choice("dtype") == kComputeDtype ? rounded(value) : value.castLike(TensorType::integers({}));
}

std::string Primitive::operandOfInput(size_t input, const Settings& settings) const {
    for (const std::string& name : operands) {
        if (!isConstant(name, settings) && input-- == 0) return name;
    }
    return "";
}

const Primitive* findPrimitive(const std::string& className) {
    for (const auto table : {elementwisePrimitives, comparisonPrimitives, reductionPrimitives, arrangingPrimitives,
                             indexingPrimitives, productPrimitives}) {
        const auto found = std::ranges::find(table(), className, &Primitive::className);
        if (found != table().end()) return &*found;
    }
    return nullptr;
}

std::vector<LayerSpec> specsOf(const std::vector<Primitive>& primitives) {
    std::vector<LayerSpec> specs;
    for (const Primitive& primitive : primitives) {
        const size_t count = primitive.operands.size();
        LayerSpec& spec = specs.emplace_back(LayerSpec{.className = primitive.className,
                                                       .summary = primitive.summary,
                                                       .fields = primitive.fields,
                                                       .lower = lowerPrimitive,
                                                       .exampleInputs = primitive.exampleInputs,
                                                       .ports = {{kMainPort, 1, count == 0 ? kMaxNodes : count}},
                                                       .traits = primitive.traits,
                                                       .suggestedSettings = primitive.suggestedSettings});
        for (const std::string& name : std::span(primitive.operands).first(count > 1 ? count : 0)) {
            spec.fields.push_back({name, FieldKind::NumberArray, nullptr,
                                   "A number or nested lists for this operand, in place of an input."});
        }
        spec.ports.insert(spec.ports.end(), primitive.morePorts.begin(), primitive.morePorts.end());
        spec.traits.insert(LayerTrait::KerasOperationOnly);
    }
    return specs;
}

bool holdsIntegers(const Value& numbers) {
    if (numbers.is<Value::List>()) return std::ranges::all_of(numbers.as<Value::List>(), holdsIntegers);
    return numbers.is<int64_t>() && std::abs(numbers.number()) <= INT32_MAX;
}

Expr constantSetting(Program& program, const Settings& settings, const std::string& key, TensorType type) {
    auto [shape, values] = settings.numberArray(key);
    const auto isInteger = [](double value) { return value == std::floor(value) && std::abs(value) <= INT32_MAX; };
    if (!type.isReal() && !std::ranges::all_of(values, isInteger))
        refuse("{} must hold whole numbers that fit in 32 bits.", key);
    if (shape.empty()) return Expr(program, program.add(type)).scalar(values.front());
    type.shape = shape;
    return {program, program.constant(type, std::move(values))};
}

Field dtypeField(Value initial) {
    return {.key = "dtype",
            .kind = FieldKind::Choice,
            .initial = std::move(initial),
            .help = "The type of the result. float is the format in which the layer's policy computes.",
            .choices = {kComputeDtype, "int32", "int64", "bool"}};
}

size_t normalizedAxis(int64_t axis, size_t rank, const std::string& key) {
    const auto count = static_cast<int64_t>(rank);
    if (axis < -count || axis >= count)
        refuse("{} names axis {}, but there are only {}, of which the batch is 0.", key, axis, rank);
    return axis < 0 ? axis + count : axis;
}

std::vector<size_t> listedAxes(const Settings& settings, const std::string& key, size_t rank) {
    std::vector<size_t> axes(settings.has(key) ? 0 : rank);
    std::iota(axes.begin(), axes.end(), 0);
    for (const int64_t axis : settings.has(key) ? settings.sizes(key) : Shape{}) {
        axes.push_back(normalizedAxis(axis, rank, key));
        if (std::ranges::count(axes, axes.back()) > 1) refuse("{} names axis {} twice.", key, axes.back());
    }
    return axes;
}

std::vector<size_t> sortedAxes(const Settings& settings, const std::string& key, size_t rank) {
    std::vector<size_t> axes = listedAxes(settings, key, rank);
    std::ranges::sort(axes);
    return axes;
}

Shape withoutAxes(const Shape& shape, const std::vector<size_t>& axes) {
    Shape rest;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (std::ranges::count(axes, axis) == 0) rest.push_back(shape[axis]);
    }
    return rest;
}

Fields reductionFields() {
    return {{"axis", FieldKind::Sizes, nullptr, "The axis or axes that go. None means all, and the batch too."},
            {"keepdims", FieldKind::Flag, false, "Whether they stay, with size 1."}};
}

}  // namespace mantissa
