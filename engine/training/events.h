#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/numerics/policy.h"
#include "engine/ops/arithmetic.h"

namespace mantissa {

/// What is changed in one run between two steps. Whatever stays as it was is empty.
struct Change {
    std::optional<Policies> policies{};
    std::optional<double> learningRate{};
    std::optional<double> lossScale{};
    /// The digest of the new data, when a fork continues on other data.
    std::optional<std::string> data{};
};

enum class EventType {
    /// Information, such as an early stop or a remark on the data.
    Notice,
    /// The step was not applied. Its finding says why.
    Skip,
    /// Something went wrong without a skip, or would in another framework.
    Finding,
    /// The float32 twin met a value that was not finite, and stopped.
    TwinFailure,
    /// The user changed the run after this step.
    Change,
    /// The layer was promoted to float32 after this step, to cure an overflow.
    Fix,
};

inline constexpr Names<EventType, 6> kEventTypes{"type of event",
                                                 {{{EventType::Notice, "notice"},
                                                   {EventType::Skip, "skip"},
                                                   {EventType::Finding, "finding"},
                                                   {EventType::TwinFailure, "twin-failure"},
                                                   {EventType::Change, "change"},
                                                   {EventType::Fix, "fix"}}}};

/// Something that happened in a run. Its message is only for people: code goes by the other fields.
struct EventRecord {
    EventType type = EventType::Notice;
    int64_t step = 0;
    std::string message{};
    std::string layer{};
    std::optional<StepPass> pass{};
    std::optional<Finding> finding{};
    /// For a Change or a Fix: the new settings, from which the run can be repeated.
    std::optional<Change> change{};
    /// For a Change or a Fix: all the formats that the run has used so far. The store keeps this with the run.
    std::optional<Arithmetic> arithmetic{};

    static EventRecord notice(int64_t step, std::string message) {
        return {EventType::Notice, step, std::move(message)};
    }
    static EventRecord about(const Cause& cause, EventType type, int64_t step, std::string message) {
        return {type, step, std::move(message), cause.layer, cause.pass, cause.finding};
    }

    bool isSkip() const { return type == EventType::Skip; }
    bool isFix() const { return type == EventType::Fix; }
    bool changesRun() const { return type == EventType::Change || isFix(); }
    /// Returns what JSON, reports and the store give as its pass: a StepPass's name, "change", or nothing.
    std::string passName() const { return changesRun() ? "change" : pass ? kStepPasses.of(*pass) : ""; }
};

}  // namespace mantissa
