#include "engine/model/config_value.h"

#include "engine/support/error.h"
#include "engine/support/overloaded.h"

namespace mantissa {

std::string Value::describe() const {
    constexpr size_t kMaxItemsShown = 8;
    return std::visit(Overloaded{
                          [](std::nullptr_t) -> std::string { return "null"; },
                          [](bool flag) -> std::string { return flag ? "true" : "false"; },
                          [](int64_t number) { return std::to_string(number); },
                          [](double number) { return fmt::format("{:g}", number); },
                          [](const std::string& text) { return fmt::format("'{}'", text); },
                          [](const List& items) {
                              if (items.size() > kMaxItemsShown) return fmt::format("a list of {}", items.size());
                              std::vector<std::string> parts;
                              parts.reserve(items.size());
                              for (const Value& item : items) parts.push_back(item.describe());
                              return fmt::format("[{}]", joined(parts));
                          },
                          [](const Config& config) -> std::string {
                              const auto name = config.find("class_name");
                              return name == config.end() ? "an object" : name->second.describe();
                          },
                      },
                      held_);
}

bool Value::operator==(const Value& other) const {
    return isNumber() && other.isNumber() ? number() == other.number() : held_ == other.held_;
}

ClassConfig ClassConfig::from(const Value& value) {
    Config object = value.is<Config>() ? value.as<Config>() : Config{{"class_name", value}};
    const Value name = object["class_name"], config = object["config"];
    if (!name.is<std::string>()) refuse("its class_name is {}, but must be a name.", name.describe());
    if (!config.isNull() && !config.is<Config>()) refuse("{}'s config must be an object.", name.as<std::string>());
    return {name.as<std::string>(), config.isNull() ? Config{} : config.as<Config>()};
}

}  // namespace mantissa
