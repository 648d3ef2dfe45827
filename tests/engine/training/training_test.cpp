// Skips, clipping, accumulation, regularizers, schedules and replicas, each on every back end.

#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

TrainingConfig scheduled(const char* className, const Config& config) {
    return {.optimizer = {"SGD", {{"learning_rate", ClassConfig{className, config}.asValue()}}}};
}

Task regularized(const char* key, const Config& factors) {
    Task task = linearTask(kSgd, 3);
    task.graph.layers[1].config[key] = ClassConfig{"L1L2", factors}.asValue();
    return task;
}

}  // namespace

class TrainingTest : public OnEveryBackend {
    Q_OBJECT

private Q_SLOTS:
    void aDeadUnitsMomentumEndsAtZero() {
        Trainer trainer = trainerOf(linearTask({}), {}, 0.001, startingAt({1}));
        for (int step = 1; step <= 1200; ++step) trainer.step(withGradient({step == 1 ? 1.0 : 0.0}), step);
        QVERIFY(weightOf(trainer, "out/kernel/momentum").at(0) == 0);
    }

    void aSkipLeavesTheOptimizersSlotsAlone() {
        const auto after = [&](const std::vector<double>& gradients) {
            Trainer trainer = trainerOf(linearTask({}), {kMixedFloat16}, 0.1, startingAt({1}), {.initial = 4});
            for (int step = 1; const double gradient : gradients) trainer.step(withGradient({gradient}), step++);
            return weightOf(trainer, "out/kernel");
        };
        QCOMPARE(after({1, 60000, 3}), after({1, 3}));
    }

    void theCauseOfASkipIsItsFirstOverflow() {
        Trainer trainer = trainerOf(linearTask({}), {kMixedFloat16}, 0.1, startingAt({1}), {});
        QCOMPARE(trainer.step(withGradient({2.5}), 1).cause.value_or(Cause{}).message,
                 "a gradient in out reached 81,920 at scale 32,768; float16 ends at 65,504");
        QCOMPARE(trainer.step(withGradient({NAN}), 2).cause.value_or(Cause{}).message,
                 "the data for x holds NaN or infinity");
    }

    void aGradientThatOverflowsWhenUnscaledIsSkipped() {
        Task task = linearTask({});
        task.objectives[0].weight = 1e10;
        Trainer trainer = trainerOf(task, {}, 0.1, startingAt({1}), {.mode = LossScaleMode::Fixed, .initial = 0x1p-20});
        QCOMPARE(trainer.step(withGradient({1e30}), 1).outcome, StepOutcome::Skipped);
    }

    void aPolicyChangedInMidRunKeepsTheState() {
        Trainer trainer =
            trainerOf(linearTask({.kind = OptimizerKind::Sgd, .momentum = 0.5}), {kMixedBfloat16}, 1, startingAt({0}));
        trainer.step(withGradient({1}), 1);
        trainer.setPolicies({{kFloat64, kFloat64}});
        trainer.step(withGradient({1}), 2);
        QCOMPARE(weightOf(trainer, "out/kernel"), arrayOf({1, 1}, {-2.5}));
    }

    void aChangeOfPolicyTurnsAutomaticScalingOnAndOff() {
        Trainer trainer = trainerOf(linearTask(kSgd), {kMixedBfloat16}, 1, startingAt({0}), {.initial = 8});
        std::vector<double> scales;
        for (const Policy& policy : {kMixedBfloat16, kMixedFloat16, Policy{}}) {
            trainer.setPolicies({policy});
            scales.push_back(trainer.step(withGradient({1}), 1).lossScale);
        }
        QCOMPARE(scales, (std::vector<double>{1, 8, 1}));
        QCOMPARE(kernelOf(trainer), std::vector{-3.0});
    }

