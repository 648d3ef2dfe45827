#pragma once

#include <span>
#include <string>

#include "engine/diagnostics/verdict/verdict.h"

namespace mantissa {

/// Returns the sentences of a verdict whose other members have all been decided.
std::string composeMessage(const Verdict& verdict, std::span<const Evidence> runs);
/// Likewise, returns its reason in a few words.
std::string composeBrief(const Verdict& verdict, std::span<const Evidence> runs);

/// Returns a predicate such as "is 21% above float32's".
std::string describeRelativeLoss(double own, double twin);

/// Returns a clause on what was measured, such as "the validation loss is 21% above float32's (0.4911 against 0.4054)".
std::string describeResult(const Verdict& verdict, std::span<const Evidence> runs);
/// Returns sentences on how far the run's weights and answers are from its twin's, or nothing if that is unknown.
std::string describeDivergence(const Evidence& run);

}  // namespace mantissa
