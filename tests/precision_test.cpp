// Cases in which other frameworks have gone wrong, each on every back end.

#include "tests/support/models.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// One weight w. Its loss is |w x - y| with y far below, so its gradient is x.
Task oneWeight(const OptimizerRule& rule) {
    return {chain({1}, {{"out", "Dense", {{"units", 1}, {"use_bias", false}}}}),
            {{"out", {LossKind::MeanAbsoluteError}}},
            rule};
}

Batch withGradient(double gradient) {
    return {1, {{"x", arrayOf({1, 1}, {gradient})}}, {{"out", arrayOf({1, 1}, {-1000})}}};
}

Weights startingAt(double weight) {
    return {{"out/kernel", arrayOf({1, 1}, {weight})}};
}

}  // namespace

class PrecisionTest : public QObject {
    Q_OBJECT

    std::unique_ptr<Backend> backend_;
    std::unique_ptr<Arena> arena_;

    Trainer trainerOf(const Task& task, Policy policy, double rate, const Weights& weights,
                      const LossScaleSettings& scaling = {.mode = LossScaleMode::Off}) {
        return {task, {"", {policy}, scaling}, LearningRate(rate), weights, *arena_};
    }

    double weightAfter(int steps, double gradient, Trainer trainer) {
        for (int step = 1; step <= steps; ++step) trainer.step(withGradient(gradient), step);
        return weightOf(trainer, "out/kernel").at(0);
    }

    std::vector<double> outputOf(const Layer& layer, Policy policy, const Array& x, Mode mode = Mode::Infer) {
        Runner runner({chain(withoutBatch(x.shape), {layer})}, {policy}, {}, *arena_);
        const Runner::Result result = runner.run(mode, {x.rows(), {{"x", x}}});
        return valuesOf(result.read(result.plan().outputs[0].tensor));
    }

    double lossOf(const LossFunction& loss, Policy policy, const Array& prediction, const Array& target) {
        const Task task{chain(withoutBatch(prediction.shape), {{"out", "Identity"}}), {{"out", loss}}};
        return trainerOf(task, policy, 0, {}).evaluate({1, {{"x", prediction}}, {{"out", target}}})[0].loss;
    }

private Q_SLOTS:
    void initTestCase_data() {
        QTest::addColumn<QString>("backend");
        for (const char* name : {"reference", "cpu", "packed"}) QTest::newRow(name) << name;
    }

    void init() {
        QFETCH_GLOBAL(const QString, backend);
        arena_.reset();
        backend_ =
            backend == "reference" ? makeReferenceBackend() : makeCpuBackend({.packBfloat16 = backend == "packed"});
        arena_ = std::make_unique<Arena>(*backend_);
    }

    void masterWeightsKeepAnUpdateThatNarrowOnesLose() {
        const Task task = oneWeight({.kind = OptimizerKind::Sgd});
        QCOMPARE(weightAfter(1, 1, trainerOf(task, kMixedFloat16, 0x1p-14, startingAt(1))), 1 - 0x1p-14);
        QCOMPARE(weightAfter(1, 1, trainerOf(task, {kFloat16, kFloat16}, 0x1p-14, startingAt(1))), 1.0);
    }

    void adamEpsilon() {
        const Task task = oneWeight({.epsilon = 1e-8});
        QCOMPARE(weightAfter(1, 0, trainerOf(task, kMixedFloat16, 0.001, startingAt(1))), 1.0);
        VERIFY_NEAR(weightAfter(1, 0.001, trainerOf(task, kMixedFloat16, 0.001, startingAt(1))), 0.999, 1e-6);
    }

    void smallUpdateLost() {
        const Task task = oneWeight({.kind = OptimizerKind::AdamW, .weightDecay = 0.01});
        VERIFY_NEAR(weightAfter(1000, 0, trainerOf(task, kMixedBfloat16, 0.01, startingAt(1))), 0.90483, 1e-5);
    }

    void optimizerScalars() {
        VERIFY_NEAR(weightAfter(500, 0.1, trainerOf(oneWeight({}), kMixedBfloat16, 0.001, startingAt(1))), 0.5, 1e-4);
    }

