#pragma once

#include <span>
#include <vector>

#include "engine/ops/math/loss.h"
#include "engine/training/runner.h"

namespace mantissa {

/// One objective's part of a batch, without the inputs.
struct TargetBatch {
    Array targets;
    /// The shape of either is empty if there is none.
    Array sampleWeights, mask;
    Shape rowShape;  // Of the predictions.
};

/// Returns the mean loss and accuracy of the best prediction that ignores the inputs, such as the targets' mean or the
/// classes' frequencies. It is scored by the objective's own loss, as the framework computes it.
math::RowScore scoreTrivialPredictor(const Objective& objective, std::span<const TargetBatch> batches,
                                     Framework framework, Arena& arena);
/// Returns the score of always predicting the mean of `predictions`. A model that has learnt nothing has found the best
/// constant for its loss and its sample weights, which the targets alone do not give.
math::RowScore scoreMeanPrediction(const Objective& objective, std::span<const TargetBatch> batches,
                                   const Array& predictions, Framework framework, Arena& arena);

}  // namespace mantissa
