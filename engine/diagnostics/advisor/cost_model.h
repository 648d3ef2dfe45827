#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Estimates the seconds that a plan takes from its arithmetic and its memory traffic, for a modest machine with this
/// one's number of cores. It is good to a factor of about three, and unlike a measurement is the same every time.
double estimateSeconds(const Plan& plan, const Backend& backend);

}  // namespace mantissa
