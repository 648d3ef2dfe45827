#pragma once

// What an optimizer does with each variable, and which state it keeps for it.

#include "engine/numerics/policy.h"
#include "engine/ops/math/optimizer_rule.h"
#include "engine/ops/shape.h"
#include "engine/plan/name_pattern.h"

namespace mantissa {

struct Variable;

/// The variables that an optimizer treats differently, by their names.
struct OptimizerExclusions {
    /// These are matched against the last part of the name, such as "bias".
    std::vector<NamePattern> fromWeightDecay{};
    /// These are matched against the whole name, such as "dense/kernel".
    std::vector<NamePattern> fromMuon{};
    bool embeddingsFromMuon = true;
};

/// Returns the rule for one variable: without weight decay if that leaves it out, and AdamW if Muon does.
OptimizerRule ruleForVariable(OptimizerRule rule, const OptimizerExclusions& exclusions, const std::string& name,
                              const Shape& shape);

/// The slot that holds a variable's moving average.
inline constexpr const char* kAverageSlot = "average";
/// Nadam's product of the momentum factors so far. Keras keeps one, and here each variable has a copy.
inline constexpr const char* kMomentumProductSlot = "u_product";

/// A tensor of optimizer state for one variable. It is saved as "LAYER/WEIGHT/SLOT".
struct SlotSpec {
    std::string name;
    Shape shape;
    double initial = 0;
};

/// Returns the slots of a variable whose rule is `own`, in Keras's order, but with any moving average last.
std::vector<SlotSpec> slotsOf(const OptimizerRule& own, const Shape& shape);

/// Returns a variable's slots under their whole names, such as "dense/kernel/momentum".
std::vector<SlotSpec> namedSlotsOf(const Variable& variable, const OptimizerRule& rule,
                                   const OptimizerExclusions& exclusions);

/// Returns the format of the slots of a variable of this format, in a layer of this policy.
Format slotFormatOf(Format variable, const Policy& policy);

/// Whether each step of the variable's update is rounded to its format. The update modes and slot formats that a
/// framework lacks stand for an optimizer of the user's own, which computes in float32.
bool updatesInOwnFormat(Format variable, const Policy& policy, const Policies& policies);

}  // namespace mantissa
