#include "engine/io/keras/export/operations.h"

#include "engine/io/keras/export/layer_config.h"
#include "engine/model/slice_notation.h"

namespace mantissa {
namespace {

/// Returns a setting as a constant argument: a number, or a serialised NumPy array.
Value constantArgument(const OperationCall& call, const char* key) {
    const Value numbers = asDoubles(call.settings.value(key));
    return numbers.isNumber() ? numbers
                              : ClassConfig{"__numpy__", {{"value", numbers}, {"dtype", call.dtype}}}.asValue();
}

Value writeAffine(FunctionalConfig& config, const OperationCall& call) {
    const bool shifts = call.settings.value("offset") != Value(0);
    Value x = call.inputs[0];
    if (!shifts || call.settings.value("scale") != Value(1))
        x = config.callOperation({"Multiply"}, {x, constantArgument(call, "scale")}, shifts ? "" : call.name);
    return shifts ? config.callOperation({"Add"}, {x, constantArgument(call, "offset")}, call.name) : x;
}

Value writeClip(FunctionalConfig& config, const OperationCall& call) {
    const bool hasMin = call.settings.has("x_min"), hasMax = call.settings.has("x_max");
    if (hasMin && hasMax)
        return config.callOperation(
            {"Clip", {{"x_min", constantArgument(call, "x_min")}, {"x_max", constantArgument(call, "x_max")}}},
            call.inputs, call.name);
    if (!hasMin && !hasMax) return config.callOperation({"Multiply"}, {call.inputs[0], 1}, call.name);
    return config.callOperation({hasMin ? "Maximum" : "Minimum"},
                                {call.inputs[0], constantArgument(call, hasMin ? "x_min" : "x_max")}, call.name);
}

/// Serialises subscripts such as ":, -1" as the key of a GetItem.
Value getItemKey(const std::string& key) {
    using enum Subscript::Kind;
    const auto orNone = [](const std::optional<int64_t>& index) { return index ? Value(*index) : Value(); };
    Value::List parts;
    for (const auto& [kind, start, stop, step] : parseSubscripts(key)) {
        const Config range{{"start", orNone(start)}, {"stop", orNone(stop)}, {"step", step}};
        parts.push_back(kind == Range      ? ClassConfig{"__slice__", range}.asValue()
                        : kind == Ellipsis ? ClassConfig{"__ellipsis__"}.asValue()
                                           : orNone(start));
    }
    return parts;
}

}  // namespace

Value writeOperation(FunctionalConfig& config, const OperationCall& call) {
    const std::string& className = call.spec.className;
    if (className == "Affine") return writeAffine(config, call);
    if (className == "Clip") return writeClip(config, call);
    Value::List arguments = call.inputs;
    if (className == "GetItem") arguments.push_back(getItemKey(call.settings.choice("key")));
    if (className == "NotEqual") arguments.push_back(constantArgument(call, "value"));
    Config given;
    for (const char* key : {"axis", "axes", "keepdims"}) {
        if (call.spec.hasField(key)) given[key] = call.settings.value(key);
    }
    Config settings = typedSettings(call.spec.fields, given);
    if (className.ends_with("Like")) settings["dtype"] = call.dtype;
    return config.callOperation({className, settings}, arguments, call.name);
}

}  // namespace mantissa