    void clippingByValueLimitsEachUnscaledElement() {
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .clipping = Clipping::Value, .clipLimit = 2}, 3);
        Trainer trainer = trainerOf(task, {kMixedFloat16}, 1, startingAt({0, 0, 0}), {.initial = 64});
        trainer.step(withGradient({1, 3, -4}), 1);
        QCOMPARE(kernelOf(trainer), (std::vector<double>{-1, -2, 2}));
    }

    void aNormIsClippedThoughItsSquareOverflowsOrIsZero() {
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .clipping = Clipping::Norm, .clipLimit = 1});
        QCOMPARE(weightAfter(1, 0x1p100, trainerOf(task, {kMixedBfloat16}, 1, startingAt({0}))), -1.0);
        QCOMPARE(weightAfter(1, 0, trainerOf(task, {kMixedBfloat16}, 1, startingAt({0}))), 0.0);
    }

    void onlyOneKindOfClippingMayBeSet() {
        VERIFY_CONTAINS(refusalOf([] { optimizerRule({"SGD", {{"clipnorm", 1}, {"clipvalue", 1}}}); }), "only one of");
    }

    void aSkipDropsOnlyItsOwnBatchFromAnAccumulation() {
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .batchesPerUpdate = 2});
        Trainer trainer = trainerOf(task, {kMixedFloat16}, 1, startingAt({0}), {.initial = 4});
        std::vector<double> weights;
        for (int step = 1; const double gradient : {1, 60000, 3, 10, 20}) {
            trainer.step(withGradient({gradient}), step++);
            weights.push_back(kernelOf(trainer)[0]);
        }
        QCOMPARE(weights, (std::vector<double>{0, 0, -2, -2, -17}));
        QCOMPARE(trainer.iterations(), 2);
    }

    void accumulatedGradientsAreFloat32AndTheirMeanIsClipped() {
        Task task = linearTask({.kind = OptimizerKind::Sgd, .batchesPerUpdate = 1000});
        QCOMPARE(weightAfter(1000, 1, trainerOf(task, {{kBfloat16, kBfloat16}}, 1, startingAt({0}))), -1.0);
        task.optimizer = {
            .kind = OptimizerKind::Sgd, .clipping = Clipping::Norm, .clipLimit = 3, .batchesPerUpdate = 2};
        QCOMPARE(weightAfter(2, 2, trainerOf(task, {}, 1, startingAt({0}))), -2.0);
    }

    void regularizersAddToTheLossAndAreScaledWithIt() {
        const Task task = regularized("kernel_regularizer", {{"l1", 0.5}, {"l2", 0.25}});
        Trainer trainer = trainerOf(task, {kMixedFloat16}, 1, startingAt({2, 0, -4}), {.initial = 128});
        QCOMPARE(trainer.evaluate(withGradient({0, 0, 0})).penalty, 8.0);
        QCOMPARE(trainer.step(withGradient({0, 1, 0}), 1).loss, 1008.0);
        QCOMPARE(kernelOf(trainer), (std::vector{0.5, -1.0, -1.5}));
    }

    void anActivityRegularizerIsAMeanOverTheBatch() {
        Task task = linearTask(kSgd);
        task.graph.layers[1].config["activity_regularizer"] = ClassConfig{"L2", {{"l2", 1}}}.asValue();
        Trainer trainer = trainerOf(task, {}, 1, startingAt({1}));
        QCOMPARE(trainer.step(withGradientsByRow({1, 3}), 1).loss, 1002.0 + 5);
        QCOMPARE(kernelOf(trainer), std::vector{1.0 - 2 - 10});
    }

    void anyLayersOutputCanBePenalised() {
        const Task task{
            chain({1}, {{"out", "ReLU", {{"activity_regularizer", ClassConfig{"L1", {{"l1", 1}}}.asValue()}}}}),
            {{"out", {}}}};
        QCOMPARE(trainerOf(task, {}, 1, {}).evaluate(withGradientsByRow({-2, 3})).penalty, 1.5);
    }

    void aFrozenLayerIsNotPenalised() {
        Task task = regularized("kernel_regularizer", {{"l2", 1}});
        task.graph.layers[1].trainable = false;
        QCOMPARE(trainerOf(task, {}, 1, startingAt({1, 1, 1})).evaluate(withGradient({0, 0, 0})).penalty, 0.0);
    }

    void aWarmUpComesBeforeAnySchedule() {
        TrainingConfig training =
            scheduled("PiecewiseConstantDecay", {{"boundaries", Value::List{1}}, {"values", Value::List{8, 1}}});
        training.warmupSteps = 4;
        std::vector<double> rates(8);
        for (int i = 0; i < std::ssize(rates); ++i) rates[i] = LearningRate(training, 1).at(i);
        QCOMPARE(rates, (std::vector<double>{2, 4, 6, 8, 8, 8, 1, 1}));
    }

    void aRateChangeCountsEpochsUnderAccumulationToo() {
        const TrainingConfig training{.optimizer = {"SGD", {{"learning_rate", 1}, {"gradient_accumulation_steps", 4}}},
                                      .rateChanges = {{2, 0.5}}};
        QCOMPARE(LearningRate(training, 100).at(49), 1.0);
        QCOMPARE(LearningRate(training, 100).at(50), 0.5);
    }

    void aWrongScheduleSaysWhy() {
        const auto refusal = [](const char* className, const Config& config) {
            return refusalOf([&] { LearningRate(scheduled(className, config), 1).at(0); });
        };
        VERIFY_CONTAINS(refusal("MySchedule", {}), "unsupported schedule 'MySchedule'");
        VERIFY_CONTAINS(refusal("CosineDecay", {{"initial_learning_rate", 1}, {"decay_steps", 0}}), "decay_steps is 0");
        VERIFY_CONTAINS(refusal("PiecewiseConstantDecay", {{"boundaries", 5}, {"values", 1}}), "needs 2");
    }

    void replicasMatchOneModelWhateverTheirShards() {
        const Graph graph =
            chain({4}, {{"hidden", "Dense", {{"units", 6}, {"activation", "tanh"}, {"bias_regularizer", "l2"}}},
                        {"drop", "Dropout", {{"rate", 0.3}}},
                        {"out", "Dense", {{"units", 1}}}});
        const OptimizerRule rule{.kind = OptimizerKind::Sgd,
                                 .momentum = 0.5,
                                 .clipping = Clipping::GlobalNorm,
                                 .clipLimit = 0.5,
                                 .batchesPerUpdate = 2};
        Trainer alone = trainerOf({graph, {{"out", {}}}, rule}, {}, 0.1, {}),
                three = trainerOf({graph, {{"out", {}}}, rule, 0, 3}, {}, 0.1, {});
        for (int step = 1; const int64_t rows : {9, 7, 2, 1}) {
            const Batch batch{rows, {{"x", randomArray({rows, 4}, step)}}, {{"out", randomArray({rows, 1}, 9)}}};
            const double loss = alone.step(batch, step).loss;
            VERIFY_NEAR(three.step(batch, step++).loss, loss, 1e-6);
        }
        QCOMPARE(three.runner(2).weights(), three.runner(0).weights());
        for (size_t i = 0; i < 6; ++i) VERIFY_NEAR(kernelOf(three)[i], kernelOf(alone)[i], 1e-6);
    }

    void replicasAverageTheirMovingStatistics() {
        Trainer trainer = trainerOf(
            {chain({1}, {{"out", "BatchNormalization", {{"momentum", 0}}}}), {{"out", {}}}, kSgd, 0, 2}, {}, 0, {});
        trainer.step(withGradientsByRow({1, 3, 10, 14}), 1);
        for (const size_t replica : {0, 1})
            QCOMPARE(trainer.runner(replica).state().read("out/moving_mean").at(0), 7.0);
    }
};

REGISTER_TEST_CLASS(TrainingTest)
#include "training_test.moc"
