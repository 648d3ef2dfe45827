#include "engine/ops/math/optimizer.h"

#include <stdexcept>
#include <type_traits>

namespace mantissa {

// The compiler checks that withOptimizerClass() has a case for every kind, so the first number with no case ends the
// list.
std::vector<OptimizerKind> optimizerKinds() {
    std::vector<OptimizerKind> kinds;
    for (size_t next = 0; next == kinds.size(); ++next) {
        const auto kind = static_cast<OptimizerKind>(next);
        math::withOptimizerClass<double>(kind, false, [&](auto) { kinds.push_back(kind); });
    }
    return kinds;
}

OptimizerRule::SlotNames OptimizerRule::slotNames() const {
    SlotNames names{};
    math::withOptimizerClass<double>(kind, followsTorch, [&]<class Class>(std::type_identity<Class>) {
        names = Class::slotNames(*this);
        for (size_t slot = Class::kSlots; slot < kMaxSlots; ++slot) {
            if (names[slot] != nullptr) throw std::logic_error("an optimizer names more slots than its kSlots");
        }
    });
    return names;
}

bool OptimizerRule::isComposed() const {
    bool composed = false;
    math::withOptimizerClass<double>(kind, followsTorch, [&]<class Class>(std::type_identity<Class>) {
        composed = std::is_same_v<Class, math::Composed<double>>;
    });
    return composed;
}

bool survivesZeroGradient(const OptimizerRule& rule, const UpdateArithmetic& arithmetic) {
    float change = 0;
    math::withOptimizer<float>({rule, arithmetic, 1, 0}, [&](const auto& optimizer) {
        std::array<float, OptimizerRule::kMaxSlots> slots{};
        change = optimizer.update(arithmetic.round, 0, slots[0], slots[1], slots[2]);
    });
    return std::isfinite(change);
}

}  // namespace mantissa
