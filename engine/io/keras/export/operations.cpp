#include "engine/io/keras/export/operations.h"

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/io/keras/operation_names.h"
#include "engine/model/slice_notation.h"

namespace mantissa {
namespace {

/// Returns a setting as a constant argument: a number, or a serialised array.
Value constantArgument(const OperationCall& call, const char* key) {
    const Value numbers = asDoubles(call.settings.value(key));
    return numbers.isNumber() ? numbers : kerasArray(numbers, call.dtype);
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
            {"Clip", {{"x_min", call.settings.value("x_min")}, {"x_max", call.settings.value("x_max")}}}, call.inputs,
            call.name);
    if (!hasMin && !hasMax) return config.callOperation({"Multiply"}, {call.inputs[0], 1}, call.name);
    return config.callOperation({hasMin ? "Maximum" : "Minimum"},
                                {call.inputs[0], call.settings.value(hasMin ? "x_min" : "x_max")}, call.name);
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

Value::List operandArguments(const Primitive& primitive, const OperationCall& call) {
    if (primitive.operands.empty()) return takesInputList(primitive) ? Value::List{Value(call.inputs)} : call.inputs;
    Value::List arguments;
    for (size_t next = 0; const std::string& name : primitive.operands) {
        if (!primitive.isConstant(name, call.settings)) {
            arguments.push_back(call.inputs[next++]);
        } else if (const Value& numbers = call.settings.value(name); numbers.isNumber() && !isSelector(name)) {
            arguments.push_back(numbers);
        } else {
            arguments.push_back(kerasArray(numbers, isSelector(name) || holdsIntegers(numbers) ? "int32" : call.dtype));
        }
    }
    return arguments;
}

Value writePrimitive(FunctionalConfig& config, const Primitive& primitive, const OperationCall& call) {
    Config given, settings, keywords;
    for (const Field& field : primitive.fields) given[field.key] = call.settings.value(field.key);
    for (auto [key, value] : typedSettings(primitive.fields, given)) {
        if (std::ranges::find(primitive.fields, key, &Field::key)->kind == FieldKind::NumberArray) value = given[key];
        if (key == "dtype" && value == Value(kComputeDtype)) value = call.dtype;
        if (value.is<Value::List>() && std::ranges::count(value.as<Value::List>(), Value()) > 0)
            refuse("Keras takes no None in {}. Add the tensor to a FullLike of one that has a batch axis.", key);
        (isCallArgument(key) ? keywords : settings)[key] = value;
    }
    for (const Port& port : primitive.morePorts) {
        if (!call.ports.contains(port.name)) continue;
        const std::string keyword = kerasKeyword(port);
        keywords[keyword] = config.cast(call.ports.at(port.name), keyword == kMaskPort ? "bool" : call.dtype);
    }
    return config.callOperation({kerasOperationName(primitive), settings}, operandArguments(primitive, call), call.name,
                                keywords);
}

}  // namespace

Value writeOperation(FunctionalConfig& config, const OperationCall& call) {
    const std::string& className = call.spec.className;
    if (const Primitive* const primitive = findPrimitive(className)) return writePrimitive(config, *primitive, call);
    if (className == kConstantClass) {
        const std::string& dtype = call.settings.choice("dtype");
        return kerasArray(call.settings.value("value"), dtype == kComputeDtype ? call.dtype : dtype);
    }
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
