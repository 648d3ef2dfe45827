#pragma once

#include "engine/diagnostics/advisor/search.h"

namespace mantissa {

/// Fills in the advice's curve and its measure of harm, if the search was for a recipe.
void addTradeOffCurve(const AdviceRequest& request, const RemedySearch& search, Advice& advice);

}  // namespace mantissa
