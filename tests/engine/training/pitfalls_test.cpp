// Bugs that the users of other frameworks have met. Each test is named after the pitfall's id, and runs on every back
// end.

#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Task onTwoReplicas(Task task) {
    task.replicas = 2;
    return task;
}

}  // namespace

class PitfallsTest : public OnEveryBackend {
    Q_OBJECT

    double lossOf(const LossFunction& loss, Policy policy, const Array& prediction, const Array& target) {
        const Task task{chain(withoutBatch(prediction.shape), {{"out", "Identity"}}), {{"out", loss}}};
        return trainerOf(task, {policy}, 0, {}).evaluate({1, {{"x", prediction}}, {{"out", target}}}).scores[0].loss;
    }

private Q_SLOTS:
    void adamEpsilon() {
        const Task task = linearTask({.epsilon = 1e-8});
        QCOMPARE(weightAfter(1, 0, trainerOf(task, {kMixedFloat16}, 0.001, startingAt({1}))), 1.0);
        VERIFY_NEAR(weightAfter(1, 0.001, trainerOf(task, {kMixedFloat16}, 0.001, startingAt({1}))), 0.999, 1e-6);
    }

    void smallUpdateLost() {
        const Task task = linearTask({.kind = OptimizerKind::AdamW, .weightDecay = 0.01});
        VERIFY_NEAR(weightAfter(1000, 0, trainerOf(task, {kMixedBfloat16}, 0.01, startingAt({1}))), 0.90483, 1e-5);
    }

    void optimizerScalars() {
        VERIFY_NEAR(weightAfter(500, 0.1, trainerOf(linearTask({}), {kMixedBfloat16}, 0.001, startingAt({1}))), 0.5,
                    1e-4);
    }

    void unscaleExactlyOnce() {
        const LossScaleSettings doubling{.initial = 4, .growthInterval = 1};
        Trainer trainer = trainerOf(linearTask(kSgd), {kMixedFloat16}, 1, startingAt({0}), doubling);
        for (int step = 1; step <= 3; ++step) QCOMPARE(trainer.step(withGradient({1}), step).loss, 1001.0 - step);
        QCOMPARE(weightOf(trainer, "out/kernel").at(0), -3.0);
        QCOMPARE(trainer.scaler().scale(), 32.0);
    }

    void clipAfterUnscale() {
        for (const Clipping clipping : {Clipping::Norm, Clipping::GlobalNorm}) {
            const Task task = linearTask({.kind = OptimizerKind::Sgd, .clipping = clipping, .clipLimit = 1}, 2);
            Trainer trainer = trainerOf(task, {kMixedFloat16}, 1, startingAt({0, 0}), {.initial = 1024});
            QCOMPARE(trainer.step(withGradient({300, 400}), 1).outcome, StepOutcome::Skipped);
            trainer.step(withGradient({3, 4}), 2);
            VERIFY_NEAR(kernelOf(trainer)[0], -0.6, 1e-7);
            VERIFY_NEAR(kernelOf(trainer)[1], -0.8, 1e-7);
        }
    }

    void scaleBounds() {
        Trainer falling = trainerOf(linearTask({}), {kMixedFloat16}, 0.1, startingAt({1}), {});
        std::vector<StepOutcome> outcomes;
        for (int step = 1; step <= 200; ++step)
            outcomes.push_back(falling.step(withGradient({kInfinity}), step).outcome);
        QCOMPARE(std::ranges::find(outcomes, StepOutcome::SkippedAtFloor) - outcomes.begin(), 39);
        QCOMPARE(falling.step(withGradient({0}), 201).lossScale, 0x1p-24);
        QCOMPARE(kernelOf(falling), std::vector{1.0});

        Trainer rising = trainerOf(linearTask({}), {}, 0.1, startingAt({1}), {LossScaleMode::Dynamic, 0x1p15, 1});
        for (int step = 1; step <= 200; ++step) rising.step(withGradient({0}), step);
        QCOMPARE(rising.scaler().scale(), 0x1p64);
    }

    void scaleOverflowsInKeras() {
        Variant variant{"", {}, {LossScaleMode::Dynamic, 0x1p15, 1}};
        variant.policies.framework = Framework::Keras;
        Trainer trainer(linearTask(kSgd), variant, LearningRate(1), startingAt({0}), arena());
        for (int step = 1; step <= 113; ++step)
            QCOMPARE(trainer.step(withGradient({0.25}), step).outcome, StepOutcome::Applied);
        const StepResult stuck = trainer.step(withGradient({0.25}), 114);
        QCOMPARE(stuck.outcome, StepOutcome::SkippedAtInfinity);
        QCOMPARE(stuck.cause.value_or(Cause{}).finding.kind, FindingKind::ScaleOverflow);
        QCOMPARE(kernelOf(trainer), std::vector{-113 * 0.25});
    }

