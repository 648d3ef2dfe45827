#pragma once

#include "tests/support/models.h"

namespace mantissa::testing {

inline constexpr LossScaleSettings kUnscaled{.mode = LossScaleMode::Off};
inline constexpr OptimizerRule kSgd{.kind = OptimizerKind::Sgd};

/// Returns a linear model with the weights "out/kernel" and the loss |w · x - y|. The batches below have a very
/// negative y, so the gradient of the weights is exactly x.
Task linearTask(const OptimizerRule& rule, int64_t width = 1);
Batch withGradient(const std::vector<double>& gradient);
/// Returns a batch with one row for each gradient, for a task of width 1.
Batch withGradientsByRow(const std::vector<double>& gradients);
Weights startingAt(const std::vector<double>& weights);
std::vector<double> kernelOf(Trainer& trainer, size_t replica = 0);

/// Runs each test of a subclass on the reference, on the CPU with bfloat16 emulated and packed, on the GPU's emulator,
/// and on a GPU if there is one.
class OnEveryBackend : public QObject {
    Q_OBJECT

protected:
    Arena& arena() { return *arena_; }

    Trainer trainerOf(const Task& task, const Policies& policies, double rate, const Weights& weights,
                      const LossScaleSettings& scaling = kUnscaled) {
        return {task, {"", policies, scaling}, LearningRate(rate), weights, *arena_};
    }

    static double weightAfter(int steps, double gradient, Trainer trainer);
    Array outputOf(const Graph& graph, const Policies& policies, const Array& x, const Weights& weights = {},
                   Mode mode = Mode::Infer);
    std::vector<double> outputOf(const Layer& layer, const Policy& policy, const Array& x, Mode mode = Mode::Infer);

private Q_SLOTS:
    void initTestCase_data();
    void init();

private:
    std::unique_ptr<Backend> backend_;
    std::unique_ptr<Arena> arena_;
};

}  // namespace mantissa::testing
