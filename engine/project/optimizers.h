#pragma once

// The table of optimizer classes. Their formulas are in engine/ops/math/optimizer.h.

#include "engine/model/config_schema.h"
#include "engine/plan/optimizer_slots.h"

namespace mantissa {

/// How an adaptive optimizer divides its update by the root of a statistic of the squared gradients.
struct SecondMoment {
    double weight;      // The weight of the newest squared gradient in the statistic, such as Adam's 1 - beta_2.
    double minDivisor;  // The divisor where the statistic is zero: epsilon, or its root if it is added under the root.
};

/// All that projects, the window, the hazards and Keras's files know about one optimizer.
struct OptimizerSpec {
    std::string className;  // Keras's.
    OptimizerKind kind;
    Fields fields;
    /// Copies the settings that are this class's own into the rule.
    void (*read)(const Settings&, OptimizerRule&);

    /// Whether an update is proportional to the gradient. Otherwise it is about the learning rate, whatever the
    /// gradient.
    bool scalesWithGradient = false;
    /// Whether an update is also proportional to the size of the variable's weights.
    bool scalesWithWeights = false;
    /// The settings whose bias correction, 1 - beta^t, is 0 if they round to 1.
    std::vector<std::string> correctedBetas{};
    /// The setting that becomes the rule's epsilon.
    const char* epsilonKey = "epsilon";
    /// Null for an optimizer that has no such divisor, and so no epsilon.
    SecondMoment (*secondMoment)(const OptimizerRule&) = nullptr;

    /// Keras lists up to this many leading slots variable by variable (m0, v0, m1, v1), and any others slot by slot.
    size_t kerasInterleavedSlots = 0;
    /// Whether Keras 2 saves the first slot even when the settings leave it unused.
    bool keras2SavesUnusedSlot = false;
};

/// The setting that stands for Keras's method of the same name, whose effect Keras does not save.
inline constexpr const char* kDecayExclusionsKey = "exclude_from_weight_decay";

/// Returns one spec for each OptimizerKind, in order.
const std::vector<OptimizerSpec>& optimizerClasses();
const OptimizerSpec& optimizerSpec(OptimizerKind kind);

// Each of these throws InputError.
const Fields& optimizerFields(const std::string& className);
Settings optimizerSettings(const ClassConfig& optimizer);
OptimizerRule optimizerRule(const ClassConfig& optimizer);
OptimizerExclusions optimizerExclusions(const ClassConfig& optimizer);

}  // namespace mantissa
