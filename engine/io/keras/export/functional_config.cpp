#include "engine/io/keras/export/functional_config.h"

#include <algorithm>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/layer_modules.h"
#include "engine/io/keras/layer_order.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// The index of each layer's first call in the list of all calls.
using FirstCallIndices = std::map<std::string, size_t>;

const Value& historyOf(const Value& tensor) {
    return JsonCursor(tensor)["config"]["keras_history"].value();
}

/// Appends the index of the call that produced each tensor in `argument`. Like Keras, it visits keyword arguments in
/// order of name.
void findCalls(const Value& argument, const FirstCallIndices& firstCalls, std::vector<size_t>& calls) {
    if (isKerasTensor(argument)) {
        const Value::List& history = historyOf(argument).as<Value::List>();
        calls.push_back(firstCalls.at(history[0].as<std::string>()) + history[1].as<int64_t>());
    } else if (argument.is<Value::List>()) {
        for (const Value& item : argument.as<Value::List>()) findCalls(item, firstCalls, calls);
    } else if (argument.is<Config>()) {
        for (const auto& member : argument.as<Config>()) findCalls(member.second, firstCalls, calls);
    }
}

const char* moduleOfOperation(const std::string& className) {
    static const std::vector<std::pair<const char*, std::set<std::string>>> kClasses{
        {"keras.src.ops.core", {"Cast", "Slice", "StopGradient", "Unstack"}},
        {"keras.src.ops.linalg", {"Norm"}},
        {"keras.src.ops.math", {"Erf", "Logsumexp", "Rsqrt"}},
        {"keras.src.ops.nn", {"DotProductAttention", "Gelu", "HardSigmoid", "LogSoftmax", "Normalize", "OneHot"}}};
    for (const auto& [module, classes] : kClasses) {
        if (classes.contains(className)) return module;
    }
    return "keras.src.ops.numpy";
}

Value oneOrList(const Value::List& items) {
    return items.size() == 1 ? items.front() : items;
}

}  // namespace

Value kerasObject(const char* module, const ClassConfig& object) {
    return Config{
        {"module", module}, {"class_name", object.className}, {"config", object.config}, {"registered_name", nullptr}};
}

std::string FunctionalConfig::reserveName(const std::string& wanted) {
    std::string name = wanted;
    for (size_t number = 1; !names_.insert(name).second; ++number) name = fmt::format("{}_{}", wanted, number);
    return name;
}

Value FunctionalConfig::input(const std::string& name, Config config) {
    config["name"] = name;
    entries_.emplace(name, Entry{"keras.layers", {kInputClass, std::move(config)}});
    inputs_.push_back(name);
    return kerasTensor({name, 0, 0});
}

Value FunctionalConfig::call(const std::string& name, const Entry& entry, const Value::List& arguments,
                             const Config& keywords) {
    if (!containsKerasTensor(arguments) && !containsKerasTensor(keywords))
        refuse("Keras cannot save a call on constants alone. Put its result in a Constant.");
    Value::List& calls = entries_.try_emplace(name, entry).first->second.calls;
    calls.emplace_back(Config{{"args", arguments}, {"kwargs", keywords}});
    // Keras requires a shape here, but computes it again.
    return kerasTensor({name, std::ssize(calls) - 1, 0}, Value::List{nullptr});
}

Value FunctionalConfig::callLayer(const std::string& name, ClassConfig layer, const Value::List& arguments,
                                  const Config& keywords) {
    layer.config["name"] = name;
    const char* const module = kerasModuleOf(layer.className);
    return call(name, {module, std::move(layer)}, arguments, keywords);
}

Value FunctionalConfig::callOperation(ClassConfig operation, const Value::List& arguments, std::string name,
                                      const Config& keywords) {
    const std::string className = operation.className;
    // In early Keras 3, an operation that has settings takes no name, so the Any calls that compute masks get none.
    const bool isNamed = !name.empty() || className != "Any";
    if (name.empty()) name = reserveName(snakeCase(className) + "_op");
    if (isNamed) operation.config["name"] = name;
    return call(name, {moduleOfOperation(className), std::move(operation)}, arguments, keywords);
}

Value FunctionalConfig::cast(const Value& tensor, const std::string& dtype) {
    if (isKerasArray(tensor)) return kerasArray(JsonCursor(tensor)["config"]["value"].value(), dtype);
    return callOperation({"Cast", {{"dtype", dtype}}}, {tensor});
}

Value FunctionalConfig::outputOf(const Value& tensor, size_t output, const Value& shape, const std::string& dtype) {
    Value::List history = historyOf(tensor).as<Value::List>();
    history[2] = history[2].as<int64_t>() + static_cast<int64_t>(output);
    return kerasTensor(history, shape, dtype);
}

std::vector<std::string> FunctionalConfig::order(const Value::List& outputs) const {
    std::vector<KerasCall> calls;
    FirstCallIndices firstCalls;
    for (const auto& [name, entry] : entries_) {
        firstCalls[name] = calls.size();
        calls.insert(calls.end(), std::max<size_t>(1, entry.calls.size()), {name, {}});  // An input has no calls.
    }
    for (const auto& [name, entry] : entries_) {
        for (size_t i = 0; i < entry.calls.size(); ++i)
            findCalls(entry.calls[i], firstCalls, calls[firstCalls[name] + i].parents);
    }
    std::vector<size_t> outputCalls;
    findCalls(outputs, firstCalls, outputCalls);
    return kerasOrder(calls, outputCalls).layers;
}

std::vector<std::pair<std::string, std::string>> FunctionalConfig::layersOf(const Value::List& outputs) const {
    std::vector<std::pair<std::string, std::string>> layers;
    for (const std::string& name : order(outputs)) {
        const Entry& entry = entries_.at(name);
        if (!std::string_view(entry.module).starts_with("keras.src.ops"))
            layers.emplace_back(name, entry.object.className);
    }
    return layers;
}

Config FunctionalConfig::finish(const std::string& name, const Value::List& outputs) const {
    const std::vector<std::string> names = order(outputs);
    Value::List layers, inputHistories, outputHistories;
    for (const std::string& each : names) {
        const Entry& entry = entries_.at(each);
        Config written = kerasObject(entry.module, entry.object).as<Config>();
        written["name"] = each;
        written["inbound_nodes"] = entry.calls;
        layers.emplace_back(std::move(written));
    }
    for (const std::string& input : inputs_) {
        if (std::ranges::count(names, input) > 0) inputHistories.emplace_back(Value::List{input, 0, 0});
    }
    for (const Value& output : outputs) outputHistories.push_back(historyOf(output));
    const Config config{{"name", name},
                        {"trainable", true},
                        {"layers", layers},
                        {"input_layers", oneOrList(inputHistories)},
                        {"output_layers", oneOrList(outputHistories)}};
    Config model = kerasObject("keras.src.models.functional", {"Functional", config}).as<Config>();
    model["registered_name"] = "Functional";
    return model;
}

}  // namespace mantissa
