#pragma once

#include <QString>
#include <functional>

#include "engine/project/project.h"

namespace mantissa {

/// A change that a view asks for. Views never change the project themselves.
struct ProjectEdit {
    QString description;  // For the Undo menu.
    std::function<void(Project&)> apply;
    /// Consecutive edits with the same non-zero id, such as the keystrokes of one number, merge into one undo step.
    /// Each replaces the one before it.
    int64_t mergeId = 0;
};

/// Returns an unused value for ProjectEdit::mergeId. Call it only on the GUI thread.
inline int64_t newMergeId() {
    static int64_t last = 0;
    return ++last;
}

}  // namespace mantissa
