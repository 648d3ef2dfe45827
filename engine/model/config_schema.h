#pragma once

// The schema of a Keras config: which settings a class has, and checked access to their values.

#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include "engine/model/config_value.h"
#include "engine/support/error.h"

namespace mantissa {

/// The type of a setting. It decides how a value is checked, and which editor the inspector shows.
enum class FieldKind {
    Integer,
    Real,
    Flag,
    Choice,
    Pair,         // Rows and columns, or one integer for both.
    Sizes,        // A list of integers.
    Reals,        // A number, or a list of them.
    Interval,     // [low, high], or one number x for [-x, x].
    NumberArray,  // A number, or an n-dimensional array as nested lists.
    Initializer,
    RegularizerConfig,
    Rate,  // A learning rate: a number, or a schedule.
    Text,
    Texts,         // A list of strings.
    WrappedLayer,  // The layer inside a wrapper. `choices` lists the classes allowed.
    /// A Keras setting that Mantissa lacks. Any value but the default is refused, never silently ignored.
    Unsupported,
    /// As Unsupported, but any value is accepted for inference.
    UnsupportedInTraining,
    /// A Keras setting that changes no result here.
    Ignored,
};

/// One setting of a layer, an initialiser, an optimizer or a loss.
struct Field {
    std::string key;
    FieldKind kind;
    Value initial{};  // Null is allowed only where it is the initial value, or with mayBeNull.
    std::string help{};
    double min = -std::numeric_limits<double>::max();
    double max = std::numeric_limits<double>::max();
    std::vector<std::string> choices{};
    bool required = false;  // Keras has no default, so `initial` is only a suggestion.
    bool mayBeNull = false;
};

using Fields = std::vector<Field>;

Field choiceField(std::string key, std::string initial, std::string help, std::vector<std::string> choices);
/// Returns `field`, marked as having no default.
Field required(Field field);
Fields operator+(Fields first, const Fields& second);

/// The value of a FieldKind::NumberArray setting, in row-major order.
struct NumberArray {
    std::vector<int64_t> shape;
    std::vector<double> values;
};

/// A Config that has been checked against its fields. A missing key reads as its field's default. The object holds
/// references to both the fields and the config.
class Settings {
public:
    /// Throws an InputError for a setting that is unknown, invalid or missing.
    Settings(const Fields& fields, const Config& config, bool training = true);

    const Value& value(const std::string& key) const;
    bool has(const std::string& key) const { return !value(key).isNull(); }
    int64_t integer(const std::string& key) const { return static_cast<int64_t>(real(key)); }
    double real(const std::string& key) const { return value(key).number(); }
    bool flag(const std::string& key) const { return value(key).as<bool>(); }
    const std::string& choice(const std::string& key) const { return value(key).as<std::string>(); }
    std::array<int64_t, 2> pair(const std::string& key) const;
    /// Returns a list of integers, in which a null entry becomes -1.
    std::vector<int64_t> sizes(const std::string& key) const;
    std::vector<double> reals(const std::string& key) const;
    /// Returns a list of strings, which is empty for null.
    std::vector<std::string> texts(const std::string& key) const;
    /// Returns an interval as {low, high}.
    std::array<double, 2> interval(const std::string& key) const;
    NumberArray numberArray(const std::string& key) const;

private:
    const Fields& fields_;
    const Config& config_;
};

/// Whether two spellings name one class: "GlorotUniform" and "glorot_uniform" do.
bool sameName(std::string_view first, std::string_view second);
/// Returns the name in lower case and without underscores, which is what sameName() compares.
std::string normalizedName(std::string_view name);

/// One class in a family of Keras's classes, such as Adam among the optimizers, with the schema of its config.
template <class Kind>
struct ClassSpec {
    std::string className;
    Kind kind;
    Fields fields;
    std::string shortName{};
};

/// Returns the class name of each spec, in order.
template <class Spec>
std::vector<std::string> classNames(const std::vector<Spec>& specs) {
    std::vector<std::string> names;
    names.reserve(specs.size());
    for (const Spec& spec : specs) names.push_back(spec.className);
    return names;
}

/// Returns the spec whose class name or short name matches `name` (see sameName()). Otherwise throws an InputError that
/// lists the choices, and calls them by `subject`, such as "optimizer".
template <class Spec>
const Spec& findClass(const std::vector<Spec>& specs, const char* subject, const std::string& name) {
    for (const Spec& spec : specs) {
        if (sameName(spec.className, name)) return spec;
        if constexpr (requires { spec.shortName; }) {
            if (!spec.shortName.empty() && sameName(spec.shortName, name)) return spec;
        }
    }
    refuse("unsupported {} '{}'. Use one of: {}.", subject, name, joined(classNames(specs)));
}

}  // namespace mantissa
