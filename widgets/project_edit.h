#pragma once

#include <QString>
#include <functional>

#include "engine/project/project.h"

namespace mantissa {

/// A change that a view asks for. Views never change the project themselves.
struct ProjectEdit {
    QString description;  // For the Undo menu.
    std::function<void(Project&)> apply;
    /// Edits in a row with one burst, such as the keystrokes of a number, each take the place of the one before.
    int64_t burst = 0;
};

inline int64_t newBurst() {
    static int64_t last = 0;
    return ++last;
}

}  // namespace mantissa
