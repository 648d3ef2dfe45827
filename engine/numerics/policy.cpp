#include "engine/numerics/policy.h"

#include "engine/support/error.h"

namespace mantissa {

const std::vector<Policy>& knownPolicies() {
    static const std::vector<Policy> policies{{kFloat32, kFloat32},   kMixedBfloat16,       kMixedFloat16,
                                              {kBfloat16, kBfloat16}, {kFloat16, kFloat16}, {kFloat64, kFloat64}};
    return policies;
}

Policy Policy::parse(std::string_view name) {
    std::vector<std::string> names;
    for (const Policy& policy : knownPolicies()) {
        if (names.emplace_back(policy.name()) == name) return policy;
    }
    refuse("unknown policy '", name, "'. Use one of: ", joined(names), ".");
}

std::string Policy::name() const {
    return variable == compute ? compute.name() : "mixed_" + compute.name();
}

}  // namespace mantissa
