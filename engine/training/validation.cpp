#include "engine/training/validation.h"
#include <algorithm>
#include <numeric>

namespace mantissa {
namespace {

constexpr size_t kMaxExamples = 10'000, kMaxPredictedValues = size_t{1} << 17U;
constexpr int64_t kMaxPredictionWidth = 256;

/// Appends the predicted class at each position for a classifier, or else the values themselves.
void appendPredictions(const Array& values, const LossFunction& loss, bool areTargets,
                       std::vector<float>& predictions) {
    const int64_t width = loss.isCategorical() && !(areTargets && loss.isSparse()) ? values.shape.back() : 1;
    const double threshold = areTargets ? 0.5 : loss.threshold();
    for (int64_t first = 0, size = values.size(); first < size; first += width) {
        int64_t best = 0;
        for (int64_t i = 1; i < width; ++i) best = values.at(first + i) > values.at(first + best) ? i : best;
        const double value = values.at(first + best);
        predictions.push_back(static_cast<float>(std::isnan(value) ? value
                                                 : width > 1       ? static_cast<double>(best)
                                                 : loss.isBinary() ? (value > threshold ? 1 : 0)
                                                                   : value));
    }
}

/// Whether this batch's predictions may be added: they are no wider than the limit, match the earlier ones, and fit.
bool hasRoomFor(const PredictionsRecord& predictions, const Objective& objective, const Batch& batch) {
    const Array& targets = batch.targets.at(objective.output);
    const size_t rank = targets.shape.size() + (objective.loss.isSparse() ? 1 : 0);
    if (objective.loss.isCategorical() && !objective.loss.axes.empty() && objective.loss.axes.front() != -1 && rank > 2)
        return false;  // The classes may not be along the last axis.
    const bool oneHot = objective.loss.isCategorical() && !objective.loss.isSparse();
    const int64_t width = targets.size() / batch.rows / (oneHot ? targets.shape.back() : 1);
    const bool hasSameWidth = predictions.own.size() == predictions.examples.size() * width;
    return width <= kMaxPredictionWidth && hasSameWidth && predictions.examples.size() < kMaxExamples &&
           predictions.own.size() < kMaxPredictedValues;
}

void addBatch(ValidationDetails& details, const std::vector<Objective>& objectives, const Batch& batch,
              const Evaluation& means) {
    constexpr int64_t kMaxPredictedForTargets = int64_t{1} << 18;
    ValidationDetails::BatchScore score{static_cast<double>(batch.rows), 0, 0, std::vector<double>(objectives.size())};
    int64_t rowSize = 0;
    for (size_t i = objectives.size(); i-- > 0;) {
        score.losses[i] = means.scores[i].loss;
        score.loss += objectives[i].weight * score.losses[i];
        if (objectives[i].loss.isClassification()) score.accuracy = means.scores[i].accuracy;
        rowSize += elementCount(means.rowShapes[i]);
    }
    const bool hasRoom = std::ssize(details.batches) * batch.rows * rowSize < kMaxPredictedForTargets;
    const bool isNext = details.targets.empty() || details.targets.front().size() == details.batches.size();
    details.batches.push_back(score);
    if (!details.keepsTargets || !hasRoom || !isNext || batch.targets.size() < objectives.size()) return;
    std::vector<int64_t> rows(
        std::clamp<int64_t>(kMaxPredictedForTargets / std::max<int64_t>(rowSize, 1), 1, batch.rows));
    std::iota(rows.begin(), rows.end(), 0);
    const auto firstRows = [&](const Array& all) { return all.shape.empty() ? all : selectRows(all, rows); };
    details.targets.resize(objectives.size());
    for (size_t i = 0; i < objectives.size(); ++i) {
        const auto weights = batch.sampleWeights.find(objectives[i].output);
        details.targets[i].push_back({firstRows(batch.targets.at(objectives[i].output)),
                                      weights == batch.sampleWeights.end() ? Array{} : firstRows(weights->second),
                                      firstRows(means.masks[i]), means.rowShapes[i]});
    }
}

}  // namespace

std::vector<Metric> makeMetrics(const std::vector<Objective>& objectives, const Evaluation& means) {
    using enum MetricKind;
    std::vector<Metric> metrics{{Loss, means.penalty}};
    for (size_t i = 0; i < objectives.size(); ++i) {
        const math::RowScore& mean = means.scores[i];
        metrics.front().value += objectives[i].weight * mean.loss;
        const auto add = [&](MetricKind kind, double value) {
            metrics.push_back(
                {.kind = kind, .value = value, .output = objectives.size() == 1 ? "" : objectives[i].output});
        };
        if (objectives.size() > 1) add(Loss, mean.loss);
        if (objectives[i].loss.isClassification()) {
            add(Accuracy, mean.accuracy);
        } else {
            add(MeanAbsoluteError, mean.absoluteError);
            add(MeanSquaredError, mean.squaredError);
        }
    }
    return metrics;
}

std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control,
                             ValidationDetails* details) {
    PredictionsRecord* const predictions = details == nullptr ? nullptr : &details->predictions;
    std::optional<int64_t> firstNotFinite;
    const std::vector<Objective>& objectives = trainer.runner().task().objectives;
    Evaluation total{std::vector<math::RowScore>(objectives.size())};
    std::vector<double> counted(objectives.size()), lossSums(objectives.size());
    bool isWeighted = false;
    double rows = 0;
    trainer.runner().resetInference();
    for (int64_t index = 0; index < source.validationBatches(); ++index) {
        if (control.stopRequested()) return {};
        Batch batch = source.validation(index);
        const Objective& first = objectives.front();
        const bool keepsPredictions =
            predictions != nullptr && !first.loss.isModelsOwn && hasRoomFor(*predictions, first, batch);
        const Evaluation means = trainer.evaluate(batch, keepsPredictions);
        batch.targets.insert(means.ownTargets.begin(), means.ownTargets.end());
        if (keepsPredictions) {
            predictions->areClasses = first.loss.isClassification();
            appendPredictions(means.predictions, first.loss, false, predictions->own);
            appendPredictions(batch.targets.at(first.output), first.loss, true, predictions->targets);
            for (int64_t row = 0; row < batch.rows; ++row)
                predictions->examples.push_back(source.describeRow(batch.sourceRow(row), true));
        }
        if (details != nullptr) addBatch(*details, objectives, batch, means);
        const auto count = static_cast<double>(batch.rows);
        for (size_t i = 0; i < objectives.size(); ++i) {
            if (!firstNotFinite && !std::isfinite(means.scores[i].loss)) firstNotFinite = index;
            lossSums[i] += count * means.scores[i].loss;
            counted[i] += count * means.scores[i].counted;
            total.scores[i] += means.scores[i].times(count * means.scores[i].counted);
        }
        total.penalty += means.penalty * count;
        rows += count;
        isWeighted = !batch.sampleWeights.empty();
    }
    if (rows == 0) return {};
    // This comes last, because replaying a batch would advance a stateful layer.
    if (details != nullptr && firstNotFinite)
        details->cause = findCauseInValidation(trainer.runner(), source.validation(*firstNotFinite));
    const bool byRows = isWeighted || rulesOf(trainer.runner().policies().framework).losses.averagesBatchesByRows;
    for (size_t i = 0; i < objectives.size(); ++i) {
        total.scores[i] = total.scores[i].over(counted[i] > 0 ? counted[i] : 1);
        if (byRows || !objectives[i].loss.canBeFused()) total.scores[i].loss = lossSums[i] / rows;
    }
    total.penalty /= rows;
    return makeMetrics(objectives, total);
}

}  // namespace mantissa
