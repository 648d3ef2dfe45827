// The rules of each framework, on values that can be worked out by hand. tests/frameworks holds them to real Keras.

#include "engine/diagnostics/overflow_fix.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

using Numbers = std::vector<double>;

/// Returns Dense, BatchNormalization and Dense. An input of 1e5 overflows in float16.
Task normalizedRegression(int64_t replicas = 1) {
    return {.graph = chain({1}, {{"first", "Dense", {{"units", 1}, {"kernel_initializer", "ones"}}},
                                 {"norm", "BatchNormalization", {{"momentum", 0.5}}},
                                 {"out", "Dense", {{"units", 1}, {"kernel_initializer", "ones"}}}}),
            .objectives = {{"out", {LossKind::MeanAbsoluteError}}},
            .optimizer = kSgd,
            .replicas = replicas};
}

/// Returns one head of attention whose projections are all the identity.
std::pair<Graph, Weights> plainAttention(double dropout) {
    Weights weights;
    for (const char* name : {"query", "key", "value", "output"})
        weights[fmt::format("out/{}_kernel", name)] = arrayOf({1, 1, 1}, {1});
    const Config config{{"num_heads", 1}, {"key_dim", 1}, {"use_bias", false}, {"dropout", dropout}};
    return {chain({2, 1}, {{"out", "MultiHeadAttention", config}}), weights};
}

}  // namespace

class FrameworksTest : public OnEveryBackend {
    Q_OBJECT

    /// Returns the outputs under `ideal`, and then under `keras`.
    std::pair<Numbers, Numbers> bothOutputs(const Graph& graph, const Policy& policy, const Array& x,
                                            const Weights& weights = {}) {
        return {valuesOf(outputOf(graph, {policy}, x, weights)),
                valuesOf(outputOf(graph, underKeras(policy), x, weights))};
    }
    std::pair<Numbers, Numbers> bothOutputs(const Layer& layer, const Policy& policy, const Array& x) {
        return bothOutputs(chain(withoutBatch(x.shape), {layer}), policy, x);
    }

    /// Returns the cause of the first step, whose targets are 0, under `keras` and mixed_float16.
    std::optional<Cause> causeUnderKeras(const Graph& graph, const Array& x, const Weights& weights = {}) {
        const Task task{graph, {{"out", {LossKind::MeanAbsoluteError}}}, kSgd};
        const Array zeros = randomArray(outputOf(graph, {}, x, weights).shape, 0, 0, 0);
        return trainerOf(task, underKeras(kMixedFloat16), 0, weights)
            .step({x.rows(), {{"x", x}}, {{"out", zeros}}}, 1)
            .cause;
    }

private Q_SLOTS:
    void aProductIsRoundedBeforeItsBias() {
        const Weights weights{{"out/kernel", arrayOf({2, 1}, {256, 1})}, {"out/bias", arrayOf({1}, {-256})}};
        const auto [ideal, keras] = bothOutputs(chain({2}, {{"out", "Dense", {{"units", 1}}}}), kMixedBfloat16,
                                                arrayOf({1, 2}, {1, 1}), weights);
        QCOMPARE(ideal, Numbers{1});
        QCOMPARE(keras, Numbers{0});
    }

    void aVarianceBeyondFloat16ZeroesItsFeature() {
        const Layer layer{"out", "Normalization", {{"mean", Value::List{0, 0}}, {"variance", Value::List{4, 1e6}}}};
        const auto [ideal, keras] = bothOutputs(layer, kMixedFloat16, arrayOf({1, 2}, {1, 500}));
        QCOMPARE(ideal, (Numbers{0.5, 0.5}));
        QCOMPARE(keras, (Numbers{0.5, 0}));
    }

    void aConstantFeatureBecomesNanInFloat16() {
        const auto [ideal, keras] =
            bothOutputs({"out", "Normalization", {{"mean", 3}, {"variance", 0}}}, kMixedFloat16, arrayOf({1, 1}, {3}));
        QCOMPARE(ideal, Numbers{0});
        QVERIFY(std::isnan(keras[0]));
    }

    void aSumOfSquaresBeyondFloat16ZeroesAUnitVector() {
        const auto [ideal, keras] = bothOutputs({"out", "UnitNormalization"}, kMixedFloat16, arrayOf({1, 2}, {0, 300}));
        QCOMPARE(ideal, (Numbers{0, 1}));
        QCOMPARE(keras, (Numbers{0, 0}));
    }

