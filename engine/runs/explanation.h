#pragma once

#include "engine/io/json.h"
#include "engine/project/training_config.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// What a run's events say of its health.
struct Explanation {
    /// Of the step that was asked about. Else of the first skip that is a fault, or the first thing that went wrong
    /// without one, or the first skip of all.
    std::optional<EventRecord> cause{};
    /// All that is silent, or would go wrong only elsewhere.
    std::vector<EventRecord> findings{};
    /// How many steps were skipped and why, and how much the probes saw.
    std::string summary{};
};

/// The run's variant with the policies of its last fix, and no higher an initial loss scale than that fix could bear.
/// Empty if it has had none.
std::optional<Variant> fixedVariant(const RunLog& run, LossScaleSettings lossScale = {});

/// Throws InputError for a step at which nothing went wrong.
Explanation explain(const RunLog& run, std::optional<int64_t> step = {});

/// Its layer, pass, tensor, value and limit, as far as they are known, each after its name.
std::vector<std::pair<std::string, std::string>> factsOf(const EventRecord& event);
JsonFields eventFields(const EventRecord& event);

}  // namespace mantissa
