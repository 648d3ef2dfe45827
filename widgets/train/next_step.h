#pragma once

#include <QString>

#include "engine/diagnostics/remedies.h"
#include "engine/diagnostics/verdict/verdict.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// What the button on a run's verdict card does.
struct NextStep {
    enum class Kind {
        /// Widens the layer that overflowed in `event`, and trains on from there.
        Fix,
        /// Adds the policies of the run's fix to the project, as a variant.
        KeepFix,
        /// Adds a variant with `remedy` for the layer of `event`, and trains it.
        TryRemedy,
        TrainSeeds,
        Resume,
        Advise,
        EditSettings,
    };

    Kind kind;
    QString title, help;
    EventRecord event{};
    RemedyKind remedy = RemedyKind::AskAdvisor;
    int64_t seeds = 0;

    /// Whether it can be taken while a run is training.
    bool worksDuringTraining() const { return kind != Kind::TryRemedy && kind != Kind::Resume; }
};

std::optional<NextStep> nextStepFor(const RunLog& run, const Verdict& verdict);

/// Whether the overflow behind this event can be fixed: in place if the run is live, and otherwise from a snapshot.
bool canBeFixed(const RunLog& run, const EventRecord& event);

}  // namespace mantissa