    void aPoolSumsInTheComputeFormat() {
        const Layer pool{"out", "AveragePooling1D", {{"pool_size", 4}}};
        const auto [ideal, keras] = bothOutputs(pool, kMixedBfloat16, arrayOf({1, 4, 1}, {256, 1, 1, -256}));
        QCOMPARE(ideal, Numbers{0.5});
        QCOMPARE(keras, Numbers{0});
    }

    void layerNormalizationReadsItsInputUncast() {
        for (const Layer& layer :
             {Layer{"out", "LayerNormalization"}, {"out", "GroupNormalization", {{"groups", 1}}}}) {
            const auto [ideal, keras] = bothOutputs(layer, kMixedFloat16, arrayOf({1, 2}, {70'000, 80'000}));
            QVERIFY(std::isnan(ideal[0]));
            QCOMPARE(keras, (Numbers{-1, 1}));
        }
    }

    void flattenRoundsIdsOnlyIfTheyAreFloats() {
        std::vector<double> table(300);
        table[257] = 1;
        const Weights weights{{"out/embeddings", arrayOf({300, 1}, table)}};
        const std::vector<Layer> layers{{"drop", "Dropout", {{"rate", 0.0}}},
                                        {"flat", "Flatten"},
                                        {"out", "Embedding", {{"input_dim", 300}, {"output_dim", 1}}}};
        const Array id = arrayOf({1, 1}, {257});
        QCOMPARE(bothOutputs(chain({1}, layers), kMixedBfloat16, id, weights), std::pair(Numbers{1}, Numbers{0}));
        QCOMPARE(bothOutputs(chain({1}, layers, "int32"), kMixedBfloat16, id, weights),
                 std::pair(Numbers{1}, Numbers{1}));
    }

    void attentionStoresItsScoresInTheComputeFormat() {
        for (const double dropout : {0.0, 0.1}) {
            const auto [graph, weights] = plainAttention(dropout);
            // In the second row a score is 90,000.
            const auto [ideal, keras] =
                bothOutputs(graph, kMixedFloat16, arrayOf({2, 2, 1}, {64, 64.5, 300, 1}), weights);
            QCOMPARE(ideal, (Numbers{64.5, 64.5, 300, 300}));
            QCOMPARE(keras[0], 64.5);
            QVERIFY(std::isnan(keras[2]));
        }
    }

    void attentionInStepsDropsWhatTheTwinDrops() {
        const Graph graph =
            chain({5, 4}, {{"out",
                            "MultiHeadAttention",
                            {{"num_heads", 2}, {"key_dim", 3}, {"dropout", 0.5}, {"use_causal_mask", true}}}});
        const Array x = randomArray({3, 5, 4}, 1);
        const Numbers wide = valuesOf(outputOf(graph, {}, x, {}, Mode::InferAsInTraining)),
                      narrow = valuesOf(outputOf(graph, underKeras(kMixedFloat16), x, {}, Mode::InferAsInTraining));
        for (size_t i = 0; i < wide.size(); ++i) VERIFY_NEAR(narrow[i], wide[i], 0.01);
    }

