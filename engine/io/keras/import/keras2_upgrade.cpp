#include "engine/io/keras/import/keras2_upgrade.h"

#include <algorithm>

#include "engine/io/keras/call_signatures.h"
#include "engine/io/keras/config_json.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// Keras 2 saves a constant argument as a history with this layer name, and the value in place of the output index.
constexpr const char* kConstantMarker = "_CONSTANT_VALUE";

/// The offset to subtract from a layer's call indices, by layer name. Keras 2 counts a nested model's own definition as
/// its first call.
using CallOffsets = std::map<std::string, int64_t>;

void renameKey(Config& config, const std::string& from, const std::string& to) {
    if (auto entry = config.extract(from)) config[to] = std::move(entry.mapped());
}

bool isHistory(const Value& value) {
    if (!value.is<Value::List>()) return false;
    const Value::List& parts = value.as<Value::List>();
    return (parts.size() == 3 || parts.size() == 4) && parts[0].is<std::string>() && parts[1].is<int64_t>();
}

/// Returns a copy of `value` with `change` applied to each history, which is [layer, call, output] with optional
/// keyword arguments at the end.
template <class Change>
Value withHistories(const Value& value, const Change& change) {
    if (isHistory(value)) return change(value.as<Value::List>());
    if (value.is<Value::List>()) {
        Value::List items;
        for (const Value& item : value.as<Value::List>()) items.push_back(withHistories(item, change));
        return items;
    }
    if (!value.is<Config>()) return value;
    Config members;
    for (const auto& [key, member] : value.as<Config>()) members[key] = withHistories(member, change);
    return members;
}

Value::List renumbered(const Value::List& history, const CallOffsets& callOffsets) {
    const auto first = callOffsets.find(history[0].as<std::string>());
    const int64_t call = history[1].as<int64_t>();
    return {history[0], first == callOffsets.end() || call < 1 ? call : call - first->second, history[2]};
}

/// Converts one inbound node to {"args": ..., "kwargs": ...}. Keras 2 lists the tensors of the first argument, each
/// with a copy of the other arguments.
Value upgradedCall(const Value& call, const std::string& className, const CallOffsets& callOffsets) {
    const auto argumentOf = [&](const Value::List& history) {
        return history[0] == Value(kConstantMarker) ? history[2] : kerasTensor(renumbered(history, callOffsets));
    };
    Config keywords;
    Value first = withHistories(call, [&](const Value::List& history) {
        if (history.size() == 4 && history[3].is<Config>())
            keywords = withHistories(history[3], argumentOf).as<Config>();
        return argumentOf(history);
    });
    const bool isRnn = takesInitialState(className) || className == "RNN";
    if (isRnn && first.is<Value::List>() && first.as<Value::List>().size() > 1) {
        const Value::List all = first.as<Value::List>();
        keywords[kStatePort] = Value::List(all.begin() + 1, all.end());
        first = all.front();
    }
    return Config{{"args", Value::List{first}}, {"kwargs", keywords}};
}

/// Returns the keras.ops class that does what a TensorFlow function does, or "tf.FUNCTION" if there is none.
std::string operationClassOf(const std::string& function) {
    // Each of these is Keras's class in snake case, after any "reduce_".
    static const std::vector<std::string> kSameNames{
        "Add",        "Subtract",     "Multiply",   "Divide",     "Negative", "Square",     "Abs",       "Maximum",
        "Minimum",    "Mean",         "Sum",        "Max",        "Min",      "Std",        "Logsumexp", "Any",
        "All",        "Reshape",      "Transpose",  "ExpandDims", "Squeeze",  "Stack",      "Tile",      "Cast",
        "Identity",   "StopGradient", "Equal",      "NotEqual",   "Less",     "LessEqual",  "Greater",   "GreaterEqual",
        "LogicalAnd", "LogicalOr",    "LogicalXor", "LogicalNot", "Where",    "Sqrt",       "Rsqrt",     "Reciprocal",
        "Log",        "Log1p",        "Exp",        "Expm1",      "Sin",      "Cos",        "Tan",       "Erf",
        "Floor",      "Ceil",         "Round",      "Sign",       "Mod",      "Matmul",     "Tanh",      "Sigmoid",
        "Relu",       "Relu6",        "Silu",       "Softplus",   "Softmax",  "LogSoftmax", "Gelu"};
    static const std::map<std::string, std::string> kOtherNames{{"truediv", "Divide"},
                                                                {"floordiv", "FloorDivide"},
                                                                {"floor_div", "FloorDivide"},
                                                                {"floormod", "Mod"},
                                                                {"pow", "Power"},
                                                                {"clip_by_value", "Clip"},
                                                                {"variance", "Var"},
                                                                {"concat", "Concatenate"},
                                                                {"getitem", "GetItem"},
                                                                {"eq", "Equal"},
                                                                {"ne", "NotEqual"},
                                                                {"bias_add", "Add"}};
    std::string name = function.substr(function.rfind('.') + 1);
    if (constexpr std::string_view kReducing = "reduce_"; name.starts_with(kReducing)) name.erase(0, kReducing.size());
    if (kOtherNames.contains(name)) return kOtherNames.at(name);
    const auto same = std::ranges::find(kSameNames, name, snakeCase);
    return same == kSameNames.end() ? "tf." + function : *same;
}

