#pragma once

#include <QMenu>
#include <functional>

#include "engine/numerics/policy.h"

namespace mantissa {

struct PolicyMenuOptions {
    Policy current;
    bool own;         // Whether `current` is set here, and not inherited from the whole model.
    bool mayInherit;  // Whether the menu offers "As the whole model".
    /// Receives the chosen policy, or nothing for "As the whole model".
    std::function<void(std::optional<Policy>)> choose;
};

/// Pops up a menu of the common policies, whose last item opens the PolicyDialog.
void showPolicyMenu(QWidget* parent, const QPoint& where, const PolicyMenuOptions& options);

}  // namespace mantissa
