#include "engine/io/keras/import/operations.h"

#include <algorithm>
#include <functional>

#include "engine/io/keras/config_json.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// An operation's arguments by name, whether they were given by position, by name or to its constructor.
using Arguments = std::map<std::string, JsonCursor>;

/// How one keras.ops class becomes a layer. `parameters` names its positional arguments.
struct Translation {
    std::vector<std::string> parameters;
    std::function<KerasOperation(const Arguments&)> read;
};

JsonCursor at(const Arguments& arguments, const std::string& name) {
    static const Value missing;
    return arguments.contains(name) ? arguments.at(name) : JsonCursor(missing, name);
}

/// Applies `change` to a number, or to each number in nested lists.
template <class Change>
Value mapConstant(const JsonCursor& constant, const Change& change) {
    if (!constant.value().is<Value::List>()) return change(constant.number());
    Value::List items;
    for (const JsonCursor& item : constant.items()) items.push_back(mapConstant(item, change));
    return items;
}

/// Converts a binary operation of the tensor `x` and a constant. `isFirst` is whether the constant is on the left.
KerasOperation withConstant(const std::string& className, const JsonCursor& x, const JsonCursor& constant,
                            bool isFirst) {
    const auto times = [&](double factor) {
        return mapConstant(constant, [=](double value) { return factor * value; });
    };
    const auto affine = [&](const Config& config) { return KerasOperation{{"Affine", config}, {x}}; };
    if (className == "Add") return affine({{"offset", times(1)}});
    if (className == "Multiply") return affine({{"scale", times(1)}});
    if (className == "Subtract")
        return isFirst ? affine({{"scale", -1.0}, {"offset", times(1)}}) : affine({{"offset", times(-1)}});
    if (className == "Maximum") return {{"Clip", {{"x_min", constant.number()}}}, {x}};
    if (className == "Minimum") return {{"Clip", {{"x_max", constant.number()}}}, {x}};
    if (isFirst) refuse("with a tensor for its second argument");
    if (className == "NotEqual") return {{className, {{"value", constant.number()}}}, {x}};
    if (className != "Power") return affine({{"scale", mapConstant(constant, [](double value) { return 1 / value; })}});
    if (constant.number() != 2) refuse("with an exponent other than 2");
    return {{"Multiply", {{"use_mask", false}}}, {x, x}};
}

/// An operation whose operands are two tensors, or a tensor and a constant.
Translation binary(const std::string& className) {
    return {{"x1", "x2"}, [=](const Arguments& arguments) -> KerasOperation {
                const JsonCursor first = at(arguments, "x1"), second = at(arguments, "x2");
                if (!containsKerasTensor(first.value())) return withConstant(className, second, first, true);
                if (!containsKerasTensor(second.value())) return withConstant(className, first, second, false);
                const LayerSpec* const spec = findLayerSpec(className);
                if (spec == nullptr || spec->ports.front().maxConnections < 2) refuse("of two tensors");
                return {{className, spec->hasField("use_mask") ? Config{{"use_mask", false}} : Config{}},
                        {first, second}};
            }};
}

/// An operation whose first parameter is the layer's input, and whose others are settings of the same names.
Translation asLayer(const ClassConfig& layer, const std::vector<std::string>& parameters = {"x"}) {
    return {parameters, [=](const Arguments& arguments) {
                KerasOperation read{layer, {at(arguments, parameters[0])}};
                for (const std::string& key : std::span(parameters).subspan(1)) {
                    if (const JsonCursor given = at(arguments, key)) read.layer.config[key] = given.value();
                }
                return read;
            }};
}

Translation activation(const char* name) {
    return asLayer({"Activation", {{"activation", name}}});
}

/// An operation whose operands are always two tensors.
Translation tensorPair(const char* className) {
    return {{"x1", "x2"}, [=](const Arguments& arguments) {
                return KerasOperation{{className}, {at(arguments, "x1"), at(arguments, "x2")}};
            }};
}

KerasOperation readSquare(const Arguments& arguments) {
    return {{"Multiply", {{"use_mask", false}}}, {at(arguments, "x"), at(arguments, "x")}};
}

KerasOperation readGelu(const Arguments& arguments) {
    const bool approximates = at(arguments, "approximate") && at(arguments, "approximate").flag();
    return {{"Activation", {{"activation", approximates ? "gelu_tanh" : "gelu"}}}, {at(arguments, "x")}};
}

KerasOperation readReshape(const Arguments& arguments) {
    const JsonCursor shape = at(arguments, "newshape");
    if (shape.items().empty() || shape.items()[0].value() != Value(-1))
        refuse("to a shape that does not begin with -1");
    const Value::List& sizes = shape.value().as<Value::List>();
    return {{"Reshape", {{"target_shape", Value::List(sizes.begin() + 1, sizes.end())}}}, {at(arguments, "x")}};
}

