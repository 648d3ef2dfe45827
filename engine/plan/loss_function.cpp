#include "engine/plan/loss_function.h"

#include <algorithm>
#include <numeric>

#include "engine/support/error.h"

namespace mantissa {
namespace {

/// What a loss takes its predictions for.
enum class PredictionDomain { AnyValue, Positive, ProbabilitiesOrLogits, Margins };

struct LossTraits {
    LossTarget target;
    PredictionDomain domain = PredictionDomain::AnyValue;
    std::optional<FusedLossKind> fused{};
};

/// Returns nothing for a number that is no LossKind.
std::optional<LossTraits> findLossTraits(LossKind kind) {
    using enum LossTarget;
    using enum PredictionDomain;
    switch (kind) {
        case LossKind::SparseCategoricalCrossentropy:
            return {{ClassIndex, ProbabilitiesOrLogits, FusedLossKind::SparseCrossentropy}};
        case LossKind::CategoricalCrossentropy:
            return {{ClassDistribution, ProbabilitiesOrLogits, FusedLossKind::CategoricalCrossentropy}};
        case LossKind::BinaryCrossentropy: return {{Binary, ProbabilitiesOrLogits, FusedLossKind::BinaryCrossentropy}};
        case LossKind::MeanSquaredError: return {{Real, AnyValue, FusedLossKind::SquaredError}};
        case LossKind::MeanAbsoluteError: return {{Real, AnyValue, FusedLossKind::AbsoluteError}};
        case LossKind::Huber: return {{Real, AnyValue, FusedLossKind::Huber}};
        case LossKind::LogCosh:
        case LossKind::MeanAbsolutePercentageError:
        case LossKind::CosineSimilarity: return {{Real, AnyValue}};
        case LossKind::MeanSquaredLogarithmicError:
        case LossKind::Poisson: return {{Real, Positive}};
        case LossKind::SparseCategoricalFocalCrossentropy: return {{ClassIndex, ProbabilitiesOrLogits}};
        case LossKind::CategoricalFocalCrossentropy: return {{ClassDistribution, ProbabilitiesOrLogits}};
        case LossKind::BinaryFocalCrossentropy: return {{Binary, ProbabilitiesOrLogits}};
        case LossKind::KlDivergence: return {{ClassDistribution, Positive}};
        case LossKind::Dice:
        case LossKind::Tversky: return {{Binary, Positive}};
        case LossKind::Hinge:
        case LossKind::SquaredHinge: return {{Binary, Margins}};
        case LossKind::CategoricalHinge: return {{ClassDistribution, Margins}};
    }
    return std::nullopt;
}

LossTraits lossTraits(LossKind kind) {
    return findLossTraits(kind).value_or(LossTraits{LossTarget::Real});
}

}  // namespace

// The compiler checks that findLossTraits() has a case for every kind, so the first number with no case ends the list.
std::vector<LossKind> lossKinds() {
    std::vector<LossKind> kinds;
    while (findLossTraits(static_cast<LossKind>(kinds.size()))) kinds.push_back(static_cast<LossKind>(kinds.size()));
    return kinds;
}

LossTarget LossFunction::target() const {
    return lossTraits(kind).target;
}

bool LossFunction::acceptsLogits() const {
    return lossTraits(kind).domain == PredictionDomain::ProbabilitiesOrLogits;
}

bool LossFunction::needsPositivePredictions() const {
    return acceptsLogits() ? !fromLogits : lossTraits(kind).domain == PredictionDomain::Positive;
}

bool LossFunction::takesMargins() const {
    return lossTraits(kind).domain == PredictionDomain::Margins;
}

bool LossFunction::canBeFused() const {
    return lossTraits(kind).fused && reduction == Reduction::Mean && !isModelsOwn;
}

FusedLoss LossFunction::fused() const {
    using enum FusedLossKind;
    const FusedLossKind withSameMetrics = isSparse()        ? SparseCrossentropy
                                          : isCategorical() ? CategoricalCrossentropy
                                          : isBinary()      ? BinaryCrossentropy
                                                            : SquaredError;
    return {lossTraits(kind).fused.value_or(withSameMetrics), fromLogits || takesMargins(), labelSmoothing, delta};
}

std::vector<size_t> LossFunction::reducedAxes(size_t rank) const {
    std::vector<size_t> reduced;
    if (axes.empty()) {
        reduced.resize(measuresOverlap() ? rank : 1);
        std::iota(reduced.begin(), reduced.end(), rank - reduced.size());
    }
    const auto count = static_cast<int64_t>(rank);
    for (const int64_t axis : axes) {
        if (axis < -count || axis >= count) refuse("the loss's axis is {}, but its output has {} axes.", axis, rank);
        const auto index = static_cast<size_t>(axis < 0 ? axis + count : axis);
        if (index == 0 && !measuresOverlap()) refuse("the loss's axis is {}, which is the batch axis.", axis);
        if (std::ranges::count(reduced, index) > 0) refuse("the loss's axis names axis {} twice.", index);
        reduced.push_back(index);
    }
    std::ranges::sort(reduced);
    return reduced;
}

Shape targetShape(const LossFunction& loss, const Shape& output) {
    return loss.isSparse() ? sampleShape(loss, output) : output;
}

Shape sampleShape(const LossFunction& loss, const Shape& output) {
    Shape shape{output.front()};
    if (output.size() == 1) return shape;
    const std::vector<size_t> reduced = loss.reducedAxes(output.size());
    for (size_t axis = 1; axis < output.size(); ++axis) {
        if (std::ranges::count(reduced, axis) == 0) shape.push_back(output[axis]);
    }
    return shape;
}

}  // namespace mantissa
