#include "engine/io/keras/import/operations.h"

#include <algorithm>
#include <functional>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/operation_names.h"

namespace mantissa {
namespace {

/// An operation's arguments, whether they were given by position, by name or to its constructor.
struct Arguments {
    std::map<std::string, JsonCursor> byName;
    std::vector<JsonCursor> inOrder;
    bool arraysHaveDtypes;

    JsonCursor operator[](const std::string& name) const {
        static const Value missing;
        return byName.contains(name) ? byName.at(name) : JsonCursor(missing, name);
    }
};

/// How one keras.ops class becomes a layer. `parameters` names its positional arguments, and then its others.
struct Translation {
    std::vector<std::string> parameters;
    std::function<KerasOperation(const Arguments&)> read;
    bool isVariadic = false;  // Whether it takes any number of positional arguments, which have no names.
};

/// Returns the number or the nested lists of a constant, with booleans as 0 and 1.
Value numbersOf(const JsonCursor& constant) {
    if (isKerasArray(constant.value())) return numbersOf(constant["config"]["value"]);
    if (constant.value().is<bool>()) return constant.flag() ? 1 : 0;
    if (!constant.value().is<Value::List>())
        return constant.value().is<int64_t>() ? constant.value() : constant.number();
    Value::List items;
    for (const JsonCursor& item : constant.items()) items.push_back(numbersOf(item));
    return items;
}

Value settingOf(const JsonCursor& argument) {
    return isKerasArray(argument.value()) ? numbersOf(argument) : argument.value();
}

/// Whether an operand is a constant that takes the type of the others. Integers never widen a real operand.
bool isWeakConstant(const JsonCursor& operand, bool arraysHaveDtypes) {
    if (containsKerasTensor(operand.value())) return false;
    if (!arraysHaveDtypes) return true;
    if (isKerasArray(operand.value())) return false;
    return !operand.value().is<Value::List>() || holdsIntegers(numbersOf(operand));
}

/// A floating-point dtype becomes the layer's policy, so that a variant can change it.
void takeDtype(KerasOperation& read) {
    const auto given = read.layer.config.find("dtype");
    if (given == read.layer.config.end()) return;
    const std::string dtype = JsonCursor(given->second, "dtype").string();
    if (dtype.find("float") == std::string::npos) return;
    read.policy = Policy::parse(dtype);
    given->second = kComputeDtype;
}

KerasOperation readPrimitive(const Primitive& primitive, const Arguments& arguments) {
    KerasOperation read{{primitive.className}};
    std::vector<JsonCursor>& inputs = read.inputs[kMainPort];
    if (primitive.operands.empty()) inputs = takesInputList(primitive) ? arguments["xs"].items() : arguments.inOrder;
    for (const std::string& name : primitive.operands) {
        if (!arguments[name]) refuse("without {}", name);
        if (primitive.operands.size() > 1 && isWeakConstant(arguments[name], arguments.arraysHaveDtypes)) {
            read.layer.config[name] = numbersOf(arguments[name]);
        } else {
            inputs.push_back(arguments[name]);
        }
    }
    for (const Port& port : primitive.morePorts) {
        if (const JsonCursor given = arguments[kerasKeyword(port)]) read.inputs[port.name] = {given};
    }
    for (const Field& field : primitive.fields) {
        if (const JsonCursor given = arguments[field.key]) read.layer.config[field.key] = settingOf(given);
    }
    takeDtype(read);
    return read;
}

Translation asPrimitive(const Primitive& primitive) {
    Translation translation{primitive.operands,
                            [&](const Arguments& arguments) { return readPrimitive(primitive, arguments); },
                            primitive.operands.empty() && !takesInputList(primitive)};
    std::vector<std::string>& parameters = translation.parameters;
    if (takesInputList(primitive)) parameters.emplace_back("xs");
    for (const Port& port : primitive.morePorts) parameters.push_back(kerasKeyword(port));
    for (const Field& field : primitive.fields) parameters.push_back(field.key);
    return translation;
}

/// An operation whose first parameter is the layer's input, and whose others are settings of the same names.
Translation asLayer(const ClassConfig& layer, const std::vector<std::string>& parameters = {"x"}) {
    return {parameters, [=](const Arguments& arguments) {
                KerasOperation read{layer, {{kMainPort, {arguments[parameters[0]]}}}};
                for (const std::string& key : std::span(parameters).subspan(1)) {
                    if (const JsonCursor given = arguments[key]) read.layer.config[key] = settingOf(given);
                }
                takeDtype(read);
                return read;
            }};
}

Translation activation(const char* name) {
    return asLayer({"Activation", {{"activation", name}}});
}

/// Keras computes masks with these operations, which the mask layers do in the forms that it uses.
Translation asMaskLayerOrPrimitive(const std::string& className) {
    return {{"x1", "x2"}, [=](const Arguments& arguments) {
                KerasOperation read =
                    readPrimitive(*findPrimitive(std::string(kBroadcastPrefix) + className), arguments);
                const JsonCursor first = arguments["x1"], second = arguments["x2"];
                if (!isKerasTensor(first.value())) return read;
                if (className == "NotEqual" && second.value().isNumber())
                    read.layer = {className, {{"value", second.number()}}};
                if (className != "NotEqual" && isKerasTensor(second.value()) &&
                    first["config"]["shape"].items().size() == second["config"]["shape"].items().size())
                    read.layer = {className};
                return read;
            }};
}

/// An operation whose setting `key` has a default that depends on the input's saved shape.
Translation withDefaultFromShape(const char* className, const char* key,
                                 Value::List (*fromShape)(const std::vector<JsonCursor>&)) {
    Translation translation = asLayer({className}, {"x", key});
    translation.read = [=, readGiven = translation.read](const Arguments& arguments) {
        KerasOperation read = readGiven(arguments);
        if (arguments[key]) return read;
        const std::vector<JsonCursor> shape = arguments["x"]["config"]["shape"].items();
        if (shape.empty()) refuse("without {}", key);
        read.layer.config[key] = fromShape(shape);
        return read;
    };
    return translation;
}

Value::List axesOfSizeOne(const std::vector<JsonCursor>& shape) {
    Value::List axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis].value() == Value(1)) axes.emplace_back(axis);
    }
    return axes;
}

