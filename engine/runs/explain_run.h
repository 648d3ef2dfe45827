#pragma once

#include "engine/io/json.h"
#include "engine/project/training_config.h"
#include "engine/runs/run_log.h"
#include "engine/runs/run_verdict.h"

namespace mantissa {

/// What `mantissa explain` reports about a run: why steps were skipped, and what else went wrong.
struct Explanation {
    Verdict verdict{};
    /// The event at the step that was asked about. With no such step, it is the first of these that exists: a skip that
    /// is not just the loss scale finding its ceiling, the gravest finding that is not about portability, or any skip.
    std::optional<EventRecord> cause{};
    /// The verdict's findings, and then the others that caused no skip.
    std::vector<EventRecord> findings{};
    /// Sentences that say how many steps were skipped and why, and how much the probes saw.
    std::string summary{};
};

/// Returns the run's variant with the policies of its last fix, or nothing if it has had no fix. A dynamic loss scale
/// starts no higher than it stood just after that fix.
std::optional<Variant> fixedVariant(const RunLog& run, LossScaleSettings lossScale = {});

/// Explains the run, or one step of it. Throws InputError for a step at which nothing went wrong.
Explanation explain(const RunLog& run, std::optional<int64_t> step = {}, std::optional<double> tolerance = {});

/// Returns (label, text) pairs for the event's layer, pass, tensor, value and limit, as far as they are known.
std::vector<std::pair<std::string, std::string>> eventDetails(const EventRecord& event);
/// Returns the event as `explain --json` and the exported table of events give it.
JsonFields eventFields(const EventRecord& event);

}  // namespace mantissa
