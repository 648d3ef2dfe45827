#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/numerics/format.h"

namespace mantissa {

/// The format that a layer keeps its variables in, and the one that it computes in.
struct Policy {
    Format variable = kFloat32;
    Format compute = kFloat32;

    /// Reads a name such as "mixed_bfloat16". Throws InputError.
    static Policy parse(std::string_view name);
    std::string name() const;

    auto operator<=>(const Policy&) const = default;
};

inline constexpr Policy kMixedBfloat16{kFloat32, kBfloat16};
inline constexpr Policy kMixedFloat16{kFloat32, kFloat16};

const std::vector<Policy>& knownPolicies();

/// A policy for every layer of a model.
struct Policies {
    Policy global;
    std::map<std::string, Policy> overrides{};  // By layer name.

    Policy of(const std::string& layer) const {
        const auto found = overrides.find(layer);
        return found == overrides.end() ? global : found->second;
    }

    auto operator<=>(const Policies&) const = default;
};

}  // namespace mantissa
