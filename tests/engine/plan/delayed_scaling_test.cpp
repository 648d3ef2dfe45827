// Keras's float8 policy, on results worked out by hand. In linearTask() the kernel's gradient is the quantized input
// times the quantized output gradient, so a step of SGD shows what was quantized to what.

#include <QTest>
#include <limits>

#include "engine/model/scaling_state.h"
#include "tests/support/assertions.h"
#include "tests/support/models.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Policies kerasFloat8(const char* name = "float8_from_float32") {
    return {.global = Policy::parse(name), .framework = Framework::Keras};
}

Task withShortHistory(Task task) {
    task.graph.findLayer("out")->config[kAmaxHistoryLength] = 3;
    return task;
}

std::vector<double> scalingOf(Trainer& trainer, const std::string& name) {
    return valuesOf(trainer.runner().state().read("out/" + name));
}

using Numbers = std::vector<double>;

constexpr double kFloat8Rate = 0x1p-12;  // Small, so that the output stays above the target.

}  // namespace

class DelayedScalingTest : public OnEveryBackend {
    Q_OBJECT

    Trainer float8Trainer(const Task& task, const LossScaleSettings& scaling = kUnscaled) {
        return trainerOf(withShortHistory(task), kerasFloat8(), kFloat8Rate, startingAt({0}), scaling);
    }

private Q_SLOTS:
    void clipsUntilTheHistoryHasReachedTheScale() {
        Trainer trainer = float8Trainer(linearTask(kSgd));
        trainer.step(withGradient({896}), 1);
        QCOMPARE(kernelOf(trainer), Numbers{-448 * kFloat8Rate});
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{896, 0, 0}));
        QCOMPARE(scalingOf(trainer, "inputs_scale"), Numbers{1});

        trainer.step(withGradient({500}), 2);
        QCOMPARE(kernelOf(trainer), Numbers{-896 * kFloat8Rate});
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{500, 0, 896}));
        QCOMPARE(scalingOf(trainer, "kernel_amax_history"), (Numbers{448 * kFloat8Rate, 0, 0}));
        QCOMPARE(scalingOf(trainer, "outputs_grad_amax_history"), (Numbers{1, 0, 1}));
        QCOMPARE(scalingOf(trainer, "inputs_scale"), Numbers{2});
        VERIFY_NEAR(scalingOf(trainer, "outputs_grad_scale")[0] * 57344, 1, 1e-6);

        trainer.step(withGradient({880}), 3);  // 440 rounds to 448.
        VERIFY_NEAR(kernelOf(trainer)[0] / kFloat8Rate, -1792, 1e-3);
    }

    void inferenceUsesTheSavedScales() {
        const Graph graph = chain({1}, {{"out", "Dense", {{"units", 1}}}});
        Weights weights{{"out/kernel", arrayOf({1, 1}, {1})}, {"out/bias", arrayOf({1}, {1 + 0x1p-10})}};
        const Array x = arrayOf({2, 1}, {1000, 17});
        // The bias is rounded to bfloat16, and 17 is a tie between 16 and 18.
        QCOMPARE(valuesOf(outputOf(graph, kerasFloat8(), x, weights)), (Numbers{449, 17}));
        weights["out/inputs_scale"] = arrayOf({}, {4});
        QCOMPARE(valuesOf(outputOf(graph, kerasFloat8(), x, weights)), (Numbers{1025, 17}));
    }

    void otherLayersComputeInTheSourcePolicy() {
        const Graph graph = chain({3, 1}, {{"out", "Conv1D", {{"filters", 1}, {"kernel_size", 2}}}});
        const Array x = randomArray({2, 3, 1}, 1);
        QCOMPARE(valuesOf(outputOf(graph, kerasFloat8("float8_from_mixed_bfloat16"), x)),
                 valuesOf(outputOf(graph, kerasFloat8("mixed_bfloat16"), x)));
    }

    void anInfinityThatClippingHidesSkipsADynamicallyScaledStep() {
        Trainer trainer = float8Trainer(linearTask(kSgd), {.mode = LossScaleMode::Dynamic});
        QVERIFY(trainer.step(withGradient({std::numeric_limits<double>::infinity()}), 1).cause.has_value());
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{0, 0, 0}));
        QCOMPARE(kernelOf(trainer), Numbers{0});
    }

    void accumulatedBatchesEnterTheHistoryAsTheirMaximum() {
        OptimizerRule rule = kSgd;
        rule.batchesPerUpdate = 2;
        Trainer trainer = float8Trainer(linearTask(rule));
        trainer.step(withGradient({8}), 1);
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{0, 0, 0}));
        for (int64_t step = 2; step <= 4; ++step) trainer.step(withGradient({2}), step);
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{2, 0, 8}));
    }

    void replicasShareTheirMaximum() {
        Task task = linearTask(kSgd);
        task.replicas = 2;
        Trainer trainer = float8Trainer(task);
        trainer.step(withGradientsByRow({2, 12}), 1);
        QCOMPARE(scalingOf(trainer, "inputs_amax_history"), (Numbers{12, 0, 0}));
    }

    void theStateOutlivesProbesSnapshotsAndOtherPolicies() {
        Trainer trainer = float8Trainer(linearTask(kSgd));
        trainer.step(withGradient({896}), 1);
        trainer.probe(withGradient({5}), 2);
        trainer.runner().run(Mode::Watch, withGradient({5}));
        trainer.setPolicies(kerasFloat8("float32"));
        trainer.step(withGradient({7}), 2);

        Trainer resumed = trainerOf(withShortHistory(linearTask(kSgd)), kerasFloat8("float32"), 1, startingAt({0}));
        resumed.prepare(withGradient({1}));
        resumed.requireFits(trainer.snapshot());
        resumed.restore(trainer.snapshot());
        resumed.setPolicies(kerasFloat8());
        resumed.step(withGradient({3}), 3);
        QCOMPARE(scalingOf(resumed, "inputs_amax_history"), (Numbers{3, 0, 896}));
        QCOMPARE(scalingOf(resumed, "inputs_scale"), Numbers{2});
    }
};

REGISTER_TEST_CLASS(DelayedScalingTest)
#include "delayed_scaling_test.moc"
