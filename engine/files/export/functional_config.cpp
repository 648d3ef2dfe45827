#include "engine/files/export/functional_config.h"

#include <algorithm>
#include <ranges>

#include "engine/files/keras/keras_json.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

const Value& historyOf(const Value& tensor) {
    return JsonPlace(tensor)["config"]["keras_history"].value();
}

/// In the order in which Keras flattens arguments: named ones by their names.
void findCalls(const Value& argument, std::vector<std::pair<std::string, size_t>>& calls) {
    if (isKerasTensor(argument)) {
        const Value::List& history = historyOf(argument).as<Value::List>();
        calls.emplace_back(history[0].as<std::string>(), history[1].as<int64_t>());
    } else if (argument.is<Value::List>()) {
        for (const Value& item : argument.as<Value::List>()) findCalls(item, calls);
    } else if (argument.is<Config>()) {
        for (const auto& member : argument.as<Config>()) findCalls(member.second, calls);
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
    for (size_t number = 1; !names_.insert(name).second; ++number) name = text(wanted, '_', number);
    return name;
}

Value FunctionalConfig::input(const std::string& name, Config config) {
    config["name"] = name;
    entries_.emplace(name, Entry{"keras.layers", {kInputClass, std::move(config)}});
    inputs_.push_back(name);
    return kerasTensor({name, 0, 0});
}

Value FunctionalConfig::call(const std::string& name, Entry entry, const Value::List& arguments, const Config& named) {
    Value::List& calls = entries_.try_emplace(name, std::move(entry)).first->second.calls;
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
    // Before Keras 3.11, an operation that has settings takes no name. The masks' own Any can do without.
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

std::vector<FunctionalConfig::CallId> FunctionalConfig::parentsOf(const CallId& call) const {
    const Value::List& calls = entries_.at(call.first).calls;
    std::vector<CallId> parents;
    if (!calls.empty()) findCalls(calls[call.second], parents);
    return parents;
}

/// Keras's own: the furthest from the outputs first, and otherwise as a depth-first walk from the outputs meets them.
std::vector<std::string> FunctionalConfig::order(const Value::List& outputs) const {
    std::vector<CallId> ends, finished;
    findCalls(outputs, ends);
    std::vector<std::pair<CallId, bool>> open;
    for (const CallId& end : ends | std::views::reverse) open.emplace_back(end, false);
    std::set<CallId> seen;
    std::map<std::string, size_t> depths;
    std::vector<std::string> names;
    while (!open.empty()) {
        const auto [call, isDone] = open.back();
        open.pop_back();
        if (isDone) finished.push_back(call);
        if (!seen.insert(call).second) continue;
        if (depths.emplace(call.first, 0).second) names.push_back(call.first);
        open.emplace_back(call, true);
        for (const std::vector<CallId> parents = parentsOf(call); const CallId& parent : parents | std::views::reverse)
            open.emplace_back(parent, false);
    }
    std::map<CallId, size_t> callDepths;
    for (const CallId& call : finished | std::views::reverse) {
        const size_t depth = depths[call.first] = std::max(depths[call.first], callDepths[call]);
        for (const CallId& parent : parentsOf(call)) callDepths[parent] = std::max(callDepths[parent], depth + 1);
    }
    std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return depths[name]; });
    return names;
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
