#include "engine/diagnostics/probes/recipe_statistics.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

double noiseToSignalOf(const RecipeStatistics& layer) {
    double total = 0;
    for (const std::optional<OperandStatistics>& operand : layer.operands)
        total += operand ? std::pow(10.0, -operand->signalToNoise / 10) : 0;
    return total;
}

}  // namespace

void OperandStatistics::keepWorst(const OperandStatistics& other) {
    *this = {std::max(flushed, other.flushed), std::max(saturated, other.saturated),
             std::max(outlierRatio, other.outlierRatio), std::min(signalToNoise, other.signalToNoise)};
}

OperandStatistics RecipeStatistics::worst() const {
    OperandStatistics all;
    for (const std::optional<OperandStatistics>& operand : operands)
        all.keepWorst(operand.value_or(OperandStatistics{}));
    return all;
}

OperandRole RecipeStatistics::noisiest() const {
    return std::ranges::min(
        kOperandRoles, {}, [&](OperandRole role) { return (*this)[role].value_or(OperandStatistics{}).signalToNoise; });
}

void HarmShares::addLayer(const RecipeStatistics& layer) {
    lossVariance_ += layer.lossNoise * layer.lossNoise;
    noise_ += noiseToSignalOf(layer);
}

// Near a minimum, the rise of the loss is proportional to the variance that noise adds to it. That leaves out the
// backward products, so the operands' plain noise counts for a part too.
double HarmShares::of(const RecipeStatistics& layer) const {
    constexpr double kPartOfNoise = 0.1;
    const double ofNoise = noise_ > 0 ? noiseToSignalOf(layer) / noise_ : 0;
    if (lossVariance_ == 0) return ofNoise;
    return (1 - kPartOfNoise) * layer.lossNoise * layer.lossNoise / lossVariance_ + kPartOfNoise * ofNoise;
}

}  // namespace mantissa
