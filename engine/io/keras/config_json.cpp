#include "engine/io/keras/config_json.h"

#include <algorithm>
#include <cctype>

#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Replaces Infinity by the largest double and NaN by the string "nan", since JSON has neither.
std::string withPlainNumbers(std::string_view bytes) {
    std::string plain;
    bool inString = false;
    for (size_t i = 0; i < bytes.size(); ++i) {
        const std::string_view rest = bytes.substr(i);
        if (!inString && (rest.starts_with("Infinity") || rest.starts_with("NaN"))) {
            plain += rest[0] == 'I' ? "1.7976931348623157e308" : "\"nan\"";
            i += std::string_view(rest[0] == 'I' ? "Infinity" : "NaN").size() - 1;
            continue;
        }
        plain += rest[0];
        if (inString && rest[0] == '\\' && rest.size() > 1) plain += bytes[++i];
        if (rest[0] == '"') inString = !inString;
    }
    return plain;
}

/// Within a model's losses, a function that has a null module is the user's own, and its name is marked so. Within a
/// call's arguments, an array keeps its wrapper, which holds its dtype.
Value withoutWrappers(const Value& value, bool isInLoss, bool isInCall) {
    if (isInCall && isKerasArray(value)) return value;
    if (value.is<Value::List>()) {
        Value::List items;
        for (const Value& item : value.as<Value::List>()) items.push_back(withoutWrappers(item, isInLoss, isInCall));
        return items;
    }
    if (!value.is<Config>()) return value;
    const JsonCursor object(value);
    const Value& className = object["class_name"].value();
    if (std::ranges::count(Value::List{"__tuple__", "__numpy__", "__tensor__", "TensorShape"}, className) > 0) {
        const JsonCursor held = object["items"] ? object["items"] : object["config"];
        return withoutWrappers((held.value().is<Config>() ? held["value"] : held).value(), isInLoss, isInCall);
    }
    if (className == Value("function")) {
        const bool isOwn = isInLoss && value.as<Config>().contains("module") && !object["module"];
        return isOwn ? Value("Custom>" + object["config"].string()) : object["config"].value();
    }
    Config members;
    for (const auto& [key, member] : value.as<Config>())
        members[key] = withoutWrappers(member, isInLoss || key == "loss", isInCall || key == "inbound_nodes");
    members.erase("shared_object_id");
    return members;
}

}  // namespace

Value parseKerasJson(std::string_view bytes) {
    return withoutWrappers(parseJson(withPlainNumbers(bytes)), false, false);
}

std::string writeKerasJson(const Value& value) {
    constexpr std::string_view kLargest = "1.7976931348623157e+308";
    const std::string text = writeJson(value);
    std::string written;
    bool inString = false;
    for (size_t i = 0; i < text.size(); ++i) {
        if (!inString && std::string_view(text).substr(i).starts_with(kLargest)) {
            written += "Infinity";
            i += kLargest.size() - 1;
            continue;
        }
        written += text[i];
        if (text[i] == '"') inString = !inString;
        if (inString && text[i] == '\\') written += text[++i];
    }
    return written;
}

Value kerasArray(const Value& numbers, const std::string& dtype) {
    return ClassConfig{"__tensor__", {{"value", numbers}, {"dtype", dtype}}}.asValue();
}

bool isKerasArray(const Value& argument) {
    if (!argument.is<Config>()) return false;
    const Value& className = JsonCursor(argument)["class_name"].value();
    return className == Value("__numpy__") || className == Value("__tensor__");
}

Value kerasTensor(const Value::List& history, const Value& shape, const std::string& dtype) {
    return ClassConfig{"__keras_tensor__", {{"keras_history", history}, {"shape", shape}, {"dtype", dtype}}}.asValue();
}

bool isKerasTensor(const Value& argument) {
    return argument.is<Config>() && JsonCursor(argument)["class_name"].value() == Value("__keras_tensor__");
}

bool containsKerasTensor(const Value& argument) {
    if (argument.is<Value::List>()) return std::ranges::any_of(argument.as<Value::List>(), containsKerasTensor);
    if (!argument.is<Config>()) return false;
    return isKerasTensor(argument) || std::ranges::any_of(argument.as<Config>(), [](const auto& member) {
               return containsKerasTensor(member.second);
           });
}

std::string snakeCase(const std::string& className) {
    const auto isLower = [&](size_t i) {
        return i < className.size() && std::islower(static_cast<unsigned char>(className[i])) != 0;
    };
    std::string name;
    for (size_t i = 0; i < className.size(); ++i) {
        const auto letter = static_cast<unsigned char>(className[i]);
        if (i > 0 && std::isupper(letter) != 0 && (isLower(i - 1) || isLower(i + 1))) name += '_';
        name += static_cast<char>(std::tolower(letter));
    }
    return name;
}

std::string numberedName(const std::string& base, size_t number) {
    return number == 0 ? base : fmt::format("{}_{}", base, number);
}

}  // namespace mantissa