/// Returns one subscript as Python writes it between brackets, such as "1:-1" or "...".
std::string subscriptText(const JsonCursor& subscript) {
    const auto indexText = [](const JsonCursor& index) {
        return index ? std::to_string(index.integer(INT32_MIN, INT32_MAX)) : "";
    };
    if (!subscript) return "None";
    if (!subscript.value().is<Config>()) return indexText(subscript);
    if (subscript["class_name"].value() == Value("__ellipsis__")) return "...";
    const JsonCursor range = subscript["class_name"] ? subscript["config"] : subscript;
    range.allowOnly({"start", "stop", "step"});
    return fmt::format("{}:{}{}{}", indexText(range["start"]), indexText(range["stop"]), range["step"] ? ":" : "",
                       indexText(range["step"]));
}

KerasOperation readGetItem(const Arguments& arguments) {
    const JsonCursor key = at(arguments, "key");
    std::vector<std::string> parts;
    for (const JsonCursor& each : key.value().is<Value::List>() ? key.items() : std::vector{key})
        parts.push_back(subscriptText(each));
    return {{"GetItem", {{"key", joined(parts)}}}, {at(arguments, "x")}};
}

const std::map<std::string, Translation>& translations() {
    static const std::map<std::string, Translation> all{
        {"Add", binary("Add")},
        {"Subtract", binary("Subtract")},
        {"Multiply", binary("Multiply")},
        {"TrueDivide", binary("Divide")},
        {"Divide", binary("Divide")},
        {"Power", binary("Power")},
        {"Maximum", binary("Maximum")},
        {"Minimum", binary("Minimum")},
        {"NotEqual", binary("NotEqual")},
        {"LogicalAnd", tensorPair("LogicalAnd")},
        {"LogicalOr", tensorPair("LogicalOr")},
        {"Negative", asLayer({"Affine", {{"scale", -1.0}}})},
        {"Square", {{"x"}, readSquare}},
        {"Abs", asLayer({"Absolute"})},
        {"Absolute", asLayer({"Absolute"})},
        {"Clip", asLayer({"Clip"}, {"x", "x_min", "x_max"})},
        {"Mean", asLayer({"Mean"}, {"x", "axis", "keepdims"})},
        {"Sum", asLayer({"Sum"}, {"x", "axis", "keepdims"})},
        {"Any", asLayer({"Any"}, {"x", "axis", "keepdims"})},
        {"Concatenate", asLayer({"Concatenate", {{"axis", 0}}}, {"xs", "axis"})},
        {"Reshape", {{"x", "newshape"}, readReshape}},
        {"Transpose", asLayer({"Transpose"}, {"x", "axes"})},
        {"ExpandDims", asLayer({"ExpandDims"}, {"x", "axis"})},
        {"Squeeze", asLayer({"Squeeze"}, {"x", "axis"})},
        {"GetItem", {{"x", "key"}, readGetItem}},
        {"Identity", asLayer({"Identity"})},
        {"Cumsum", asLayer({kCumsumClass}, {"x", "axis"})},
        // For these three, the dtype argument becomes the layer's policy.
        {"Cast", asLayer({"Affine"}, {"x", "dtype"})},
        {"OnesLike", asLayer({"OnesLike"}, {"x", "dtype"})},
        {"ZerosLike", asLayer({"ZerosLike"}, {"x", "dtype"})},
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
    return all;
}

Arguments bindArguments(const JsonCursor& entry, const JsonCursor& call, const std::vector<std::string>& parameters) {
    Arguments arguments;
    const std::vector<JsonCursor> inOrder = call["args"].items();
    if (inOrder.size() > parameters.size()) refuse("with {} arguments", inOrder.size());
    for (size_t i = 0; i < inOrder.size(); ++i) arguments.emplace(parameters[i], inOrder[i]);
    for (const JsonCursor& named : {call["kwargs"], entry["config"]}) {
        for (const auto& [key, argument] : named.members()) {
            if (key == "name" || !argument) continue;
            if (std::ranges::count(parameters, key) == 0 && (key != "dtype" || !argument.value().is<Config>()))
                refuse("with {}", key);
            arguments.emplace(key, argument);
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

KerasOperation readKerasOperation(const JsonCursor& entry, const JsonCursor& call) {
    const std::string className = entry["class_name"].string();
    KerasOperation read{{className.starts_with("tf.") ? className : "keras.ops." + className},
                        {call["args"], call["kwargs"]}};
    const auto found = translations().find(className);
    if (found == translations().end()) return read;
    const auto error = whyRefused([&] {
        KerasOperation known = found->second.read(bindArguments(entry, call, found->second.parameters));
        for (const auto& [key, value] : known.layer.config) {
            if (containsKerasTensor(value)) refuse("with a tensor for {}", key);
        }
        read = std::move(known);
    });
    if (error) read.layer.className += fmt::format(" ({})", *error);
    return read;
}

}  // namespace mantissa
