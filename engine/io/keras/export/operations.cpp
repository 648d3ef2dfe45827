#include "engine/io/keras/export/operations.h"

#include "engine/io/keras/export/layer_config.h"
#include "engine/model/subscripts.h"

namespace mantissa {
namespace {

Value constantOf(const OperationCall& call, const char* key) {
    const Value numbers = asReals(call.settings.value(key));
    return numbers.isNumber() ? numbers
                              : Configured{"__numpy__", {{"value", numbers}, {"dtype", call.dtype}}}.asValue();
}

Value writeAffine(FunctionalConfig& config, const OperationCall& call) {
    const bool shifts = call.settings.value("offset") != Value(0);
    Value x = call.inputs[0];
    if (!shifts || call.settings.value("scale") != Value(1))
        x = config.callOperation({"Multiply"}, {x, constantOf(call, "scale")}, shifts ? "" : call.name);
    return shifts ? config.callOperation({"Add"}, {x, constantOf(call, "offset")}, call.name) : x;
}

Value writeClip(FunctionalConfig& config, const OperationCall& call) {
    const bool hasFloor = call.settings.has("x_min"), hasCap = call.settings.has("x_max");
    if (hasFloor && hasCap)
        return config.callOperation(
            {"Clip", {{"x_min", constantOf(call, "x_min")}, {"x_max", constantOf(call, "x_max")}}}, call.inputs,
            call.name);
    if (!hasFloor && !hasCap) return config.callOperation({"Multiply"}, {call.inputs[0], 1}, call.name);
    return config.callOperation({hasFloor ? "Maximum" : "Minimum"},
                                {call.inputs[0], constantOf(call, hasFloor ? "x_min" : "x_max")}, call.name);
}

Value keyOf(const std::string& key) {
    using enum Subscript::Kind;
    const auto orNone = [](const std::optional<int64_t>& index) { return index ? Value(*index) : Value(); };
    Value::List parts;
    for (const auto& [kind, start, stop, step] : parseSubscripts(key)) {
        const Config range{{"start", orNone(start)}, {"stop", orNone(stop)}, {"step", step}};
        parts.push_back(kind == Range      ? Configured{"__slice__", range}.asValue()
                        : kind == Ellipsis ? Configured{"__ellipsis__"}.asValue()
                                           : orNone(start));
    }
    return parts;
}

}  // namespace

bool isOnlyAnOperation(const LayerSpec& spec) {
    return spec.family == "Arithmetic" || spec.className == "Transpose" ||
           (spec.family == kMaskFamily && spec.className != "Masking");
}

Value writeOperation(FunctionalConfig& config, const OperationCall& call) {
    const std::string& className = call.spec.className;
    if (className == "Affine") return writeAffine(config, call);
    if (className == "Clip") return writeClip(config, call);
    Value::List arguments = call.inputs;
    if (className == "GetItem") arguments.push_back(keyOf(call.settings.choice("key")));
    if (className == "NotEqual") arguments.push_back(constantOf(call, "value"));
    Config given;
    for (const char* key : {"axis", "axes", "keepdims"}) {
        if (call.spec.hasField(key)) given[key] = call.settings.value(key);
    }
    Config settings = typedSettings(call.spec.fields, given);
    if (className.ends_with("Like")) settings["dtype"] = call.dtype;
    return config.callOperation({className, settings}, arguments, call.name);
}

}  // namespace mantissa
