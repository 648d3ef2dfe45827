#pragma once

// Training settings as a project states them, in Keras's terms.

#include "engine/model/fields.h"
#include "engine/numerics/loss_scaler.h"
#include "engine/plan/plan.h"

namespace mantissa {

/// One way to run a model's arithmetic.
struct Variant {
    std::string name;
    Policies policies{};
    LossScaleSettings lossScale{};

    bool operator==(const Variant&) const = default;
};

struct OutputLoss {
    std::string output;
    Configured loss;
    double weight = 1;

    bool operator==(const OutputLoss&) const = default;
};

/// From the end of so many epochs' worth of updates, the learning rate is the optimizer's times `factor`.
struct RateChange {
    double afterEpochs;
    double factor;

    bool operator==(const RateChange&) const = default;
};

struct Recipe {
    Configured optimizer{"Adam"};
    std::vector<RateChange> rateChanges{};
    std::vector<OutputLoss> losses{};
    int64_t batchSize = 32;
    /// A run ends at the earlier of these two, or after one epoch if neither is set.
    std::optional<int64_t> epochs{};
    std::optional<int64_t> steps{};
    int64_t seed = 0;
    bool shuffle = true;

    int64_t totalSteps(int64_t stepsPerEpoch) const;

    bool operator==(const Recipe&) const = default;
};

class LearningRate {
public:
    explicit LearningRate(double constant) : base_(constant) {}
    /// Throws InputError.
    LearningRate(const Recipe& recipe, int64_t stepsPerEpoch);

    /// `iteration` counts the updates so far.
    double at(int64_t iteration) const;

private:
    double base_;
    std::map<int64_t, double> factors_;  // By the first iteration that each holds for.
};

// Each of these throws InputError.
const Fields& optimizerFields(const std::string& className);
OptimizerRule optimizerRule(const Configured& optimizer);
LossFunction lossFunction(const Configured& loss);
Task makeTask(const Graph& graph, const Recipe& recipe);

}  // namespace mantissa