Value::List reversedAxes(const std::vector<JsonCursor>& shape) {
    Value::List axes;
    for (int64_t axis = std::ssize(shape); axis-- > 0;) axes.emplace_back(axis);
    return axes;
}

KerasOperation readGelu(const Arguments& arguments) {
    const bool approximates = arguments["approximate"] && arguments["approximate"].flag();
    return activation(approximates ? "gelu_tanh" : "gelu").read(arguments);
}

/// Returns one subscript as Python writes it between brackets, such as "1:-1" or "...".
std::string subscriptText(const JsonCursor& subscript) {
    const auto indexText = [](const JsonCursor& index) {
        return index ? std::to_string(index.integer(INT32_MIN, INT32_MAX)) : "";
    };
    if (!subscript) return "None";
    if (isKerasArray(subscript.value()) || isKerasTensor(subscript.value())) refuse("with an array for an index");
    if (!subscript.value().is<Config>()) return indexText(subscript);
    if (subscript["class_name"].value() == Value("__ellipsis__")) return "...";
    const JsonCursor range = subscript["class_name"] ? subscript["config"] : subscript;
    range.allowOnly({"start", "stop", "step"});
    return fmt::format("{}:{}{}{}", indexText(range["start"]), indexText(range["stop"]), range["step"] ? ":" : "",
                       indexText(range["step"]));
}

KerasOperation readGetItem(const Arguments& arguments) {
    const JsonCursor key = arguments["key"];
    std::vector<std::string> parts;
    for (const JsonCursor& each : key.value().is<Value::List>() ? key.items() : std::vector{key})
        parts.push_back(subscriptText(each));
    return asLayer({"GetItem", {{"key", joined(parts)}}}).read(arguments);
}

