#pragma once

// Each is empty if the user gives up.

#include <QWidget>

#include "engine/runs/run_log.h"

namespace mantissa {

/// With its new name and note.
std::optional<RunInfo> askForNameAndNote(QWidget* window, const RunInfo& run);

struct ForkWish {
    Policy policy;
    int64_t lastStep;
};

std::optional<ForkWish> askHowToFork(QWidget* window, const RunLog& run);

}  // namespace mantissa
