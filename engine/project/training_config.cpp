#include "engine/project/training_config.h"

#include <algorithm>

namespace mantissa {

int64_t TrainingConfig::totalSteps(int64_t stepsPerEpoch) const {
    if (steps && !epochs) return *steps;
    const int64_t inEpochs = epochs.value_or(1) * stepsPerEpoch;
    return std::min(inEpochs, steps.value_or(inEpochs));
}

Task makeTask(const Graph& graph, const TrainingConfig& training) {
    if (training.losses.empty()) {
        refuse("the model has no loss. Compile it in Keras before saving, or give the project's training a loss.");
    }
    Task task{graph, {}, optimizerRule(training.optimizer), static_cast<uint64_t>(training.seed), training.replicas};
    task.strategy = training.strategy;
    task.transport = training.transport;
    task.exclusions = optimizerExclusions(training.optimizer);
    for (const OutputLoss& term : training.losses) {
        within(fmt::format("the loss on '{}'", term.output), [&] {
            if (std::ranges::count(graph.outputs, term.output, &Output::name) == 0)
                refuse("the model has no such output.");
            const LossFunction loss = lossFunction(term.loss);
            task.objectives.push_back({term.output, loss.isModelsOwn ? ownLossOf(graph) : loss, term.weight});
        });
    }
    return task;
}

}  // namespace mantissa