/// Converts a TFOpLambda to a keras.ops call.
void upgradeOperation(Config& entry, const std::string& function) {
    entry["class_name"] = operationClassOf(function);
    entry["module"] = "keras.src.ops";
    entry["config"] = Config{};
    Value::List calls;
    for (const JsonCursor& call : JsonCursor(entry["inbound_nodes"]).items()) {
        Config keywords = call["kwargs"].config();
        keywords.erase("conjugate");  // Mantissa has no complex numbers.
        for (const auto& [from, to] : {std::pair{"y", "x2"},
                                       {"x", "x1"},
                                       {"b", "x2"},
                                       {"multiples", "repeats"},
                                       {"other", "x2"},
                                       {"bias", "x2"},
                                       {"shape", "newshape"},
                                       {"perm", "axes"},
                                       {"clip_value_min", "x_min"},
                                       {"clip_value_max", "x_max"},
                                       {"slice_spec", "key"}})
            renameKey(keywords, from, to);
        calls.emplace_back(Config{{"args", call["args"].value()}, {"kwargs", keywords}});
    }
    entry["inbound_nodes"] = calls;
}

void upgradeSettings(const std::string& className, Config& config) {
    if (className == kInputClass) renameKey(config, "batch_input_shape", "batch_shape");
    for (const char* key : {"batch_input_shape", "enable_caching_device"}) config.erase(key);
    for (const char* key : {"activation", "recurrent_activation"}) {
        if (config.contains(key) && config[key] == Value("hard_sigmoid")) config[key] = "hard_sigmoid_keras2";
    }
    if (className == "MultiHeadAttention") {
        for (const char* key : {"query_shape", "key_shape", "value_shape"}) config.erase(key);
    }
    if (className == "LeakyReLU") renameKey(config, "alpha", "negative_slope");
    if (className.ends_with("Attention")) renameKey(config, "causal", "use_causal_mask");
    // Keras 2's merging layers mask a step if any input masks it, and compute as if there were no masks.
    const LayerSpec* const spec = findLayerSpec(className);
    if (spec == nullptr || !spec->has(LayerTrait::Merges)) return;
    if (spec->hasField("hidden_by")) config["hidden_by"] = "any";
    if (spec->hasField("use_mask")) config["use_mask"] = false;
}

Value upgradedLayer(const JsonCursor& saved, const CallOffsets& callOffsets);

CallOffsets findCallOffsets(const std::vector<JsonCursor>& layers) {
    CallOffsets callOffsets;
    for (const JsonCursor& layer : layers) {
        const JsonCursor inner = layer["config"].value().is<Config>() ? layer["config"]["layers"] : layer["config"];
        const bool isDefined = inner.value().is<Value::List>() && !inner.items().empty();
        if (isDefined && layer["name"]) callOffsets[layer["name"].string()] = 1;
    }
    return callOffsets;
}

void upgradeModel(const JsonCursor& saved, Config& config) {
    const std::vector<JsonCursor> layers = saved["layers"].items();
    CallOffsets callOffsets = findCallOffsets(layers);
    Value::List upgraded;
    upgraded.reserve(layers.size());
    for (const JsonCursor& layer : layers) upgraded.push_back(upgradedLayer(layer, callOffsets));
    // Among the outputs, Keras 3 counts a Functional model's calls as Keras 2 does.
    for (const Value& layer : upgraded) {
        const JsonCursor entry(layer);
        if (entry["class_name"].value() == Value("Functional") && entry["name"])
            callOffsets.erase(entry["name"].string());
    }
    config["layers"] = upgraded;
    config["output_layers"] = withHistories(
        config["output_layers"], [&](const Value::List& history) { return Value(renumbered(history, callOffsets)); });
}

Value upgradedLayer(const JsonCursor& saved, const CallOffsets& callOffsets) {
    std::string className = saved["class_name"].string();
    if (className == "Model") className = "Functional";
    Config entry = saved.config(), config = saved["config"].config();
    Value::List calls;
    for (const JsonCursor& call : saved["inbound_nodes"].items())
        calls.push_back(upgradedCall(call.value(), className, callOffsets));
    entry["inbound_nodes"] = calls;
    if (className == "TFOpLambda" || className == "SlicingOpLambda") {
        upgradeOperation(entry, saved["config"]["function"].string());
        return entry;
    }
    if (className == "Functional" || className == "Sequential") upgradeModel(saved["config"], config);
    for (const char* key : {"layer", "backward_layer", "cell", "activation"}) {
        const JsonCursor inner = saved["config"][key];
        if (inner.value().is<Config>() && inner["class_name"] && inner["config"].value().is<Config>())
            config[key] = upgradedLayer(inner, {});
    }
    upgradeSettings(className, config);
    entry["class_name"] = className;
    entry["config"] = config;
    entry.try_emplace("module", "keras");  // An entry without a module could be taken for an operation.
    return entry;
}

}  // namespace

Value upgradeKeras2Config(const JsonCursor& model) {
    return upgradedLayer(model, {});
}

Value withInputLayer(const JsonCursor& model) {
    if (model["class_name"].value() != Value("Sequential")) return model.value();
    const std::vector<JsonCursor> layers = model["config"]["layers"].items();
    if (layers.empty() || layers[0]["class_name"].value() == Value(kInputClass)) return model.value();
    for (const JsonCursor& shape : {layers[0]["config"]["batch_input_shape"], model["config"]["build_input_shape"],
                                    model["build_config"]["input_shape"]}) {
        if (!shape) continue;
        Value::List all = model["config"]["layers"].value().as<Value::List>();
        const Config input{{"name", layers[0]["config"]["name"].string() + "_input"}, {"batch_shape", shape.value()}};
        all.insert(all.begin(), ClassConfig{kInputClass, input}.asValue());
        Config whole = model.config(), config = model["config"].config();
        config["layers"] = all;
        whole["config"] = config;
        return whole;
    }
    return model.value();
}

}  // namespace mantissa
