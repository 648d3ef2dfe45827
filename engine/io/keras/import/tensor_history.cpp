#include "engine/io/keras/import/tensor_history.h"

#include "engine/io/keras/config_json.h"
#include "engine/model/graph.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

TensorHistory readHistory(const JsonCursor& json) {
    const std::vector<JsonCursor> parts = json.items();
    if (parts.size() != 3) json.refuseAsNot("[layer, node, tensor]");
    return {parts[0].string(), static_cast<size_t>(parts[1].integer(0, kMaxNodes)),
            static_cast<size_t>(parts[2].integer(0, kMaxNodes))};
}

void appendEndpoints(const JsonCursor& json, const std::string& name, NamedHistories& ends) {
    if (json.value().is<Config>()) {
        for (const auto& [key, member] : json.members()) appendEndpoints(member, key, ends);
        return;
    }
    const std::vector<JsonCursor> items = json.items();
    if (!items.empty() && items[0].value().is<std::string>()) {
        ends.emplace_back(name.empty() ? items[0].string() : name, readHistory(json));
        return;
    }
    for (const JsonCursor& item : items) appendEndpoints(item, "", ends);
}

}  // namespace

NamedHistories readEndpoints(const JsonCursor& endpoints) {
    NamedHistories histories;
    appendEndpoints(endpoints, "", histories);
    return histories;
}

void appendCallInputs(const JsonCursor& argument, bool skipsConstants, std::vector<CallInput>& inputs) {
    if (argument.value().is<Value::List>()) {
        for (const JsonCursor& item : argument.items()) appendCallInputs(item, skipsConstants, inputs);
    } else if (!argument.value().is<Config>()) {
        if (argument && !skipsConstants)
            refuse("it is called with the constant {}, which is not supported.", argument.value().describe());
    } else if (isKerasTensor(argument.value())) {
        inputs.emplace_back(readHistory(argument["config"]["keras_history"]));
    } else if (isKerasArray(argument.value())) {
        if (!skipsConstants) inputs.emplace_back(argument);
    } else {
        for (const auto& [key, member] : argument.members()) appendCallInputs(member, skipsConstants, inputs);
    }
}

}  // namespace mantissa
