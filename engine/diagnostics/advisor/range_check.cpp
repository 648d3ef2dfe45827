#include "engine/diagnostics/advisor/range_check.h"

#include <algorithm>

namespace mantissa {

std::vector<LayerRange> RangeCheck::findTightLayers(const Policies& policies, double headroom) {
    // Narrow variables have lost bits that other policies would keep.
    const auto isNarrow = [](const Variable& variable) {
        return variable.type.isReal() && !variable.type.format.holds(kFloat32);
    };
    if (runner_ && std::ranges::none_of(runner_->variables(), isNarrow)) {
        runner_->setPolicies(policies);
    } else {
        runner_.emplace(task_, policies, weights_, arena_);
    }
    const Plan& plan = runner_->planFor(Mode::Probe, first_);
    const auto isActivation = [](const TensorHistogram& counted) {
        return !counted.role.isGradient && counted.role.kind != Role::Kind::Weight &&
               counted.format.exponentBits < kFloat32.exponentBits;
    };
    std::vector<TensorId> wanted = plan.scores;
    for (const auto& entry : plan.composedLosses) wanted.push_back(entry.second);
    for (const TensorHistogram& counted : plan.histograms) {
        if (isActivation(counted)) wanted.push_back(counted.peak);
    }
    const Runner::Result result = runner_->runPart(Mode::Probe, first_, {.step = 1}, wanted);
    double loss = 0;
    for (size_t i = 0; i < plan.scores.size(); ++i) loss += result.score(i).loss;

    std::vector<LayerRange> layers;
    for (const TensorHistogram& counted : plan.histograms) {
        if (!isActivation(counted)) continue;
        const LayerRange range{counted.role.layer, result.readScalar(counted.peak), counted.format};
        if (!std::isfinite(range.largest) || range.headroom() >= headroom) continue;
        const auto known = std::ranges::find(layers, range.layer, &LayerRange::layer);
        if (known == layers.end()) {
            layers.push_back(range);
        } else if (range.largest > known->largest) {
            *known = range;
        }
    }
    if (std::isfinite(loss)) std::erase_if(layers, [](const LayerRange& range) { return range.headroom() < 0; });
    return layers;
}

}  // namespace mantissa