    void scheduleOnSkip() {
        const ClassConfig decay{"ExponentialDecay",
                                {{"initial_learning_rate", 0.1}, {"decay_steps", 1}, {"decay_rate", 0.5}}};
        const TrainingConfig halving{.optimizer = {"SGD", {{"learning_rate", decay.asValue()}}}};
        Trainer trainer(linearTask(kSgd), {"", {kMixedFloat16}, {.initial = 2}}, LearningRate(halving, 1),
                        startingAt({0}), arena());
        for (int step = 1; const double gradient : {1.0, kInfinity, 1.0})
            trainer.step(withGradient({gradient}), step++);
        QCOMPARE(trainer.iterations(), 2);
        VERIFY_NEAR(weightOf(trainer, "out/kernel").at(0), -0.15, 1e-7);
    }

    void scheduleUnderAccumulation() {
        const ClassConfig decay{"ExponentialDecay",
                                {{"initial_learning_rate", 1}, {"decay_steps", 1}, {"decay_rate", 0.5}}};
        const ClassConfig optimizer{"SGD", {{"learning_rate", decay.asValue()}, {"gradient_accumulation_steps", 3}}};
        // Keras 3.16 updates at the rates of its third and sixth batches.
        for (const auto& [framework, moved] : {std::pair{Framework::Keras, 0x1p-2 + 0x1p-5}, {Framework::Ideal, 1.5}}) {
            Variant variant;
            variant.policies.framework = framework;
            Trainer trainer(linearTask(optimizerRule(optimizer)), variant, LearningRate({.optimizer = optimizer}, 1),
                            startingAt({0}), arena());
            for (int step = 1; step <= 6; ++step) trainer.step(withGradient({1}), step);
            VERIFY_NEAR(weightOf(trainer, "out/kernel").at(0), -moved, 1e-6);
        }
    }

    void batchnormOnSkip() {
        const Graph graph = chain({1}, {{"dense", "Dense", {{"units", 1}}}, {"norm", "BatchNormalization"}});
        Trainer trainer =
            trainerOf({graph, {{"norm", {}}}}, {kMixedFloat16}, 0.1, {{"dense/kernel", arrayOf({1, 1}, {300})}}, {});
        const std::vector<NamedArray> before = trainer.runner().weights();
        const StepResult result =
            trainer.step({2, {{"x", arrayOf({2, 1}, {300, 1})}}, {{"norm", arrayOf({2, 1}, {0, 0})}}}, 1);
        QCOMPARE(result.outcome, StepOutcome::Skipped);
        QCOMPARE(trainer.runner().weights(), before);
        const Cause cause = result.cause.value_or(Cause{});
        QCOMPARE(cause.pass, StepPass::Forward);
        QCOMPARE(cause.message, "a value in dense reached 90,000; float16 ends at 65,504");
    }

    void accumulateAcrossScales() {
        OptimizerRule rule = kSgd;
        rule.batchesPerUpdate = 2;
        Trainer trainer =
            trainerOf(linearTask(rule), {kMixedFloat16}, 1, startingAt({0}), {.initial = 1024, .growthInterval = 1});
        for (int step = 1; const double gradient : {1, 3}) {
            Batch batch = withGradient({gradient});
            batch.targets["out"] = arrayOf({1, 1}, {-0.5});
            const StepResult result = trainer.step(batch, step);
            QCOMPARE(result.lossScale, 1024.0 * step++);
            QCOMPARE(result.loss, 0.5);
        }
        QCOMPARE(kernelOf(trainer), std::vector{-2.0});
    }

    void resumeScaler() {
        const auto fresh = [&] {
            return trainerOf(linearTask({}), {kMixedFloat16}, 0.001, startingAt({1}), {.initial = 256});
        };
        const auto take = [](Trainer& trainer, int step) { return trainer.step(withGradient({std::sin(step)}), step); };
        Trainer unbroken = fresh(), resumed = fresh();
        for (int step = 1; step < 2000; ++step) take(unbroken, step);
        resumed.restore(unbroken.snapshot());
        QCOMPARE(take(resumed, 2000).lossScale, 256.0);
        QCOMPARE(resumed.scaler().scale(), 512.0);
        take(unbroken, 2000);
        QCOMPARE(resumed.snapshot().state, unbroken.snapshot().state);
    }

