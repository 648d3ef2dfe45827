#include "engine/diagnostics/verdict/answers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mantissa {
namespace {

bool isBinaryAnswer(AnswerKind kind) {
    return kind == AnswerKind::BinaryLogits || kind == AnswerKind::BinaryProbabilities;
}

/// Turns one answer's numbers into the probabilities of its classes.
void toDistribution(AnswerKind kind, std::vector<double>& values) {
    if (isBinaryAnswer(kind)) values.push_back(kind == AnswerKind::BinaryLogits ? 0 : 1 - values.front());
    const double largest = std::ranges::max(values);
    constexpr double kSmallestProbability = 1e-7;  // As a cross-entropy clips it.
    const bool areLogits = kind == AnswerKind::Logits || kind == AnswerKind::BinaryLogits;
    const double lowestLogit = largest + std::log(kSmallestProbability);
    for (double& value : values)
        value = std::max(!areLogits            ? value
                         : value > lowestLogit ? std::exp(value - largest)
                                               : 0,
                         kSmallestProbability);
    const double total = std::accumulate(values.begin(), values.end(), 0.0);
    for (double& value : values) value /= total;
}

/// A few columns are taken for separate quantities, each with a spread of its own.
double errorOfWorstColumn(const Array& own, const Array& baseline, int64_t width) {
    constexpr int64_t kMaxColumns = 8;
    const int64_t columns = width <= kMaxColumns ? width : 1, rows = baseline.size() / columns;
    double worst = 0;
    for (int64_t column = 0; column < columns; ++column) {
        const auto columnOf = [&](const Array& all) {
            std::vector<double> values(rows);
            for (int64_t row = 0; row < rows; ++row) values[row] = all.at(row * columns + column);
            return Array{{rows}, std::move(values)};
        };
        const Array baselineColumn = columnOf(baseline);
        ErrorMeter meter;
        meter.add(columnOf(own), baselineColumn);
        meter.addSpread(baselineColumn, width / columns);
        if (meter.spread() > 0) worst = std::max(worst, meter.errorOverSpread());
    }
    return worst;
}

bool areAllFinite(const std::vector<double>& values) {
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace

AnswerKind answerKindOf(const LossFunction& loss) {
    const bool areLogits = loss.fromLogits || loss.takesMargins();
    if (loss.isBinary()) return areLogits ? AnswerKind::BinaryLogits : AnswerKind::BinaryProbabilities;
    if (!loss.isCategorical() || (!loss.axes.empty() && loss.axes.front() != -1)) return AnswerKind::Values;
    return areLogits ? AnswerKind::Logits : AnswerKind::Probabilities;
}

std::vector<AnswerKind> answerKindsOf(const std::vector<Objective>& objectives) {
    std::vector<AnswerKind> kinds(objectives.size());
    std::ranges::transform(objectives, kinds.begin(), answerKindOf, &Objective::loss);
    return kinds;
}

Answers Answers::of(Runner& runner, Mode mode, const Batch& batch, int64_t maxValues) {
    runner.resetInference();
    const Runner::Result result = runner.run(mode, batch);
    const Plan& plan = result.plan();
    Answers answers;
    for (size_t i = 0; i < plan.predictions.size(); ++i) {
        const int64_t rowSize = std::max<int64_t>(1, plan.program.type(plan.predictions[i]).size() / batch.rows);
        const int64_t rows = std::max<int64_t>(1, maxValues / rowSize);
        answers.predictions.push_back(result.readRows(plan.predictions[i], rows));
        answers.masks.push_back(plan.predictionMasks[i] == kNoTensor ? Array{}
                                                                     : result.readRows(plan.predictionMasks[i], rows));
    }
    return answers;
}

AnswerMeter::AnswerMeter(const std::vector<AnswerKind>& kinds) {
    for (const AnswerKind kind : kinds) outputs_.push_back({kind});
}

void AnswerMeter::add(const Answers& own, const Answers& baseline) {
    for (size_t i = 0; i < outputs_.size(); ++i)
        addOutput(outputs_[i], own.predictions.at(i), baseline.predictions.at(i), baseline.masks.at(i));
}

void AnswerMeter::addOutput(Sums& sums, const Array& own, const Array& baseline, const Array& mask) {
    const int64_t size = baseline.size();
    const int64_t width = isBinaryAnswer(sums.kind) || baseline.shape.size() < 2 ? 1 : baseline.shape.back();
    std::vector<double> ours, theirs, allOurs, allTheirs;
    for (int64_t first = 0; first < size; first += width) {
        if (!mask.shape.empty() && mask.at(first / (size / mask.size())) == 0) continue;
        ours.resize(width);
        theirs.resize(width);
        for (int64_t i = 0; i < width; ++i)
            std::tie(ours[i], theirs[i]) = std::pair(own.at(first + i), baseline.at(first + i));
        if (!areAllFinite(theirs)) {
            baselineFailed_ = true;
            continue;
        }
        ++sums.answers;
        if (!areAllFinite(ours)) {
            ++sums.notFinite;
        } else if (sums.kind == AnswerKind::Values) {
            allOurs.insert(allOurs.end(), ours.begin(), ours.end());
            allTheirs.insert(allTheirs.end(), theirs.begin(), theirs.end());
        } else {
            toDistribution(sums.kind, ours);
            toDistribution(sums.kind, theirs);
            sums.addDistributions(ours, theirs);
        }
    }
    const Array kept{{std::ssize(allTheirs)}, std::move(allTheirs)};
    const Array keptOwn{kept.shape, std::move(allOurs)};
    sums.values.add(keptOwn, kept);
    sums.values.addSpread(kept, width);
    if (kept.size() > 0) sums.batchErrors.push_back(errorOfWorstColumn(keptOwn, kept, width));
}

void AnswerMeter::Sums::addDistributions(const std::vector<double>& own, const std::vector<double>& baseline) {
    constexpr double kNearTie = 1.1;  // The ratio of two probabilities.
    const auto ours = std::ranges::max_element(own) - own.begin(),
               theirs = std::ranges::max_element(baseline) - baseline.begin();
    agreed += ours == theirs ? 1 : 0;
    clearChanges += baseline[theirs] > kNearTie * baseline[ours] ? 1 : 0;
    // Most of a vocabulary is clipped on both sides, so the same ratio comes many times in a row.
    double ratio = 1, logRatio = 0, divergence = 0, distance = 0;
    for (size_t i = 0; i < own.size(); ++i) {
        if (const double next = baseline[i] / own[i]; next != ratio) logRatio = std::log(ratio = next);
        divergence += baseline[i] * logRatio;
        distance += std::abs(baseline[i] - own[i]);
    }
    kl += divergence;
    moved += distance / 2;
}

AnswerDivergence AnswerMeter::result() const {
    AnswerDivergence worst;
    for (const Sums& sums : outputs_) {
        if (sums.answers == 0) continue;
        const auto answers = static_cast<int64_t>(sums.answers);
        worst.answers = worst.answers == 0 ? answers : std::min(worst.answers, answers);
        worst.notFinite += static_cast<int64_t>(sums.notFinite);
        if (sums.kind == AnswerKind::Values) {
            // One outlier inflates the spread of all the rows together, but not that of the median batch.
            std::vector<double> errors = sums.batchErrors;
            std::ranges::sort(errors);
            const double error = sums.notFinite > 0
                                     ? INFINITY
                                     : std::max(sums.values.errorOverSpread(), errors[(errors.size() - 1) / 2]);
            worst.relativeError = std::max(worst.relativeError.value_or(0), error);
            continue;
        }
        worst.agreement = std::min(worst.agreement.value_or(1), sums.agreed / sums.answers);
        worst.kl = std::max(worst.kl.value_or(0), sums.notFinite > 0 ? INFINITY : sums.kl / sums.answers);
        worst.clearChanges = std::max(worst.clearChanges, (sums.clearChanges + sums.notFinite) / sums.answers);
        worst.probabilityMoved = std::max(worst.probabilityMoved, (sums.moved + sums.notFinite) / sums.answers);
    }
    return worst;
}

}  // namespace mantissa
