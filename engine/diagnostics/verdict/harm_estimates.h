#pragma once

#include <span>

#include "engine/diagnostics/verdict/verdict.h"

namespace mantissa {

/// From this many seeds on, their own spread measures chance. With fewer, each run's GapNoise does.
inline constexpr size_t kSeedsForSpread = 3;
/// Near a loss of zero, the tolerance is of this fraction of a trivial predictor's loss instead.
inline constexpr double kTrivialLossFraction = 0.05;

/// Fills in the verdict's figures, with their intervals, from runs that are each paired with a twin. Its tolerance must
/// be set. A figure stays empty unless every run has it.
void estimateHarm(std::span<const Evidence> runs, Verdict& verdict);

}  // namespace mantissa