    void aDeadUnitsMomentumEndsAtZero() {
        Trainer trainer = trainerOf(oneWeight({}), {}, 0.001, startingAt(1));
        for (int step = 1; step <= 1200; ++step) trainer.step(withGradient(step == 1 ? 1 : 0), step);
        QVERIFY(weightOf(trainer, "out/kernel/momentum").at(0) == 0);
    }

    void unscaleExactlyOnce() {
        const LossScaleSettings doubling{.initial = 4, .growthInterval = 1};
        Trainer trainer = trainerOf(oneWeight({.kind = OptimizerKind::Sgd}), kMixedFloat16, 1, startingAt(0), doubling);
        for (int step = 1; step <= 3; ++step) QCOMPARE(trainer.step(withGradient(1), step).loss, 1001.0 - step);
        QCOMPARE(weightOf(trainer, "out/kernel").at(0), -3.0);
        QCOMPARE(trainer.scaler().scale(), 32.0);
    }

    void scheduleOnSkip() {
        const Recipe halving{.optimizer = {"SGD", {{"learning_rate", 0.1}}}, .rateChanges = {{1, 0.5}, {2, 0.25}}};
        Trainer trainer(oneWeight({.kind = OptimizerKind::Sgd}), {"", {kMixedFloat16}, {.initial = 2}},
                        LearningRate(halving, 1), startingAt(0), *arena_);
        for (int step = 1; const double gradient : {1.0, kInfinity, 1.0}) trainer.step(withGradient(gradient), step++);
        QCOMPARE(trainer.iterations(), 2);
        VERIFY_NEAR(weightOf(trainer, "out/kernel").at(0), -0.15, 1e-7);
    }

    void aSkipLeavesTheOptimizersSlotsAlone() {
        const auto after = [&](const std::vector<double>& gradients) {
            Trainer trainer = trainerOf(oneWeight({}), kMixedFloat16, 0.1, startingAt(1), {.initial = 4});
            for (int step = 1; const double gradient : gradients) trainer.step(withGradient(gradient), step++);
            return weightOf(trainer, "out/kernel");
        };
        QCOMPARE(after({1, 60000, 3}), after({1, 3}));
    }

    void batchnormOnSkip() {
        const Graph graph = chain({1}, {{"dense", "Dense", {{"units", 1}}}, {"norm", "BatchNormalization"}});
        Trainer trainer =
            trainerOf({graph, {{"norm", {}}}}, kMixedFloat16, 0.1, {{"dense/kernel", arrayOf({1, 1}, {300})}}, {});
        const std::vector<NamedArray> before = trainer.runner().weights();
        const StepResult result =
            trainer.step({2, {{"x", arrayOf({2, 1}, {300, 1})}}, {{"norm", arrayOf({2, 1}, {0, 0})}}}, 1);
        QCOMPARE(result.outcome, StepOutcome::Skipped);
        QCOMPARE(trainer.runner().weights(), before);
        const Cause cause = result.cause.value_or(Cause{});
        QCOMPARE(cause.pass, "forward");
        QCOMPARE(cause.message, "a value in dense reached 90,000; float16 ends at 65,504");
    }

    void theCauseOfASkipIsItsFirstOverflow() {
        Trainer trainer = trainerOf(oneWeight({}), kMixedFloat16, 0.1, startingAt(1), {});
        QCOMPARE(trainer.step(withGradient(2.5), 1).cause.value_or(Cause{}).message,
                 "a gradient in out reached 81,920 at scale 32,768; float16 ends at 65,504");
        QCOMPARE(trainer.step(withGradient(NAN), 2).cause.value_or(Cause{}).message,
                 "the data for x holds NaN or infinity");
    }

    void aGradientThatOverflowsWhenUnscaledIsSkipped() {
        Task task = oneWeight({});
        task.objectives[0].weight = 1e10;
        Trainer trainer = trainerOf(task, {}, 0.1, startingAt(1), {.mode = LossScaleMode::Fixed, .initial = 0x1p-20});
        QCOMPARE(trainer.step(withGradient(1e30), 1).outcome, StepOutcome::Skipped);
    }

