#include "engine/io/keras/import/keras2_upgrade.h"

#include <algorithm>

#include "engine/io/keras/config_json.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

constexpr const char* kConstant = "_CONSTANT_VALUE";

/// What is taken off the number of a layer's call. Keras 2 counts a nested model's own definition as its first.
using FirstCalls = std::map<std::string, int64_t>;

void renameKey(Config& config, const std::string& from, const std::string& to) {
    if (auto entry = config.extract(from)) config[to] = std::move(entry.mapped());
}

bool isHistory(const Value& value) {
    if (!value.is<Value::List>()) return false;
    const Value::List& parts = value.as<Value::List>();
    return (parts.size() == 3 || parts.size() == 4) && parts[0].is<std::string>() && parts[1].is<int64_t>();
}

/// A copy in which `change` has replaced each [layer, call, output, arguments].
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

Value::List renumbered(const Value::List& history, const FirstCalls& firstCalls) {
    const auto first = firstCalls.find(history[0].as<std::string>());
    const int64_t call = history[1].as<int64_t>();
    return {history[0], first == firstCalls.end() || call < 1 ? call : call - first->second, history[2]};
}

/// Keras 2 lists the tensors of the first argument, each with a copy of the other arguments.
Value upgradedCall(const Value& call, const std::string& className, const FirstCalls& firstCalls) {
    const auto argumentOf = [&](const Value::List& history) {
        return history[0] == Value(kConstant) ? history[2] : kerasTensor(renumbered(history, firstCalls));
    };
    Config named;
    Value first = withHistories(call, [&](const Value::List& history) {
        if (history.size() == 4 && history[3].is<Config>()) named = withHistories(history[3], argumentOf).as<Config>();
        return argumentOf(history);
    });
    const bool recurs = isRecurrent(className) || className == "Bidirectional" || className == "RNN";
    if (recurs && first.is<Value::List>() && first.as<Value::List>().size() > 1) {
        const Value::List all = first.as<Value::List>();
        named[kStatePort] = Value::List(all.begin() + 1, all.end());
        first = all.front();
    }
    return Config{{"args", Value::List{first}}, {"kwargs", named}};
}

