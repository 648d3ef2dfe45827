#pragma once

#include <functional>

#include "engine/project/training_config.h"

namespace mantissa {

/// Maps the number of steps so far to the learning rate.
using Schedule = std::function<double(double)>;

/// One of Keras's schedule classes. Its `kind` builds a Schedule from its settings, and may throw InputError.
using ScheduleClass = ClassSpec<Schedule (*)(const Settings&)>;
const std::vector<ScheduleClass>& scheduleClasses();

/// The optimizer's constant rate or schedule. It follows any linear warm-up, and is multiplied by any rate change.
class LearningRate {
public:
    explicit LearningRate(double rate);
    /// Throws InputError.
    LearningRate(const TrainingConfig& training, int64_t stepsPerEpoch);

    /// `iteration` counts the updates so far. If a schedule takes several steps for each, an update has its last one.
    double at(int64_t iteration, int64_t scheduleStepsPerUpdate = 1) const;

private:
    Schedule schedule_;
    int64_t warmup_ = 0;
    std::map<int64_t, double> factors_;  // Each factor, by the first iteration that it applies to.
};

}  // namespace mantissa
