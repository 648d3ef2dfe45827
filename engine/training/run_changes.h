#pragma once

#include "engine/training/events.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Applies what `request` holds for one variant, after that many steps. Returns the event that records it, unless it
/// changed nothing. Throws InputError for policies that the model cannot run under, once any new learning rate is set.
std::optional<EventRecord> applyChange(const RunChange& request, size_t variant, Trainer& trainer, int64_t stepsTaken);

/// Returns `current`, with whatever differs between `before` and `after` set as in `after`, like a three-way merge. A
/// change that was planned for later thus keeps what has been changed meanwhile, such as a layer that a fix has
/// widened.
Policies applyPolicyDiff(Policies current, const Policies& before, const Policies& after);

/// Changes that are planned for a run, by the step after which each is made.
using PlannedChanges = std::map<int64_t, RunChange>;

/// Returns the policies that a variant is planned to have after `step`, if it begins with `start`.
Policies policiesPlannedAfter(int64_t step, const PlannedChanges& changes, size_t variant, const Policies& start);

/// Plans these policies for after that step. Later changes keep what this one changes, unless they change it again.
void planPolicies(int64_t step, const Policies& policies, PlannedChanges& changes, size_t variant,
                  const Policies& start);

}  // namespace mantissa