/// A TFOpLambda as the operation of Keras 3 that does the same, if there is one.
void upgradeOperation(Config& entry, const std::string& function) {
    static const std::map<std::string, std::string> kClasses{{"add", "Add"},
                                                             {"subtract", "Subtract"},
                                                             {"multiply", "Multiply"},
                                                             {"truediv", "TrueDivide"},
                                                             {"divide", "TrueDivide"},
                                                             {"negative", "Negative"},
                                                             {"pow", "Power"},
                                                             {"square", "Square"},
                                                             {"abs", "Absolute"},
                                                             {"maximum", "Maximum"},
                                                             {"minimum", "Minimum"},
                                                             {"clip_by_value", "Clip"},
                                                             {"reduce_mean", "Mean"},
                                                             {"reduce_sum", "Sum"},
                                                             {"concat", "Concatenate"},
                                                             {"reshape", "Reshape"},
                                                             {"transpose", "Transpose"},
                                                             {"expand_dims", "ExpandDims"},
                                                             {"squeeze", "Squeeze"},
                                                             {"getitem", "GetItem"},
                                                             {"cast", "Cast"},
                                                             {"identity", "Identity"},
                                                             {"not_equal", "NotEqual"},
                                                             {"ne", "NotEqual"},
                                                             {"reduce_any", "Any"},
                                                             {"logical_and", "LogicalAnd"},
                                                             {"logical_or", "LogicalOr"},
                                                             {"exp", "Exp"},
                                                             {"tanh", "Tanh"},
                                                             {"sigmoid", "Sigmoid"},
                                                             {"relu", "Relu"},
                                                             {"relu6", "Relu6"},
                                                             {"silu", "Silu"},
                                                             {"softplus", "Softplus"},
                                                             {"softmax", "Softmax"},
                                                             {"gelu", "Gelu"},
                                                             {"bias_add", "Add"}};
    const auto known = kClasses.find(function.substr(function.rfind('.') + 1));
    entry["class_name"] = known == kClasses.end() ? "tf." + function : known->second;
    entry["module"] = "keras.src.ops";
    entry["config"] = Config{};
    Value::List calls;
    for (const JsonPlace& call : JsonPlace(entry["inbound_nodes"]).items()) {
        Config named = call["kwargs"].config();
        named.erase("conjugate");  // Nothing here is complex.
        for (const auto& [from, to] : {std::pair{"y", "x2"},
                                       {"other", "x2"},
                                       {"bias", "x2"},
                                       {"shape", "newshape"},
                                       {"perm", "axes"},
                                       {"clip_value_min", "x_min"},
                                       {"clip_value_max", "x_max"},
                                       {"slice_spec", "key"}})
            renameKey(named, from, to);
        calls.emplace_back(Config{{"args", call["args"].value()}, {"kwargs", named}});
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
    if (const LayerSpec* const spec = findLayerSpec(className); spec != nullptr && spec->hasField("hidden_by"))
        config["hidden_by"] = "any";
    if (className == "Multiply" || className == "Maximum" || className == "Minimum") config["use_mask"] = false;
}

Value upgradedLayer(const JsonPlace& saved, const FirstCalls& firstCalls);

FirstCalls firstCallsOf(const std::vector<JsonPlace>& layers) {
    FirstCalls firstCalls;
    for (const JsonPlace& layer : layers) {
        const JsonPlace inner = layer["config"].value().is<Config>() ? layer["config"]["layers"] : layer["config"];
        const bool isDefined = inner.value().is<Value::List>() && !inner.items().empty();
        if (isDefined && layer["name"]) firstCalls[layer["name"].string()] = 1;
    }
    return firstCalls;
}

void upgradeModel(const JsonPlace& saved, Config& config) {
    const std::vector<JsonPlace> layers = saved["layers"].items();
    FirstCalls firstCalls = firstCallsOf(layers);
    Value::List upgraded;
    upgraded.reserve(layers.size());
    for (const JsonPlace& layer : layers) upgraded.push_back(upgradedLayer(layer, firstCalls));
    // Among the outputs, Keras 3 counts a Functional model's calls as Keras 2 does.
    for (const Value& layer : upgraded) {
        const JsonPlace entry(layer);
        if (entry["class_name"].value() == Value("Functional") && entry["name"])
            firstCalls.erase(entry["name"].string());
    }
    config["layers"] = upgraded;
    config["output_layers"] = withHistories(
        config["output_layers"], [&](const Value::List& history) { return Value(renumbered(history, firstCalls)); });
}

Value upgradedLayer(const JsonPlace& saved, const FirstCalls& firstCalls) {
    std::string className = saved["class_name"].string();
    if (className == "Model") className = "Functional";
    Config entry = saved.config(), config = saved["config"].config();
    Value::List calls;
    for (const JsonPlace& call : saved["inbound_nodes"].items())
        calls.push_back(upgradedCall(call.value(), className, firstCalls));
    entry["inbound_nodes"] = calls;
    if (className == "TFOpLambda" || className == "SlicingOpLambda") {
        upgradeOperation(entry, saved["config"]["function"].string());
        return entry;
    }
    if (className == "Functional" || className == "Sequential") upgradeModel(saved["config"], config);
    for (const char* key : {"layer", "backward_layer", "cell", "activation"}) {
        const JsonPlace inner = saved["config"][key];
        if (inner.value().is<Config>() && inner["class_name"] && inner["config"].value().is<Config>())
            config[key] = upgradedLayer(inner, {});
    }
    upgradeSettings(className, config);
    entry["class_name"] = className;
    entry["config"] = config;
    entry.try_emplace("module", "keras");  // Without one, an entry of Keras 3 may be an operation.
    return entry;
}

}  // namespace

Value upgradedFromKeras2(const JsonPlace& model) {
    return upgradedLayer(model, {});
}

Value withInputLayer(const JsonPlace& model) {
    if (model["class_name"].value() != Value("Sequential")) return model.value();
    const std::vector<JsonPlace> layers = model["config"]["layers"].items();
    if (layers.empty() || layers[0]["class_name"].value() == Value(kInputClass)) return model.value();
    for (const JsonPlace& shape : {layers[0]["config"]["batch_input_shape"], model["config"]["build_input_shape"],
                                   model["build_config"]["input_shape"]}) {
        if (!shape) continue;
        Value::List all = model["config"]["layers"].value().as<Value::List>();
        const Config input{{"name", layers[0]["config"]["name"].string() + "_input"}, {"batch_shape", shape.value()}};
        all.insert(all.begin(), Configured{kInputClass, input}.asValue());
        Config whole = model.config(), config = model["config"].config();
        config["layers"] = all;
        whole["config"] = config;
        return whole;
    }
    return model.value();
}

}  // namespace mantissa
