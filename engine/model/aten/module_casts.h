#pragma once

#include <set>
#include "engine/model/graph.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// Whether the policy means autocast over wider weights, and not model.to(dtype).
inline bool isAutocast(const Policy& policy) {
    return !policy.compute.holds(policy.variable);
}

/// The casts that PyTorch needs where modules have different policies. Autocast casts for itself, but a module under a
/// plain policy would raise an error on a tensor of another dtype. So such a module casts its arguments if any come
/// from another policy, and likewise the results of the submodules that it calls. Lowering and the generated code both
/// follow this class, and so they cast in the same places.
class ModuleCasts {
public:
    ModuleCasts(const Graph& graph, const Policies& policies);

    /// By module path, the format to which its arguments, or its results, are cast.
    std::map<std::string, Format> ofArguments, ofResults;

    /// Returns the casts of a value on its way from one node to another, or out of the model if `to` is null.
    std::vector<Format> between(const Node& from, const Node* to) const;

    /// Returns the frames of a node, as in ModuleCode::stack. An input has none, and any other layer just its own.
    std::vector<std::string> stackOf(const Node& node) const;
    /// Returns the layer that a module is, or null for one that has no operations of its own.
    const std::string* layerAt(const std::string& frame) const;

private:
    /// A value leaves `module` for its caller, or enters it. It is then in the code of the module `within`.
    struct Crossing {
        std::string module, within;
        bool enters;
    };
    std::vector<Crossing> crossings(const Node& from, const Node* to) const;

    std::set<std::string> inputs_;
    std::map<std::string, std::string> layers_;  // By module path.
};

}  // namespace mantissa
