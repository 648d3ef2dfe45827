#pragma once

#include "engine/numerics/loss_scaler.h"
#include "engine/training/records.h"

namespace mantissa {

/// What is known of a run when it starts.
struct RunInfo {
    int64_t id = 0;
    int64_t experiment = 0;  // The id of the first run that it was trained beside, or its own.
    std::string started{};   // ISO 8601, in UTC.
    std::string title{};
    std::string variant{};
    std::string policy{};
    std::string backend{};
    std::string arithmetic{};  // Such as "bfloat16: emulated".
    LossScaleMode scaling = LossScaleMode::Off;
    bool hasTwin = false;
    int64_t plannedSteps = 0;
    int64_t stepsPerEpoch = 1;
    int64_t batchSize = 1;
};

/// A run so far. One that is read for a list has only its last validation, and no steps or events.
struct RunLog {
    RunInfo info;
    EndRecord tally{};
    std::vector<StepRecord> steps{};
    std::vector<ValidationRecord> validations{};
    std::vector<EventRecord> events{};

    void append(const Record& record);
};

/// Accuracy if the validation has any, else its loss.
const Metric& headlineMetric(const ValidationRecord& validation);

}  // namespace mantissa
