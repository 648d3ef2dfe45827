#include "engine/io/keras/export/functional_config.h"

#include <algorithm>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/layer_order.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// Where each layer's calls begin, in a list of all.
using FirstNodes = std::map<std::string, size_t>;

const Value& historyOf(const Value& tensor) {
    return JsonPlace(tensor)["config"]["keras_history"].value();
}

/// In the order in which Keras flattens arguments: named ones by their names.
void findCalls(const Value& argument, const FirstNodes& firsts, std::vector<size_t>& calls) {
    if (isKerasTensor(argument)) {
        const Value::List& history = historyOf(argument).as<Value::List>();
        calls.push_back(firsts.at(history[0].as<std::string>()) + history[1].as<int64_t>());
    } else if (argument.is<Value::List>()) {
        for (const Value& item : argument.as<Value::List>()) findCalls(item, firsts, calls);
    } else if (argument.is<Config>()) {
        for (const auto& member : argument.as<Config>()) findCalls(member.second, firsts, calls);
    }
}

Value oneOrList(const Value::List& items) {
    return items.size() == 1 ? items.front() : items;
}

}  // namespace

Value kerasObject(const char* module, const Configured& object) {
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
                             const Config& named) {
    Value::List& calls = entries_.try_emplace(name, entry).first->second.calls;
    calls.emplace_back(Config{{"args", arguments}, {"kwargs", named}});
    // Keras works each shape out again, but wants one.
    return kerasTensor({name, std::ssize(calls) - 1, 0}, Value::List{nullptr});
}

Value FunctionalConfig::callLayer(const std::string& name, Configured layer, const Value::List& arguments,
                                  const Config& named) {
    layer.config["name"] = name;
    const char* const module = layer.className == "Sequential" ? "keras" : "keras.layers";
    return call(name, {module, std::move(layer)}, arguments, named);
}

Value FunctionalConfig::callOperation(Configured operation, const Value::List& arguments, std::string name) {
    const std::string className = operation.className;
    // In early Keras 3, an operation that has settings takes no name. The masks' own Any can do without.
    const bool isNamed = !name.empty() || className != "Any";
    if (name.empty()) name = reserveName(snakeCase(className) + "_op");
    if (isNamed) operation.config["name"] = name;
    const char* const module = className == "Cast"                                 ? "keras.src.ops.core"
                               : className == "Gelu" || className == "HardSigmoid" ? "keras.src.ops.nn"
                                                                                   : "keras.src.ops.numpy";
    return call(name, {module, std::move(operation)}, arguments, {});
}

Value FunctionalConfig::outputOf(const Value& tensor, size_t output, const Value& shape, const std::string& dtype) {
    Value::List history = historyOf(tensor).as<Value::List>();
    history[2] = history[2].as<int64_t>() + static_cast<int64_t>(output);
    return kerasTensor(history, shape, dtype);
}

std::vector<std::string> FunctionalConfig::order(const Value::List& outputs) const {
    std::vector<KerasCall> calls;
    FirstNodes firsts;
    for (const auto& [name, entry] : entries_) {
        firsts[name] = calls.size();
        calls.insert(calls.end(), std::max<size_t>(1, entry.calls.size()), {name, {}});  // An input lists none.
    }
    for (const auto& [name, entry] : entries_) {
        for (size_t i = 0; i < entry.calls.size(); ++i)
            findCalls(entry.calls[i], firsts, calls[firsts[name] + i].parents);
    }
    std::vector<size_t> ends;
    findCalls(outputs, firsts, ends);
    return kerasOrder(calls, ends).layers;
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
    Value::List layers, firsts, lasts;
    for (const std::string& each : names) {
        const Entry& entry = entries_.at(each);
        Config written = kerasObject(entry.module, entry.object).as<Config>();
        written["name"] = each;
        written["inbound_nodes"] = entry.calls;
        layers.emplace_back(std::move(written));
    }
    for (const std::string& input : inputs_) {
        if (std::ranges::count(names, input) > 0) firsts.emplace_back(Value::List{input, 0, 0});
    }
    for (const Value& output : outputs) lasts.push_back(historyOf(output));
    const Config config{{"name", name},
                        {"trainable", true},
                        {"layers", layers},
                        {"input_layers", oneOrList(firsts)},
                        {"output_layers", oneOrList(lasts)}};
    Config model = kerasObject("keras.src.models.functional", {"Functional", config}).as<Config>();
    model["registered_name"] = "Functional";
    return model;
}

}  // namespace mantissa
