#pragma once

#include <functional>

#include "engine/project/training_config.h"

namespace mantissa {

/// The rate after so many updates.
using Schedule = std::function<double(double)>;

/// Keras's schedules. Each kind makes one from its settings, and may throw InputError.
using ScheduleClass = ClassSpec<Schedule (*)(const Settings&)>;
const std::vector<ScheduleClass>& scheduleClasses();

/// The optimizer's rate or schedule, after any warm-up and times any rate change.
class LearningRate {
public:
    explicit LearningRate(double rate);
    /// Throws InputError.
    LearningRate(const TrainingConfig& training, int64_t stepsPerEpoch);

    /// `iteration` counts the updates so far.
    double at(int64_t iteration) const;

private:
    Schedule schedule_;
    int64_t warmup_ = 0;
    std::map<int64_t, double> factors_;  // By the first iteration that each holds for.
};

}  // namespace mantissa