    void aCauseIsFoundInsideALayer() {
        for (const double dropout : {0.0, 0.1}) {
            const auto [graph, weights] = plainAttention(dropout);
            const Cause cause = causeUnderKeras(graph, arrayOf({1, 2, 1}, {300, 1}), weights).value_or(Cause{});
            QCOMPARE(cause.layer, "out");
            QCOMPARE(cause.finding.kind, FindingKind::ForwardOverflow);
            QCOMPARE(cause.finding.value, 90'000.0);
            QCOMPARE(cause.finding.tensor, dropout > 0 ? "its scores" : "its scores (on TensorFlow)");
        }
        const Graph pooled = chain({2, 1}, {{"pool", "AveragePooling1D"}, {"out", "Dense", {{"units", 1}}}});
        const Cause cause = causeUnderKeras(pooled, arrayOf({1, 2, 1}, {4e4, 4e4})).value_or(Cause{});
        QCOMPARE(cause.message, "in pool, the sum of a window (on JAX) overflowed; float16 ends at 65,504");
        QCOMPARE(cause.finding.kind, FindingKind::ForwardOverflow);
    }

    void aProbeFindsAnOverflowThatLeavesNoTrace() {
        const Graph graph = chain({2}, {{"unit", "UnitNormalization"}, {"out", "Dense", {{"units", 1}}}});
        Trainer trainer =
            trainerOf({graph, {{"out", {LossKind::MeanAbsoluteError}}}, kSgd}, underKeras(kMixedFloat16), 0, {});
        const Batch batch = withGradient({200, 200});
        const Cause found = trainer.probe(batch, 1).findings.at(0);
        QCOMPARE(found.finding.kind, FindingKind::SilentOverflow);
        QCOMPARE(found.message, "in unit, its sum of squares reached 80,000; float16 ends at 65,504");
        QCOMPARE(trainer.step(batch, 1).outcome, StepOutcome::Applied);
    }

    void maskedScoresAreNotAmongALayersValues() {
        auto [graph, weights] = plainAttention(0.1);
        graph.layers.back().config["use_causal_mask"] = true;
        Trainer trainer =
            trainerOf({graph, {{"out", {LossKind::MeanAbsoluteError}}}, kSgd}, underKeras(kMixedFloat16), 0, weights);
        const Array x = arrayOf({1, 2, 1}, {2, 3});
        QCOMPARE(trainer.probe({1, {{"x", x}}, {{"out", x}}}, 1).record.layers.at(0).outputs.largest, 9.0);
    }

    void aSaturatedSigmoidHasNoSlope() {
        Task task = linearTask(kSgd);
        task.graph.layers.back().config["activation"] = "sigmoid";
        const auto change = [&](const Policies& policies) {
            return weightAfter(1, 8, trainerOf(task, policies, 1, startingAt({1}))) - 1;
        };
        VERIFY_NEAR(change({kMixedBfloat16}), -8 * std::exp(-8), 3e-5);
        QCOMPARE(change(underKeras(kMixedBfloat16)), 0.0);
    }

    void aCrossEntropyTakesTheRoundedProbability() {
        const Task task{chain({2}, {{"out", "Softmax"}}), {{"out", {LossKind::SparseCategoricalCrossentropy}}}};
        const auto loss = [&](const Policies& policies) {
            return trainerOf(task, policies, 0, {})
                .evaluate({1, {{"x", arrayOf({1, 2}, {0, 30})}}, {{"out", arrayOf({1}, {0})}}})
                .scores[0]
                .loss;
        };
        VERIFY_NEAR(loss({kMixedFloat16}), 30, 1e-5);
        VERIFY_NEAR(loss(underKeras(kMixedFloat16)), -std::log(1e-7), 1e-5);
    }

    void anActivityPenaltyIsInTheComputeFormat() {
        Task task = linearTask(kSgd);
        task.graph.layers.back().config["activity_regularizer"] = ClassConfig{"L2", {{"l2", 0.25}}}.asValue();
        const auto step = [&](const Policies& policies, double x) {
            return trainerOf(task, policies, 1, startingAt({1})).step(withGradientsByRow({x, x}), 1);
        };
        QCOMPARE(step({kMixedFloat16}, 200).loss, 1200.0 + 10'000);
        QVERIFY(std::isinf(step(underKeras(kMixedFloat16), 200).loss));
        QCOMPARE(weightAfter(1, 4, trainerOf(task, underKeras(kMixedFloat16), 1, startingAt({1}), {.initial = 8})),
                 1.0 - 4 - 8);
    }

    void aCellRoundsEachStep() {
        // The state goes to 256, and then 256 + 1 - 256 loses its 1 unless the sum is in float32.
        const Graph graph =
            chain({2, 1}, {{"out", "SimpleRNN", {{"units", 2}, {"activation", "linear"}, {"use_bias", false}}}});
        const Weights weights{{"out/kernel", arrayOf({1, 2}, {256, 1})},
                              {"out/recurrent_kernel", arrayOf({2, 2}, {1, 0, 1, 0})}};
        const auto [ideal, keras] = bothOutputs(graph, kMixedBfloat16, arrayOf({1, 2, 1}, {1, -1}), weights);
        QCOMPARE(ideal, (Numbers{1, -1}));
        QCOMPARE(keras, (Numbers{0, -1}));
    }

    void onlyTheGlobalPolicyTurnsScalingOn() {
        const auto mode = [&](const Policies& policies) {
            return trainerOf(linearTask(kSgd), policies, 1, {}, {}).scaler().mode();
        };
        QCOMPARE(mode({{}, {{"out", kMixedFloat16}}}), LossScaleMode::Dynamic);
        QCOMPARE(mode(underKeras({}, {{"out", kMixedFloat16}})), LossScaleMode::Off);
        QCOMPARE(mode(underKeras({kFloat16, kFloat16})), LossScaleMode::Off);
        QCOMPARE(mode(underKeras(kMixedFloat16, {{"out", {}}})), LossScaleMode::Dynamic);
    }

    void aFixedScaleNeverSkips() {
        const auto outcome = [&](const Policies& policies) {
            return trainerOf(linearTask(kSgd), policies, 1, startingAt({0}), {LossScaleMode::Fixed, 1024})
                .step(withGradient({100}), 1)
                .outcome;
        };
        QCOMPARE(outcome({kMixedFloat16}), StepOutcome::Skipped);
        QCOMPARE(outcome(underKeras(kMixedFloat16)), StepOutcome::NotSkipped);
    }

    void clippingByValueSavesAStepThatNothingSkips() {
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .clipping = Clipping::Value, .clipLimit = 0.5});
        Trainer trainer = trainerOf(task, underKeras(kMixedFloat16), 1, startingAt({0}), {LossScaleMode::Fixed, 1024});
        QCOMPARE(trainer.step(withGradient({100}), 1).outcome, StepOutcome::Applied);
        QCOMPARE(kernelOf(trainer), Numbers{-0.5});
        QCOMPARE(trainer.step(withGradient({std::nan("")}), 2).outcome, StepOutcome::NotSkipped);
    }

