#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace mantissa {

class Value;

/// A Keras config: settings by their keys.
using Config = std::map<std::string, Value>;

/// A JSON-like value, which holds one setting. The core parses no JSON itself, so that it needs no JSON library.
class Value {
public:
    using List = std::vector<Value>;
    using Held = std::variant<std::nullptr_t, bool, int64_t, double, std::string, List, Config>;

    Value() = default;
    Value(std::nullptr_t) {}
    Value(bool flag) : held_(flag) {}
    Value(int number) : held_(int64_t{number}) {}
    Value(int64_t number) : held_(number) {}
    Value(double number) : held_(number) {}
    Value(const char* text) : held_(std::string(text)) {}
    Value(std::string text) : held_(std::move(text)) {}
    Value(List items) : held_(std::move(items)) {}
    Value(Config config) : held_(std::move(config)) {}

    template <class T>
    bool is() const {
        return std::holds_alternative<T>(held_);
    }
    template <class T>
    const T& as() const {
        return std::get<T>(held_);
    }

    bool isNull() const { return is<std::nullptr_t>(); }
    bool isNumber() const { return is<int64_t>() || is<double>(); }
    double number() const { return is<int64_t>() ? static_cast<double>(as<int64_t>()) : as<double>(); }
    const Held& held() const { return held_; }

    /// Returns a short form of the value, for messages.
    std::string describe() const;

    /// Numbers compare by value, so 1 equals 1.0.
    bool operator==(const Value& other) const;

private:
    Held held_;
};

/// Keras's serialised form of an object: a class name, and the settings that differ from the class's defaults.
struct ClassConfig {
    std::string className;
    Config config{};

    /// Reads a name, or {"class_name": ..., "config": ...}. Throws InputError.
    static ClassConfig from(const Value& value);
    /// Whether a flag that is off by default has been set.
    bool isOn(const std::string& flag) const { return config.contains(flag) && config.at(flag) == Value(true); }
    Value asValue() const { return Config{{"class_name", className}, {"config", config}}; }

    bool operator==(const ClassConfig&) const = default;
};

}  // namespace mantissa
