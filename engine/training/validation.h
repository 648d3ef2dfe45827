#pragma once

#include "engine/training/records.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// The loss with its regularizers, then accuracy for a classifier and errors for a regression.
std::vector<Metric> metricsOf(const std::vector<Objective>& objectives, const Evaluation& means);

/// The metrics over all validation rows. Empty if there are none, or the run is stopped on the way.
/// `answers` receives those to the first examples, unless each is too long to read.
std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control,
                             AnswersRecord* answers = nullptr);

}  // namespace mantissa
