#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/project/training_config.h"

// What to do about a finding.

namespace mantissa {

enum class RemedyKind {
    CorrectRow,
    TurnScalingOff,
    SlowScaleGrowth,
    ChangeOptimizer,
    AskAdvisor,
    TrainLonger,
    MixedPolicy,
    /// For a gradient that is out of range: a dynamic loss scale, or else Float32.
    ScaleDynamically,
    SixteenBitOperands,
    SixteenBits,
    Float32,
};

/// Whether the policy keeps its variables or the optimizer's slots in less than float32.
bool storesNarrow(const Policy& policy);
/// Returns the policy with both in float32.
Policy withMasterWeights(Policy policy);

RemedyKind remedyKindOf(const Finding& finding, const std::string& layer);

/// Returns the remedy as one short sentence, such as "Keep norm in float32."
std::string remedyFor(const Finding& finding, const std::string& layer);

/// Returns the variant with the remedy applied, or nothing if the remedy is not a change to a variant.
std::optional<Variant> withRemedy(Variant variant, RemedyKind remedy, const std::string& layer);

}  // namespace mantissa