/// Returns the operations that become something other than the primitive of their own name.
std::map<std::string, Translation> specialTranslations() {
    return {
        {"TrueDivide", asPrimitive(*findPrimitive("Divide"))},
        {"Amax", asPrimitive(*findPrimitive("Max"))},
        {"Amin", asPrimitive(*findPrimitive("Min"))},
        {"NotEqual", asMaskLayerOrPrimitive("NotEqual")},
        {"LogicalAnd", asMaskLayerOrPrimitive("LogicalAnd")},
        {"LogicalOr", asMaskLayerOrPrimitive("LogicalOr")},
        {"Abs", asLayer({"Absolute"})},
        {"Absolute", asLayer({"Absolute"})},
        {"Clip", asLayer({"Clip"}, {"x", "x_min", "x_max"})},
        {"Mean", asLayer({"Mean"}, {"x", "axis", "keepdims"})},
        {"Sum", asLayer({"Sum"}, {"x", "axis", "keepdims"})},
        {"Any", asLayer({"Any"}, {"x", "axis", "keepdims"})},
        {"Transpose", withDefaultFromShape("Transpose", "axes", reversedAxes)},
        {"ExpandDims", asLayer({"ExpandDims"}, {"x", "axis"})},
        {"Squeeze", withDefaultFromShape("Squeeze", "axis", axesOfSizeOne)},
        {"GetItem", {{"x", "key"}, readGetItem}},
        {"Identity", asLayer({"Identity"})},
        {"OnesLike", asLayer({"FullLike", {{"fill_value", 1}}}, {"x", "dtype"})},
        {"ZerosLike", asLayer({"FullLike"}, {"x", "dtype"})},
        {"Softmax", asLayer({"Softmax", {{"use_mask", false}}}, {"x", "axis"})},
        {"LeakyRelu", asLayer({"LeakyReLU"}, {"x", "negative_slope"})},
        {"Elu", asLayer({"ELU"}, {"x", "alpha"})},
        {"Gelu", {{"x", "approximate"}, readGelu}},
        {"Relu", activation("relu")},
        {"Relu6", activation("relu6")},
        {"Selu", activation("selu")},
        {"Sigmoid", activation("sigmoid")},
        {"HardSigmoid", activation("hard_sigmoid")},
        {"LogSigmoid", activation("log_sigmoid")},
        {"Silu", activation("silu")},
        {"HardSilu", activation("hard_silu")},
        {"Softplus", activation("softplus")},
        {"Softsign", activation("softsign")},
        {"Tanh", activation("tanh")},
        {"Exp", activation("exponential")},
    };
}

const std::map<std::string, Translation>& translations() {
    static const std::map<std::string, Translation> all = [] {
        std::map<std::string, Translation> found = specialTranslations();
        for (const LayerSpec& spec : layerCatalogue()) {
            const Primitive* const primitive = findPrimitive(spec.className);
            if (primitive != nullptr && !spec.has(LayerTrait::KerasLacks))
                found.try_emplace(kerasOperationName(*primitive), asPrimitive(*primitive));
        }
        return found;
    }();
    return all;
}

Arguments bindArguments(const JsonCursor& entry, const JsonCursor& call, const Translation& translation,
                        bool arraysHaveDtypes) {
    const std::vector<std::string>& parameters = translation.parameters;
    Arguments arguments{{}, call["args"].items(), arraysHaveDtypes};
    const size_t positional = translation.isVariadic ? 0 : arguments.inOrder.size();
    if (positional > parameters.size()) refuse("with {} arguments", positional);
    for (size_t i = 0; i < positional; ++i) arguments.byName.emplace(parameters[i], arguments.inOrder[i]);
    for (const JsonCursor& named : {call["kwargs"], entry["config"]}) {
        for (const auto& [key, argument] : named.members()) {
            // Some releases save the global policy with every operation, which never uses it.
            if (key == "name" || !argument || (key == "dtype" && argument.value().is<Config>())) continue;
            if (std::ranges::count(parameters, key) == 0) refuse("with {}", key);
            arguments.byName.emplace(key, argument);
        }
    }
    return arguments;
}

}  // namespace

bool isKerasOperation(const JsonCursor& entry) {
    if (const JsonCursor module = entry["module"]) return module.string().starts_with("keras.src.ops");
    // An HDF5 file names no modules, but only a layer says whether it is trainable.
    return !entry.value().as<Config>().contains("module") && !entry["config"]["trainable"] &&
           translations().contains(entry["class_name"].string());
}

KerasOperation readKerasOperation(const JsonCursor& entry, const JsonCursor& call, bool arraysHaveDtypes) {
    const std::string className = entry["class_name"].string();
    KerasOperation read{{className.starts_with("tf.") ? className : "keras.ops." + className},
                        {{kMainPort, {call["args"], call["kwargs"]}}}};
    const auto found = translations().find(className);
    if (found == translations().end()) return read;
    const auto error = whyRefused([&] {
        KerasOperation known = found->second.read(bindArguments(entry, call, found->second, arraysHaveDtypes));
        for (const auto& [key, value] : known.layer.config) {
            if (containsKerasTensor(value)) refuse("with a tensor for {}", key);
        }
        read = std::move(known);
    });
    if (error) read.layer.className += fmt::format(" ({})", *error);
    return read;
}

Config readKerasConstant(const JsonCursor& argument) {
    const Value numbers = numbersOf(argument);
    std::string dtype = holdsIntegers(numbers) ? "int32" : "float32";
    if (isKerasArray(argument.value())) dtype = argument["config"]["dtype"].string();
    // On JAX, Keras narrows a 64-bit array to 32 bits before it promotes.
    return {{"value", numbers},
            {"dtype", dtype == "float64"                       ? "float32"
                      : dtype.find("int") != std::string::npos ? "int32"
                                                               : dtype}};
}

}  // namespace mantissa
