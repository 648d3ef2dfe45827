#include "engine/io/keras/import/dtype_policy.h"

#include <algorithm>

#include "engine/model/scaling_state.h"

namespace mantissa {
namespace {

/// Reads the kind of map that puts all of an attention layer's projections in float8.
KerasDtype readPolicyMap(const JsonCursor& config) {
    KerasDtype read = readKerasDtype(config["default_policy"]);
    std::optional<Policy> float8 = read.policy;
    if (float8) float8->recipe = Recipe::named(RecipeName::Float8);
    for (const auto& [pattern, entry] : config["policy_map"].members()) {
        read = readKerasDtype(entry);
        if (!float8 || read.policy != float8)
            refuse("its DTypePolicyMap gives '{}' a policy that is not float8 on the default_policy.", pattern);
    }
    return read;
}

}  // namespace

KerasDtype readKerasDtype(const JsonCursor& dtype) {
    if (!dtype) return {};
    if (!dtype.value().is<Config>()) return {Policy::parse(dtype.string())};

    const std::string className = dtype["class_name"].string();
    const JsonCursor config = dtype["config"];
    if (className == "QuantizedFloat8DTypePolicy") {
        const JsonCursor length = config[kAmaxHistoryLength];
        return {Policy::parse("float8_from_" + config["source_name"].string()), "",
                length ? std::optional(length.integer(1, INT32_MAX)) : std::nullopt};
    }
    if (className == "DTypePolicyMap") return readPolicyMap(config);
    constexpr std::array kClasses{"Policy", "DTypePolicy", "FloatDTypePolicy", "PolicyV1"};
    if (std::ranges::count(kClasses, className) == 0)
        refuse("its dtype is a {}, which is not supported. Use one of: {}.", className, joined(kClasses));
    KerasDtype read;
    if (config["name"]) read.policy = Policy::parse(config["name"].string());
    if (config["loss_scale"])
        read.note = "The loss scale of a PolicyV1 is dropped: loss scaling is a setting of the variant.";
    return read;
}

bool isIntegerDtype(const JsonCursor& dtype) {
    const Value& name = (dtype.value().is<Config>() ? dtype["config"]["name"] : dtype).value();
    return name == Value("int64") || name == Value("int32");
}

}  // namespace mantissa
