#include "engine/model/config_schema.h"

#include <algorithm>
#include <cmath>

#include "engine/ops/shape.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

Value::List asList(const Value& value) {
    return value.is<Value::List>() ? value.as<Value::List>() : Value::List{value};
}

bool isReal(const Field& field, const Value& value) {
    return value.isNumber() && value.number() >= field.min && value.number() <= field.max;
}

bool isInteger(const Field& field, const Value& value) {
    return isReal(field, value) && value.number() == std::floor(value.number()) &&
           std::abs(value.number()) <= static_cast<double>(kMaxElements);
}

/// Returns nothing unless `value` is a number, or nested lists of numbers that form a rectangular array.
std::optional<NumberArray> parseNumberArray(const Value& value) {
    if (value.isNumber()) return NumberArray{{}, {value.number()}};
    if (!value.is<Value::List>() || value.as<Value::List>().empty()) return std::nullopt;
    NumberArray array;
    for (const Value& item : value.as<Value::List>()) {
        const std::optional<NumberArray> part = parseNumberArray(item);
        if (!part || (!array.values.empty() && part->shape != array.shape)) return std::nullopt;
        array.shape = part->shape;
        array.values.insert(array.values.end(), part->values.begin(), part->values.end());
    }
    array.shape = withBatch(std::ssize(value.as<Value::List>()), array.shape);
    return array;
}

std::string describeRange(const Field& field) {
    const bool hasMin = field.min > -std::numeric_limits<double>::max();
    const bool hasMax = field.max < std::numeric_limits<double>::max();
    if (hasMin && hasMax) return fmt::format(" from {:g} to {:g}", field.min, field.max);
    return hasMin ? fmt::format(" of at least {:g}", field.min) : "";
}

/// Returns what the field expects, worded to follow "must be", or nothing if `value` is valid.
std::optional<std::string> unmetRequirement(const Field& field, const Value& value, bool training) {
    const auto unless = [](bool met, const std::string& requirement) {
        return met ? std::nullopt : std::optional(requirement);
    };
    const auto unlessInRange = [&](bool met, const char* requirement, const char* more = "") {
        return met ? std::nullopt : std::optional(requirement + describeRange(field) + more);
    };
    const Value::List items = asList(value);
    const auto all = [&](const auto& test) { return std::ranges::all_of(items, test); };
    const auto integer = [&](const Value& item) { return isInteger(field, item); };
    const auto real = [&](const Value& item) { return isReal(field, item); };
    switch (field.kind) {
        case FieldKind::Integer: return unlessInRange(integer(value), "a whole number");
        case FieldKind::Real: return unlessInRange(isReal(field, value), "a number");
        case FieldKind::Flag: return unless(value.is<bool>(), "true or false");
        case FieldKind::Choice:
            if (value.is<std::string>() && std::ranges::count(field.choices, value.as<std::string>()) > 0) break;
            return "one of " + joined(field.choices);
        case FieldKind::Pair:
            return unlessInRange(all(integer) && (value.isNumber() || items.size() == 2), "one or two whole numbers");
        case FieldKind::Sizes:
            return unlessInRange(
                all([&](const Value& item) { return integer(item) || (item.isNull() && !value.isNull()); }),
                "a list of whole numbers");
        case FieldKind::Reals: return unlessInRange(!items.empty() && all(real), "a number or a list of numbers");
        case FieldKind::Interval:
            return unlessInRange((value.isNumber() || items.size() == 2) && all(real), "one or two numbers");
        case FieldKind::NumberArray: {
            const std::optional<NumberArray> array = parseNumberArray(value);
            return unlessInRange(array && std::ranges::all_of(array->values, real),
                                 "a number, or even lists of numbers");
        }
        case FieldKind::Initializer: return unless(value.is<std::string>() || value.is<Config>(), "an initialiser");
        case FieldKind::RegularizerConfig:
            return unless(value.is<std::string>() || value.is<Config>(), "a regularizer");
        case FieldKind::Rate:
            return unlessInRange(isReal(field, value) || value.is<Config>(), "a number", ", or a schedule");
        case FieldKind::Text: return unless(value.is<std::string>(), "text");
        case FieldKind::Texts:
            return unless(all([](const Value& item) { return item.is<std::string>(); }), "a list of texts");
        case FieldKind::WrappedLayer: return unless(value.is<std::string>() || value.is<Config>(), "a layer");
        case FieldKind::UnsupportedInTraining:
            if (!training) return std::nullopt;
            [[fallthrough]];
        case FieldKind::Unsupported:
            if (value == field.initial) break;
            return field.initial.describe() + " (nothing else is supported)";
        case FieldKind::Ignored: break;
    }
    return std::nullopt;
}

