#pragma once

#include "engine/diagnostics/verdict/trivial_predictor.h"
#include "engine/training/records.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Returns the loss with its regularizers, and then the accuracy of a classifier or the errors of a regression.
std::vector<Metric> makeMetrics(const std::vector<Objective>& objectives, const Evaluation& means);

/// What a validation finds apart from its metrics.
struct ValidationDetails {
    /// The predictions for the first examples. There are none if each would be too long to read.
    PredictionsRecord predictions{};
    /// Why the loss was not finite, in the first batch where it was not.
    std::optional<Cause> cause{};
    /// Each batch's loss without the regularizers, the accuracy of its first classifier, and each objective's own loss.
    struct BatchScore {
        double rows, loss, accuracy;
        std::vector<double> losses;
    };
    std::vector<BatchScore> batches{};
    /// If the caller sets this, `targets` receives those of the first batches, by objective.
    bool keepsTargets = false;
    std::vector<std::vector<TargetBatch>> targets{};
};

/// Returns the metrics over all validation rows. They are empty if there are no rows, or the run is stopped meanwhile.
std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control,
                             ValidationDetails* details = nullptr);

}  // namespace mantissa
