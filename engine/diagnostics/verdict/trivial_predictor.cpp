#include "engine/diagnostics/verdict/trivial_predictor.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/model/lowering.h"

namespace mantissa {
namespace {

/// A prediction for each position along the output's last axis.
using ConstantPrediction = std::vector<double>;

/// An output with one number for each row is scored as a column.
Shape rowShapeOf(const TargetBatch& batch) {
    return batch.rowShape.empty() ? Shape{1} : batch.rowShape;
}

/// Calls use(channel, value) for each target that counts. A class index stands for a 1 in its own channel.
template <class Use>
void forEachTarget(const LossFunction& loss, std::span<const TargetBatch> batches, int64_t channels, const Use& use) {
    for (const TargetBatch& batch : batches) {
        for (int64_t i = 0, size = batch.targets.size(); i < size; ++i) {
            const double value = batch.targets.at(i);
            const bool isMasked = !batch.mask.shape.empty() && batch.mask.at(i * batch.mask.size() / size) == 0;
            if (isMasked || !std::isfinite(value)) continue;
            if (!loss.isSparse()) {
                use(i % channels, value);
            } else if (value >= 0 && value < static_cast<double>(channels) && loss.ignoreClass != std::llround(value)) {
                use(std::llround(value), 1.0);
            }
        }
    }
}

/// Returns the mean and the median, and for a loss whose best constant is neither, the ends of its range too.
std::vector<ConstantPrediction> candidatesFor(const LossFunction& loss, std::span<const TargetBatch> batches,
                                              int64_t channels) {
    std::vector<std::vector<double>> values(channels);
    double labels = 0;
    forEachTarget(loss, batches, channels, [&](int64_t channel, double value) {
        values[channel].push_back(value);
        ++labels;
    });
    ConstantPrediction mean(channels), median(channels);
    for (int64_t i = 0; i < channels; ++i) {
        std::vector<double>& own = values[i];
        for (const double value : own) mean[i] += value / (loss.isSparse() ? labels : static_cast<double>(own.size()));
        const auto middle = own.begin() + std::ssize(own) / 2;
        std::ranges::nth_element(own, middle);
        median[i] = own.empty() ? 0 : *middle;
    }
    // With fewer labels than classes, their frequencies would know these very rows, so each class is given one more.
    if (const auto classes = static_cast<double>(channels); loss.isSparse() && labels < classes) {
        for (double& value : mean) value = (value * labels + 1) / (labels + classes);
    }
    if (!loss.isClassification()) return {mean, median};
    if (loss.takesMargins() || loss.measuresOverlap()) {
        ConstantPrediction sign = median;
        for (double& value : sign) value = value > 0 ? 1 : -1;
        return {mean, median, ConstantPrediction(channels, 0), ConstantPrediction(channels, 1),
                loss.takesMargins() ? sign : mean};
    }
    constexpr double kSmallestProbability = 1e-7;
    ConstantPrediction uniform(channels, loss.isBinary() ? 0.5 : 1 / static_cast<double>(channels));
    for (ConstantPrediction* each : {&mean, &uniform}) {
        for (double& value : *each) {
            value = std::clamp(value, kSmallestProbability, 1 - kSmallestProbability);
            if (loss.fromLogits) value = std::log(loss.isBinary() ? value / (1 - value) : value);
        }
    }
    return {mean, uniform};
}

/// Scores constant predictions with a model whose output is its input.
class ConstantScorer {
public:
    ConstantScorer(const Objective& objective, Framework framework, Arena& arena)
        : objective_(objective), framework_(framework), arena_(arena) {
        objective_.loss.format = kFloat32;
        objective_.loss.isModelsOwn = false;
    }

    math::RowScore score(const ConstantPrediction& constant, std::span<const TargetBatch> batches) {
        math::RowScore total;
        double rows = 0;
        for (const TargetBatch& each : batches) {
            total += scoreOne(constant, each).times(static_cast<double>(each.targets.rows()));
            rows += static_cast<double>(each.targets.rows());
        }
        return total.over(rows);
    }

private:
    static constexpr const char* kInput = "constant";

