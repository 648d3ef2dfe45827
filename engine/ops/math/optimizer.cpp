#include "engine/ops/math/optimizer.h"

#include <stdexcept>

namespace mantissa {

// The compiler checks that withOptimizer() has a case for every kind, so the first number with no case ends the list.
std::vector<OptimizerKind> optimizerKinds() {
    std::vector<OptimizerKind> kinds;
    for (size_t next = 0; next == kinds.size(); ++next) {
        const OptimizerRule rule{.kind = static_cast<OptimizerKind>(next)};
        math::withOptimizer<double>(rule, 0, 0, [&](const auto&) { kinds.push_back(rule.kind); });
    }
    return kinds;
}

OptimizerRule::SlotNames OptimizerRule::slotNames() const {
    SlotNames names{};
    math::withOptimizer<double>(*this, 0, 0, [&](const auto& optimizer) {
        names = optimizer.slotNames(*this);
        for (size_t slot = optimizer.kSlots; slot < kMaxSlots; ++slot) {
            if (names[slot] != nullptr) throw std::logic_error("an optimizer names more slots than its kSlots");
        }
    });
    return names;
}

}  // namespace mantissa