    void aRunningSumStalls() {
        const auto [ideal, keras] =
            bothOutputs({"out", "Cumsum", {{"axis", 1}}}, kMixedBfloat16, randomArray({1, 300}, 0, 1, 1));
        QCOMPARE(ideal.back(), 300.0);
        QCOMPARE(keras.back(), 256.0);
    }

    void aDynamicScaleHasNoFloor() {
        Task task = linearTask(kSgd);
        task.objectives.front().weight = 0x1p50;
        Trainer trainer = trainerOf(task, underKeras(kMixedFloat16), 0, startingAt({0}), {});
        for (int step = 1; step <= 50; ++step)
            QCOMPARE(trainer.step(withGradient({1}), step).outcome, StepOutcome::Skipped);
        QCOMPARE(trainer.step(withGradient({1}), 51).outcome, StepOutcome::Applied);
        QCOMPARE(trainer.scaler().scale(), 0x1p-35);
    }

    void aSkippedStepMovesTheStatistics() {
        for (const int64_t replicas : {1, 2}) {
            const Task task = normalizedRegression(replicas);
            for (const bool isKeras : {false, true}) {
                Trainer trainer = trainerOf(task, isKeras ? underKeras(kMixedFloat16) : Policies{kMixedFloat16}, 1, {},
                                            {.initial = 0x1p30});
                QCOMPARE(trainer.step(withGradientsByRow({1, 3, 5, 7}), 1).outcome, StepOutcome::Skipped);
                QCOMPARE(trainer.runner(replicas - 1).state().read("norm/moving_mean").at(0), isKeras ? 2.0 : 0.0);
                QCOMPARE(trainer.snapshotBeforeSkip().state.at("norm/moving_mean").at(0), 0.0);
                QCOMPARE(weightOf(trainer, "norm/moving_mean").at(0), isKeras ? 2.0 : 0.0);
            }
        }
    }

    void aSkipPoisonsTheStatisticsUntilItIsFixed() {
        Trainer trainer = trainerOf(normalizedRegression(), underKeras(kMixedFloat16), 0, {}, {.initial = 1});
        const Batch outlier = withGradientsByRow({1, 1e5});
        const Cause cause = trainer.step(outlier, 1).cause.value_or(Cause{});
        QCOMPARE(cause.layer, "first");
        QCOMPARE(cause.poisoned, std::vector<std::string>{"norm"});
        QCOMPARE(trainer.step(withGradientsByRow({1, 3}), 2).outcome, StepOutcome::Applied);
        QVERIFY(!std::isfinite(weightOf(trainer, "norm/moving_mean").at(0)));
        // The ruined statistics are not blamed for a later skip.
        QCOMPARE(trainer.step(outlier, 3).cause.value_or(Cause{}).layer, "first");

        VERIFY_CONTAINS(QString::fromStdString(promoteToFloat32(trainer, {3, "first", outlier, 1}, arena())),
                        "start afresh");
        QCOMPARE(trainer.step(outlier, 4).outcome, StepOutcome::Applied);
        VERIFY_NEAR(weightOf(trainer, "norm/moving_mean").at(0), 25'000.25, 0.01);
    }
};

REGISTER_TEST_CLASS(FrameworksTest)
#include "frameworks_test.moc"