    math::RowScore scoreOne(const ConstantPrediction& constant, const TargetBatch& given) {
        Batch batch{given.targets.rows(), {}, {{objective_.output, given.targets}}};
        const Shape shape = withBatch(batch.rows, rowShapeOf(given));
        std::vector<float> predictions(elementCount(shape));
        for (size_t i = 0; i < predictions.size(); ++i)
            predictions[i] = static_cast<float>(constant[i % constant.size()]);
        batch.inputs[kInput] = {shape, std::move(predictions)};
        const double unmasked = setWeights(batch, given);
        math::RowScore score = runnerFor(rowShapeOf(given)).run(Mode::Evaluate, batch).score(0);
        if (objective_.loss.reduction == Reduction::Mean && unmasked > 0) score.loss /= unmasked;
        if (!given.mask.shape.empty()) score.accuracy = 1;  // Weights do not reach it, so it is left unbeatable.
        return score;
    }

    /// Makes the mask a part of the sample weights, and returns the fraction that it leaves.
    double setWeights(Batch& batch, const TargetBatch& given) const {
        const Array &mask = given.mask, &weights = given.sampleWeights;
        if (!weights.shape.empty()) batch.sampleWeights[objective_.output] = weights;
        if (mask.shape.empty() || objective_.loss.measuresOverlap()) return 1;
        std::vector<float> products(mask.size());
        double unmasked = 0;
        for (int64_t i = 0; i < mask.size(); ++i) {
            if (mask.at(i) == 0) continue;
            ++unmasked;
            products[i] = weights.shape.empty() ? 1 : static_cast<float>(weights.at(i * weights.size() / mask.size()));
        }
        batch.sampleWeights[objective_.output] = {mask.shape, std::move(products)};
        return unmasked / static_cast<double>(mask.size());
    }

    Runner& runnerFor(const Shape& rowShape) {
        if (const auto known = runners_.find(rowShape); known != runners_.end()) return known->second;
        Task task{.graph = {"trivial"}, .objectives = {objective_}};
        const Source input = task.graph.add({kInput, "InputLayer", {{"batch_shape", batchShapeOf(rowShape)}}});
        task.graph.outputs = {{objective_.output, task.graph.add({"prediction", "Identity"}, {input})}};
        return runners_.try_emplace(rowShape, task, Policies{.global = {}, .framework = framework_}, Weights{}, arena_)
            .first->second;
    }

    Objective objective_;
    Framework framework_;
    Arena& arena_;
    std::map<Shape, Runner> runners_;
};

}  // namespace

math::RowScore scoreTrivialPredictor(const Objective& objective, std::span<const TargetBatch> batches,
                                     Framework framework, Arena& arena) {
    ConstantScorer scorer(objective, framework, arena);
    math::RowScore best{.loss = INFINITY};
    for (const ConstantPrediction& constant :
         candidatesFor(objective.loss, batches, rowShapeOf(batches.front()).back())) {
        const math::RowScore score = scorer.score(constant, batches);
        best.loss = std::fmin(best.loss, score.loss);
        best.accuracy = std::fmax(best.accuracy, score.accuracy);
    }
    return best;
}

math::RowScore scoreMeanPrediction(const Objective& objective, std::span<const TargetBatch> batches,
                                   const Array& predictions, Framework framework, Arena& arena) {
    ConstantPrediction mean(rowShapeOf(batches.front()).back());
    const double share = static_cast<double>(mean.size()) / static_cast<double>(predictions.size());
    for (int64_t i = 0; i < predictions.size(); ++i) mean[i % mean.size()] += share * predictions.at(i);
    return ConstantScorer(objective, framework, arena).score(mean, batches);
}

}  // namespace mantissa