    void resumeMasterWeights() {
        Trainer saved = trainerOf(linearTask({}), {kMixedBfloat16}, 0, startingAt({1.001}));
        saved.step(withGradient({0.3}), 1);
        const double momentum = weightOf(saved, "out/kernel/momentum").at(0);
        QVERIFY(roundTo(momentum, kBfloat16) != momentum);
        for (const Policy& policy : {kMixedBfloat16, Policy{}}) {
            Trainer loaded = trainerOf(linearTask({}), {policy}, 0, {});
            loaded.restore(saved.snapshot());
            QVERIFY(kernelOf(loaded) == std::vector<double>{1.001F} &&
                    weightOf(loaded, "out/kernel/momentum").at(0) == momentum);
            loaded.step(withGradient({0.3}), 2);
            QCOMPARE(loaded.runner().state().type("out/kernel/momentum").format, kFloat32);
        }
    }

    void replicaSkip() {
        Trainer trainer =
            trainerOf(onTwoReplicas(linearTask(kSgd)), {kMixedFloat16}, 1, startingAt({1}), {.initial = 1024});
        QCOMPARE(trainer.step(withGradientsByRow({1, kInfinity}), 1).outcome, StepOutcome::Skipped);
        QCOMPARE(trainer.scaler().scale(), 512.0);
        for (const size_t replica : {0, 1}) QCOMPARE(kernelOf(trainer, replica), std::vector{1.0});
    }

    void replicaMean() {
        Trainer trainer =
            trainerOf(onTwoReplicas(linearTask(kSgd)), {kMixedFloat16}, 1, startingAt({0}), {.initial = 8});
        QCOMPARE(trainer.step(withGradientsByRow({5000, 5000}), 1).outcome, StepOutcome::Applied);
        for (const size_t replica : {0, 1}) QCOMPARE(kernelOf(trainer, replica), std::vector{-40000.0 / 8});
    }

    // The ids must stay exact all the way to the layer that would look them up.
    void idsStayExact() {
        const Graph graph = chain({1}, {{"out", "Reshape", {{"target_shape", Value::List{1, 1}}}}}, "int32");
        for (const Policy& policy : {kMixedFloat16, kMixedBfloat16})
            QCOMPARE(outputOf(graph, {policy}, arrayOf({1, 1}, {2909})).at(0), 2909.0);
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
        for (const Policy& policy : {kMixedFloat16, kMixedBfloat16}) {
            Trainer trainer =
                trainerOf({graph, {{"out", {LossKind::BinaryCrossentropy}}}, kSgd}, {policy}, 1, startingAt({12}));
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
        QCOMPARE(trainerOf(task, {kMixedBfloat16}, 0, {}).evaluate(batch).scores[0].accuracy, 0.75);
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

    void attentionRange() {
        // A mask of -1e9 has overflowed by the time that the softmax sees it.
        const std::vector<double> probabilities =
            outputOf({"out", "Softmax"}, kMixedFloat16, arrayOf({1, 3}, {1, 2, -1e9}));
        QCOMPARE(probabilities, (std::vector{roundTo(0.26894, kFloat16), roundTo(0.73106, kFloat16), 0.0}));
    }

    void activationIntermediates() {
        for (const char* name : {"gelu_tanh", "gelu", "silu", "mish", "softplus"}) {
            const Layer activation{"act", "Activation", {{"activation", name}}};
            QCOMPARE(outputOf(activation, kMixedFloat16, arrayOf({1, 2}, {300, -300})), (std::vector<double>{300, 0}));
            for (const auto& [policy, large] : {std::pair{kMixedFloat16, 300.0}, {kMixedBfloat16, 0x1p100}}) {
                Task task = linearTask(kSgd);
                task.graph.outputs[0].source = task.graph.add(activation, {{"out"}});
                Runner runner(task, {policy}, startingAt({large}), arena());
                const Runner::Result watched = runner.run(Mode::Watch, withGradient({1}));
                QCOMPARE(watched.read(watched.plan().gradients.at(0).tensor).at(0), 1.0);
            }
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

REGISTER_TEST_CLASS(PitfallsTest)
#include "pitfalls_test.moc"