    void aPolicyChangedInMidRunKeepsTheState() {
        Trainer trainer =
            trainerOf(oneWeight({.kind = OptimizerKind::Sgd, .momentum = 0.5}), kMixedBfloat16, 1, startingAt(0));
        trainer.step(withGradient(1), 1);
        trainer.runner().setPolicies({{kFloat64, kFloat64}});
        trainer.step(withGradient(1), 2);
        QCOMPARE(weightOf(trainer, "out/kernel"), arrayOf({1, 1}, {-2.5}));
    }

    void labelsStayExact() {
        std::vector<double> logits(1000);
        logits.back() = 10;
        VERIFY_NEAR(lossOf({LossKind::SparseCategoricalCrossentropy, true}, kMixedBfloat16, arrayOf({1, 1000}, logits),
                           arrayOf({1}, {999})),
                    0.04436, 1e-5);
    }

    void targetsStayWide() {
        QCOMPARE(lossOf({}, kMixedFloat16, arrayOf({1, 1}, {60000}), arrayOf({1, 1}, {100000})), 1.6e9);
        QCOMPARE(lossOf({}, kMixedBfloat16, arrayOf({1, 1}, {1000}), arrayOf({1, 1}, {1001})), 1.0);
    }

    void saturatedProbability() {
        const Graph graph = chain({1}, {{"out", "Dense", {{"units", 1}, {"activation", "sigmoid"}}}});
        for (const Policy policy : {kMixedFloat16, kMixedBfloat16}) {
            Trainer trainer =
                trainerOf({graph, {{"out", {LossKind::BinaryCrossentropy}}}, {.kind = OptimizerKind::Sgd}}, policy, 1,
                          startingAt(12));
            VERIFY_NEAR(trainer.step({1, {{"x", arrayOf({1, 1}, {1})}}, {{"out", arrayOf({1, 1}, {0})}}}, 1).loss, 12,
                        1e-4);
            QCOMPARE(weightOf(trainer, "out/kernel").at(0), 11.0);
        }
    }

    void metricsWide() {
        std::vector<double> targets(4000, 1);
        std::fill_n(targets.begin(), 1000, 0);
        const Task task{chain({1}, {{"out", "Identity"}}), {{"out", {LossKind::BinaryCrossentropy, true}}}};
        const Batch batch{4000, {{"x", randomArray({4000, 1}, 1, 1, 2)}}, {{"out", arrayOf({4000, 1}, targets)}}};
        QCOMPARE(trainerOf(task, kMixedBfloat16, 0, {}).evaluate(batch)[0].accuracy, 0.75);
    }

    void wideAccumulators() {
        const Array ones = randomArray({1, 256, 256, 1}, 1, 1, 1);
        QCOMPARE(outputOf({"out", "GlobalAveragePooling2D"}, kMixedFloat16, ones), std::vector{1.0});
        QCOMPARE(outputOf({"out", "AveragePooling2D", {{"pool_size", 256}}}, kMixedFloat16, ones), std::vector{1.0});
    }

    void normStatistics() {
        const Layer norm{"out", "BatchNormalization", {{"epsilon", 1e-12}}};
        QCOMPARE(outputOf(norm, kMixedFloat16, arrayOf({2, 2}, {-300, 0, 300, 0}), Mode::InferAsInTraining),
                 (std::vector<double>{-1, 0, 1, 0}));
    }

    void activationIntermediates() {
        for (const char* name : {"gelu", "silu", "mish", "softplus"}) {
            QCOMPARE(
                outputOf({"out", "Activation", {{"activation", name}}}, kMixedFloat16, arrayOf({1, 2}, {300, -300})),
                (std::vector<double>{300, 0}));
        }
    }

    void dropoutRandomBits() {
        const Array ones = randomArray({100, 10'000}, 1, 1, 1);
        const auto dropped = [&](double rate) {
            return std::ranges::count(
                outputOf({"out", "Dropout", {{"rate", rate}}}, kMixedBfloat16, ones, Mode::InferAsInTraining), 0);
        };
        VERIFY_NEAR(static_cast<double>(dropped(0.01)), 10'000, 400);
        QCOMPARE(dropped(0), 0);
    }
};

QTEST_GUILESS_MAIN(PrecisionTest)
#include "precision_test.moc"
