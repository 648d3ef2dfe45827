// Plans that do less, or keep less, give the same bits. One in Mode::Watch neither fuses nor recomputes.

#include "engine/diagnostics/skip_cause.h"
#include "engine/plan/plan_part.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr size_t kActivationBytes = size_t{8} * 128 * 128 * 16 * sizeof(float);

/// Each block is a pointwise convolution and then these layers.
Task stackOf(int blocks, const std::vector<Layer>& after) {
    std::vector<Layer> layers;
    for (int block = 0; block < blocks; ++block) {
        layers.push_back({fmt::format("conv{}", block), "Conv2D", {{"filters", 16}, {"kernel_size", 1}}});
        for (const Layer& layer : after) layers.emplace_back(layer).name += std::to_string(block);
    }
    layers.push_back({"out", "Conv2D", {{"filters", 1}, {"kernel_size", 1}}});
    return {chain({128, 128, 1}, layers), {{"out", {}}}};
}

Batch batchOfImages(int64_t rows) {
    return {rows, {{"x", randomArray({rows, 128, 128, 1}, 1)}}, {{"out", randomArray({rows, 128, 128, 1}, 2)}}};
}

/// Also returns the size of the arena.
std::pair<Weights, size_t> gradientsIn(Mode mode, const Task& task, Backend& backend) {
    Arena arena(backend);
    Runner runner(task, {}, {}, arena);
    const Runner::Result result = runner.run(mode, batchOfImages(8));
    Weights gradients;
    for (const auto& [name, tensor] : result.plan().gradients) {
        // A baseline keeps only samples, which have the whole of a gradient this small.
        const auto sample =
            std::ranges::find(result.plan().samples, result.plan().program.owner(tensor), &TensorSample::source);
        Array& values = gradients[name] = result.read(mode == Mode::Baseline ? sample->sampled : tensor);
        values.shape = {values.size()};
    }
    return {gradients, result.plan().layout.bytes};
}

}  // namespace

class RecomputationTest : public QObject {
    Q_OBJECT

    std::unique_ptr<Backend> cpu_ = makeCpuBackend();

private Q_SLOTS:
    void aStepSavesOneTensorForEachBlock() {
        const Layer silu{"silu", "Activation", {{"activation", "silu"}}};
        for (const Layer& middle :
             {Layer{"norm", "BatchNormalization"}, {"tanh", "Activation", {{"activation", "tanh"}}}}) {
            const Task task = stackOf(16, {middle, silu});
            const auto [gradients, bytes] = gradientsIn(Mode::Train, task, *cpu_);
            QVERIFY(bytes < 21 * kActivationBytes);
            QVERIFY(gradients == gradientsIn(Mode::Watch, task, *cpu_).first);
        }
    }

    void aProbesBaselineNeedsAboutHalfTheMemoryOfAStep() {
        const Task task = stackOf(12, {{"norm", "LayerNormalization"}, {"drop", "Dropout", {{"rate", 0.1}}}});
        const auto [sampled, baselineBytes] = gradientsIn(Mode::Baseline, task, *cpu_);
        const auto [gradients, stepBytes] = gradientsIn(Mode::Train, task, *cpu_);
        QVERIFY(5 * baselineBytes < 3 * stepBytes);
        QVERIFY(sampled == gradients);
    }

    void aShortReplayFindsTheCauseThatAWholeOneDoes() {
        Arena arena(*cpu_);
        Runner runner(stackOf(3, {{"norm", "BatchNormalization"}, {"relu", "ReLU"}}), {kMixedFloat16}, {}, arena);
        runner.setScalesDynamically(true);
        const Batch batch = batchOfImages(1);
        std::set<std::string> layers;
        for (int exponent = 12; exponent <= 32; ++exponent) {
            const StepScalars scalars{.lossScale = std::ldexp(1.0, exponent)};
            const std::vector<size_t> failed = runner.run(Mode::Train, batch, scalars).failedGuards(scalars.lossScale);
            if (failed.empty()) continue;
            const Cause whole = findCause(runner, batch, scalars);
            QCOMPARE(findCause(runner, batch, scalars, failed).message, whole.message);
            layers.insert(whole.message.substr(0, whole.message.find(" reached")));
        }
        QVERIFY(layers.size() > 1);

        const Plan& plan = runner.planFor(Mode::Watch, batch);
        const auto isConv = [](const Operation& operation) { return isOneOf<Conv>(operation); };
        QCOMPARE(std::ranges::count_if(partNeededFor(plan, plan.scores).operations, isConv), 4);
    }
};

REGISTER_TEST_CLASS(RecomputationTest)
#include "recomputation_test.moc"
