#include "engine/ops/math/loss.h"

#include <cmath>

namespace mantissa {

// The compiler checks that withLoss() has a case for every kind, so the first number with no case ends the list.
std::vector<LossKind> lossKinds() {
    std::vector<LossKind> kinds;
    for (size_t next = 0; next == kinds.size(); ++next) {
        const auto kind = static_cast<LossKind>(next);
        math::withLoss(kind, [&](const auto&) { kinds.push_back(kind); });
    }
    return kinds;
}

bool LossFunction::needsPositivePredictions() const {
    if (isClassification()) return !fromLogits;
    // Try the formula on one negative prediction, so that a new loss need not declare this.
    const double prediction = -1, target = 0.5;
    double gradient = 0;
    return !std::isfinite(math::scoreRow<double>(*this, {&prediction, &target, &gradient, 1}).loss);
}

}  // namespace mantissa
