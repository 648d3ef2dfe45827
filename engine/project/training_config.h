#pragma once

// Training settings as a project states them, in Keras's terms.

#include "engine/model/config_schema.h"
#include "engine/numerics/loss_scaler.h"
#include "engine/numerics/policy.h"
#include "engine/plan/task.h"
#include "engine/project/losses.h"
#include "engine/project/optimizers.h"

namespace mantissa {

/// One precision configuration of a model: its policies and its loss scaling.
struct Variant {
    std::string name;
    Policies policies{};
    LossScaleSettings lossScale{};

    bool operator==(const Variant&) const = default;
};

struct OutputLoss {
    std::string output;
    ClassConfig loss;
    double weight = 1;

    bool operator==(const OutputLoss&) const = default;
};

/// A step schedule's milestone: after `afterEpochs` epochs of updates, the learning rate is the optimizer's times
/// `factor`.
struct RateChange {
    double afterEpochs;
    double factor;

    bool operator==(const RateChange&) const = default;
};

inline constexpr double kDefaultTolerance = 0.02;

struct TrainingConfig {
    ClassConfig optimizer{"Adam"};
    std::vector<RateChange> rateChanges{};
    /// The number of updates over which the rate climbs to its initial value, before any schedule begins.
    int64_t warmupSteps = 0;
    std::vector<OutputLoss> losses{};
    int64_t batchSize = 32;
    /// A run ends at the earlier of these two, or after one epoch if neither is set.
    std::optional<int64_t> epochs{};
    std::optional<int64_t> steps{};
    int64_t seed = 0;
    bool shuffle = true;
    int64_t replicas = 1;  // The replicas in each worker.
    /// The settings of Keras's EarlyStopping.
    std::optional<Config> earlyStopping{};
    /// The number of steps between probes. With 0, it is chosen from their measured cost.
    int64_t probeEvery = 0;
    Strategy strategy = Strategy::Mirrored;
    Transport transport = Transport::Float32;
    /// The harm that still counts as safe, as a fraction of float32's loss.
    double tolerance = kDefaultTolerance;
    /// The fraction of the steps for which a nudged twin trains too. If it is empty, the experiment chooses.
    std::optional<double> nudgedTwin{};

    int64_t totalSteps(int64_t stepsPerEpoch) const;

    bool operator==(const TrainingConfig&) const = default;
};

/// Resolves the losses and the optimizer into what the planner needs. Throws InputError.
Task makeTask(const Graph& graph, const TrainingConfig& training);

}  // namespace mantissa
