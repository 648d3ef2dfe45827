#include "engine/training/trainer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/model/catalogue.h"

namespace mantissa {

std::vector<Format> computeFormats(const Graph& graph, const Policies& policies) {
    std::set<Format> formats;
    for (const Layer& layer : graph.layers) {
        if (layer.className != kInputClass) formats.insert(policies.of(layer.name).compute);
    }
    return {formats.begin(), formats.end()};
}

LossScaler makeScaler(const Graph& graph, const Variant& variant) {
    const auto isNarrow = [](Format format) { return format.exponentBits < kFloat32.exponentBits; };
    return {variant.lossScale, std::ranges::any_of(computeFormats(graph, variant.policies), isNarrow)};
}

Trainer::Trainer(Task task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena)
    : runner_(std::move(task), variant.policies, weights, arena),
      rate_(std::move(rate)),
      scaler_(makeScaler(runner_.task().graph, variant)) {}

StepResult Trainer::step(const Batch& batch, int64_t step) {
    const Controls controls{.lossScale = scaler_.scale(),
                            .learningRate = rate_.at(iterations_),
                            .iteration = static_cast<double>(iterations_),
                            .step = static_cast<double>(step)};
    const Runner::Result passes = runner_.run(Mode::Train, batch, controls);
    const std::vector<Objective>& objectives = runner_.task().objectives;
    double loss = 0;
    for (size_t i = 0; i < objectives.size(); ++i) loss += objectives[i].weight * passes.score(i).loss;

    const bool finite = std::ranges::all_of(passes.plan().guards, [&](const Guard& guard) {
        // A scale below 1 makes a gradient grow when it is unscaled.
        const double unscaled = passes.figure(guard.peak) / (guard.scaled ? controls.lossScale : 1);
        return std::isfinite(roundTo(unscaled, accumulatorFor(passes.plan().program.format(guard.tensor))));
    });
    StepResult result{loss, controls.lossScale, controls.learningRate, scaler_.update(finite)};
    if (finite) {
        passes.commit();
        ++iterations_;
    } else {
        result.cause = findCause(runner_, batch, controls);
    }
    return result;
}

std::vector<math::RowScore> Trainer::evaluate(const Batch& batch) {
    const Runner::Result result = runner_.run(Mode::Evaluate, batch);
    std::vector<math::RowScore> scores(runner_.task().objectives.size());
    for (size_t i = 0; i < scores.size(); ++i) scores[i] = result.score(i);
    return scores;
}

}  // namespace mantissa
