#pragma once

#include <span>
#include <string_view>

#include "engine/model/value.h"

namespace mantissa {

inline constexpr size_t kMaxJsonBytes = size_t{32} << 20U;
inline constexpr int kMaxJsonDepth = 100;

/// Throws InputError.
Value parseJson(std::string_view bytes);

/// Indented. Keys in `leadingKeys` come first and in that order, the rest alphabetically.
std::string writeJson(const Value& value, std::span<const std::string_view> leadingKeys = {});

using JsonFields = std::vector<std::pair<std::string, Value>>;

/// One object on one line. Numbers that JSON lacks become "nan", "inf" and "-inf".
std::string jsonLine(const JsonFields& fields);

/// A place in a document. Asking it for what it does not hold throws an InputError that gives its path.
class JsonPlace {
public:
    explicit JsonPlace(const Value& value, std::string path = "") : value_(&value), path_(std::move(path)) {}

    const Value& value() const { return *value_; }
    const std::string& path() const { return path_; }
    /// False for null, and for a key that is missing.
    explicit operator bool() const { return !value_->isNull(); }

    /// Everything inside a missing object is missing.
    JsonPlace operator[](const std::string& key) const;
    /// None, if the list or object is missing.
    std::vector<JsonPlace> items() const;
    std::vector<std::pair<std::string, JsonPlace>> members() const;
    Config config() const;
    /// Refuses any other key, which is most likely misspelt.
    void allowOnly(const std::vector<std::string>& keys) const;

    std::string string() const;
    bool flag() const;
    double number() const;
    double number(double min, double max) const;
    int64_t integer(int64_t min, int64_t max) const;

    [[noreturn]] void refuseAsNot(const std::string& wanted) const;

private:
    const Value* value_;
    std::string path_;
};

}  // namespace mantissa