[[noreturn]] void refuseUnknown(const Fields& fields, const std::string& key) {
    std::vector<std::string> keys;
    for (const Field& field : fields) {
        if (!field.help.empty()) keys.push_back(field.key);
    }
    refuse("unknown setting '{}'. {}.", key, keys.empty() ? "It takes none" : "It takes: " + joined(keys));
}

}  // namespace

Field choiceField(std::string key, std::string initial, std::string help, std::vector<std::string> choices) {
    return {.key = std::move(key),
            .kind = FieldKind::Choice,
            .initial = std::move(initial),
            .help = std::move(help),
            .choices = std::move(choices)};
}

Field required(Field field) {
    field.required = true;
    return field;
}

Fields operator+(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Settings::Settings(const Fields& fields, const Config& config, bool training) : fields_(fields), config_(config) {
    for (const auto& [key, given] : config) {
        const auto field = std::ranges::find(fields, key, &Field::key);
        // Each release of Keras adds keys, which are null unless the feature behind them is used.
        if (given.isNull() && (field == fields.end() || field->initial.isNull() || field->mayBeNull)) continue;
        if (field == fields.end()) refuseUnknown(fields, key);
        if (const auto requirement = unmetRequirement(*field, given, training)) {
            refuse("{} is {}, but must be {}.", key, given.describe(), *requirement);
        }
    }
    for (const Field& field : fields) {
        if (field.required && !config.contains(field.key)) refuse("{} is missing. {}", field.key, field.help);
    }
}

const Value& Settings::value(const std::string& key) const {
    if (const auto given = config_.find(key); given != config_.end()) return given->second;
    const auto field = std::ranges::find(fields_, key, &Field::key);
    if (field == fields_.end()) throw std::logic_error("no field is called " + key);
    return field->initial;
}

std::array<int64_t, 2> Settings::pair(const std::string& key) const {
    const std::vector<int64_t> both = sizes(key);
    return {both.front(), both.back()};
}

std::vector<int64_t> Settings::sizes(const std::string& key) const {
    std::vector<int64_t> result;
    for (const Value& item : asList(value(key))) result.push_back(item.isNull() ? -1 : std::llround(item.number()));
    return result;
}

std::vector<double> Settings::reals(const std::string& key) const {
    std::vector<double> result;
    for (const Value& item : asList(value(key))) result.push_back(item.number());
    return result;
}

std::vector<std::string> Settings::texts(const std::string& key) const {
    std::vector<std::string> result;
    for (const Value& item : has(key) ? asList(value(key)) : Value::List{}) result.push_back(item.as<std::string>());
    return result;
}

std::array<double, 2> Settings::interval(const std::string& key) const {
    const std::vector<double> ends = reals(key);
    if (ends.size() == 1) return {-std::abs(ends[0]), std::abs(ends[0])};
    return {std::min(ends[0], ends[1]), std::max(ends[0], ends[1])};
}

NumberArray Settings::numberArray(const std::string& key) const {
    return parseNumberArray(value(key)).value_or(NumberArray{});
}

std::string normalizedName(std::string_view name) {
    std::string letters;
    for (const char letter : name) {
        if (letter != '_') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return letters;
}

bool sameName(std::string_view first, std::string_view second) {
    return normalizedName(first) == normalizedName(second);
}

}  // namespace mantissa
