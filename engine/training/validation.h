#pragma once

#include "engine/training/records.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// The loss with its regularizers, then accuracy for a classifier and errors for a regression.
std::vector<Metric> metricsOf(const std::vector<Objective>& objectives, const Evaluation& means);

/// What a validation finds beside its metrics.
struct Validated {
    /// To the first examples, unless each is too long to read.
    AnswersRecord answers{};
    /// Of the first batch whose loss is not finite.
    std::optional<Cause> cause{};
};

/// The metrics over all validation rows. Empty if there are none, or the run is stopped on the way.
std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control,
                             Validated* details = nullptr);

}  // namespace mantissa
