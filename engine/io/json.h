#pragma once

#include <span>
#include <string_view>

#include "engine/model/config_value.h"

namespace mantissa {

inline constexpr size_t kMaxJsonBytes = size_t{32} << 20U;
inline constexpr int kMaxJsonDepth = 100;

/// Parses JSON in UTF-8, or in UTF-16 with a byte-order mark. Throws InputError.
Value parseJson(std::string_view bytes);

/// Returns indented JSON. Keys in `leadingKeys` come first and in that order, and the rest alphabetically.
std::string writeJson(const Value& value, std::span<const std::string_view> leadingKeys = {});

using JsonFields = std::vector<std::pair<std::string, Value>>;

/// Returns one object on one line, as in JSON Lines. Non-finite numbers become the strings "nan", "inf" and "-inf".
std::string jsonLine(const JsonFields& fields);

/// A value inside a JSON document, with its path from the root, such as "training.batch_size". Reading it as the wrong
/// type throws an InputError that gives that path. The document must outlive it.
class JsonCursor {
public:
    explicit JsonCursor(const Value& value, std::string path = "") : value_(&value), path_(std::move(path)) {}

    const Value& value() const { return *value_; }
    const std::string& path() const { return path_; }
    /// False for null, and for a key that is missing.
    explicit operator bool() const { return !value_->isNull(); }

    /// Returns the member `key`. Every member of a missing object is missing.
    JsonCursor operator[](const std::string& key) const;
    /// These return nothing if the list or object is missing.
    std::vector<JsonCursor> items() const;
    std::vector<std::pair<std::string, JsonCursor>> members() const;
    Config config() const;
    /// Refuses any key but these, since it is most likely misspelt.
    void allowOnly(const std::vector<std::string>& keys) const;

    std::string string() const;
    bool flag() const;
    double number() const;
    double number(double min, double max) const;
    int64_t integer(int64_t min, int64_t max) const;

    /// Throws an InputError that reads "PATH is VALUE, but must be `wanted`."
    [[noreturn]] void refuseAsNot(const std::string& wanted) const;

private:
    const Value* value_;
    std::string path_;
};

}  // namespace mantissa
