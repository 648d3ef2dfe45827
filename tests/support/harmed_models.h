#pragma once

#include "tests/support/experiments.h"

// Small problems that a policy harms in Keras without any skip, each in one known layer, and one that it does not harm.

namespace mantissa::testing {

/// Returns a regression on `x`, under the framework keras. A quarter of the rows are held out.
ToyProblem regression(Graph graph, const Array& x, const Array& y, const char* policy, int64_t steps);

ToyProblem healthyRegression(const char* policy);
/// "flat" casts ids of up to 999 to bfloat16.
ToyProblem mergedIds();
/// "pressure" must give 1,013 ± 3 in bfloat16.
ToyProblem offsetTargets();
/// The bfloat16 moving mean of "norm" stops at 8 on its way to 10.
ToyProblem stuckMovingMean();
/// A few rows are a million times the others, and set the float8 scale of the input of "down".
ToyProblem outlierRows();
/// The targets are near 300,000, so the values of "out" grow until they overflow float16.
ToyProblem growingActivations();

}  // namespace mantissa::testing
