#pragma once

// The dialogs for a stored run. Each function returns nothing if the user cancels.

#include <QWidget>

#include "engine/runs/run_log.h"

namespace mantissa {

/// Returns a copy of `run` with the name and the note that the user entered.
std::optional<RunInfo> askForNameAndNote(QWidget* window, const RunInfo& run);

/// The global policy of a forked run, and the step at which it ends.
struct ForkSettings {
    Policy policy;
    int64_t lastStep;
};

std::optional<ForkSettings> askHowToFork(QWidget* window, const RunLog& run);

}  // namespace mantissa
