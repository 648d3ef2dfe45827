// Parameter and Constant, which have no inputs and need have no batch axis.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/primitives/primitive.h"

namespace mantissa {
namespace {

Tensors lowerParameter(LayerCall& call) {
    const Shape shape = call.settings.sizes("shape");
    requireWithinLimits(shape);
    return {call.variable({"value", shape})};
}

Tensors lowerConstant(LayerCall& call) {
    const std::string& dtype = call.settings.choice("dtype");
    TensorType type = dtype == kComputeDtype ? call.resultType({}) : TensorType::integers({});
    if (dtype != kComputeDtype && dtype.find("float") != std::string::npos) {
        type = {{}, Format::parse(dtype)};
        call.inferFormat(type.format);
    }
    const Expr value = constantSetting(call.program, call.settings, "value", type);
    return {(dtype == "bool" ? apply(PointwiseFunction::NotEqual, value, 0) : value).id()};
}

}  // namespace

std::vector<LayerSpec> parameterLayers() {
    Field dtype = dtypeField(kComputeDtype);
    dtype.choices.insert(dtype.choices.end(), {"float64", "float32", "float16", "bfloat16"});
    return {
        {.className = "Parameter",
         .summary = "A weight by itself, which any layer may take as an input.",
         .fields = Fields{required({"shape", FieldKind::Sizes, Value::List{1, 16}, "The size of each axis.", 1})} +
                   variableFields("value", "zeros"),
         .lower = lowerParameter,
         .exampleInputs = {},
         .ports = {},
         .traits = {LayerTrait::Ties, LayerTrait::KerasLacks}},
        {.className = kConstantClass,
         .summary = "A fixed array, which any layer may take as an input.",
         .fields = {required({"value", FieldKind::NumberArray, Value::List{0.0}, "A number, or nested lists."}), dtype},
         .lower = lowerConstant,
         .exampleInputs = {},
         .ports = {},
         .traits = {LayerTrait::KerasOperationOnly}},
    };
}

}  // namespace mantissa
