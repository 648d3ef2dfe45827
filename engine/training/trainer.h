#pragma once

#include "engine/training/cause.h"
#include "engine/training/recipe.h"
#include "engine/training/runner.h"

namespace mantissa {

struct StepResult {
    double loss;  // Unscaled, before the update.
    double lossScale;
    double learningRate;
    StepOutcome outcome;
    std::optional<Cause> cause{};  // Unless the update was applied.
};

/// Trains one variant of a model.
class Trainer {
public:
    Trainer(Task task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena);

    /// Either commits the whole step or changes nothing but the loss scale. `step` keys the random draws.
    StepResult step(const Batch& batch, int64_t step);
    /// By objective, as means over the batch.
    std::vector<math::RowScore> evaluate(const Batch& batch);

    Runner& runner() { return runner_; }
    const LossScaler& scaler() const { return scaler_; }
    int64_t iterations() const { return iterations_; }

private:
    Runner runner_;
    LearningRate rate_;
    LossScaler scaler_;
    int64_t iterations_ = 0;
};

/// The formats that the model's layers compute in.
std::vector<Format> computeFormats(const Graph& graph, const Policies& policies);

/// The scaler that a variant starts with. Throws InputError.
LossScaler makeScaler(const Graph& graph, const Variant& variant);

}  // namespace mantissa
