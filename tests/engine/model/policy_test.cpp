// What each kind of policy does to a layer, on every back end.

#include <numeric>

#include "engine/diagnostics/layer_report.h"
#include "engine/io/array_files.h"
#include "engine/model/layer_call.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr Policy kPureFloat16{kFloat16, kFloat16}, kPureFloat64{kFloat64, kFloat64};

Layer dense(const char* name, int units = 1) {
    return {name, "Dense", {{"units", units}, {"use_bias", false}}};
}

Policies under(const char* policy, UpdateMode update = UpdateMode::Nearest) {
    return {Policy::parse(policy), {}, update};
}

/// Returns `first`, padded with `rest` up to `size`.
std::vector<double> padded(std::vector<double> first, size_t size, double rest) {
    first.resize(size, rest);
    return first;
}

double meanOf(const std::vector<double>& values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

}  // namespace

class PolicyTest : public OnEveryBackend {
    Q_OBJECT

    /// Returns the gradients by variable name, still multiplied by the loss scale.
    Weights gradientsOf(const Task& task, const Policies& policies, const Weights& weights, const Batch& batch,
                        double scale = 1) {
        Runner runner(task, policies, weights, arena());
        const Runner::Result watched = runner.run(Mode::Watch, batch, {.lossScale = scale});
        Weights gradients;
        for (const auto& [name, tensor] : watched.plan().gradients) gradients[name] = watched.read(tensor);
        return gradients;
    }

    double dotProduct(const char* policy, const std::vector<double>& x, const std::vector<double>& weights) {
        return outputOf(linearTask({}, std::ssize(x)).graph, under(policy), arrayOf({1, std::ssize(x)}, x),
                        startingAt(weights))
            .at(0);
    }

private Q_SLOTS:
    void aMixedVariableAndItsSlotsAreStoredAsFloat32AndItIsReadNarrow() {
        Trainer trainer = trainerOf(linearTask({}), {kMixedFloat16}, 0, startingAt({1.0001}));
        QCOMPARE(trainer.step(withGradient({1}), 1).loss, 1001.0);
        QCOMPARE(kernelOf(trainer), std::vector<double>{1.0001F});
        for (const char* name : {"out/kernel", "out/kernel/momentum", "out/kernel/velocity"})
            QCOMPARE(trainer.runner().state().type(name).format, kFloat32);
    }

    void aSixteenBitValueAssignedToAMixedVariableIsStoredAsFloat32() {
        Trainer narrow = trainerOf(linearTask(kSgd), {kPureFloat16}, 0, startingAt({0.1}));
        Trainer mixed = trainerOf(linearTask(kSgd), {kMixedFloat16}, 0x1p-20, {});
        mixed.restore(narrow.snapshot());
        QCOMPARE(mixed.runner().state().type("out/kernel").format, kFloat32);
        mixed.step(withGradient({1}), 1);
        QCOMPARE(kernelOf(mixed).front(), roundTo(0.1, kFloat16) - 0x1p-20);
    }

    void aVariableMarkedNotToBeCastIsNotAndAnIntegerOneNeverIs() {
        const Fields fields{{"w_initializer", FieldKind::Initializer, "ones"},
                            {"w_regularizer", FieldKind::RegularizerConfig}};
        const Layer layer{"layer", "Any"};
        const Settings settings(fields, layer.config);
        const auto storedAndRead = [&](const VariableSpec& spec) {
            LoweredModel model;
            std::map<std::string, size_t> declared;
            LayerCall call(model, settings,
                           {layer, 0, "", kMixedFloat16, true, 1, 1, RandomKey(), {}, declared, idealRules(), true});
            const TensorId read = call.variable(spec);
            return dtypeOf(model.variables.at(0).type) + " " + dtypeOf(model.program.type(read));
        };
        QCOMPARE(storedAndRead({"w", {2}}), "float32 float16");
        QCOMPARE(storedAndRead({.name = "w", .shape = {2}, .autocast = false}), "float32 float32");
        QCOMPARE(storedAndRead({.name = "w", .shape = {2}, .autocast = true, .integer = true}), "integer integer");
    }

    void regularizerLossesAreFloat32AndReadTheStoredVariable() {
        Task task = linearTask(kSgd);
        task.graph.layers[1].config["kernel_regularizer"] = ClassConfig{"L2", {{"l2", 1}}}.asValue();
        Runner runner(task, {kMixedFloat16}, startingAt({300.1}), arena());
        const Runner::Result result = runner.run(Mode::Train, withGradient({0}));
        QCOMPARE(result.plan().program.format(result.plan().penalties.at(0)), kFloat32);
        QCOMPARE(result.penalty(), double{300.1F * 300.1F});
    }

    void aFloat64LayerInAMixedFloat16ModelComputesStoresAndOutputsFloat64() {
        const Task task{chain({1}, {{"before", "Identity"}, dense("out")}),
                        {{"out", {LossKind::MeanAbsoluteError}}},
                        {.kind = OptimizerKind::Sgd, .momentum = 0.5}};
        const Policies policies{kMixedFloat16, {{"out", kPureFloat64}}};
        QCOMPARE(outputOf(task.graph, policies, arrayOf({1, 1}, {3.0001}), startingAt({1 + 0x1p-40})),
                 arrayOf({1, 1}, {3 + 0x3p-40}));
        Trainer trainer = trainerOf(task, policies, 0x1p-45, startingAt({1}));
        trainer.step(withGradient({1}), 1);
        QVERIFY(weightOf(trainer, "out/kernel") == arrayOf({1, 1}, {1 - 0x1p-45}));
        QCOMPARE(trainer.runner().state().type("out/kernel/momentum").format, kFloat64);
    }

    void masterWeightsKeepAnUpdateThatAFloat16VariableLosesAndCounts() {
        Trainer mixed = trainerOf(linearTask(kSgd), {kMixedFloat16}, 0x1p-14, startingAt({1}));
        QVERIFY(!mixed.step(withGradient({1}), 1).tally);
        QVERIFY(kernelOf(mixed) == std::vector{1 - 0x1p-14});

        // The second update lands, and the third is no update.
        Trainer pure = trainerOf(linearTask(kSgd, 3), {kPureFloat16}, 0x1p-14, startingAt({1, 0x1p-10, 1}));
        const UpdateTally tally = pure.step(withGradient({1, 1, 0}), 1).tally.value_or(UpdateTally{});
        QCOMPARE(kernelOf(pure), (std::vector{1.0, 0x1p-10 - 0x1p-14, 1.0}));
        QVERIFY(tally.attempted == 2 && tally.lost == 1);
    }

    // The loss is 5 w at w = 1, so the gradient of w is the scaled loss.
    void atScaleTwoALossOfFiveBecomesTenInEitherFormat() {
        Batch batch = withGradient({5});
        batch.targets["out"] = arrayOf({1, 1}, {0});
        for (const Policy& policy : {Policy{}, kMixedFloat16}) {
            QCOMPARE(gradientsOf(linearTask(kSgd), {policy}, startingAt({1}), batch, 2)["out/kernel"].at(0), 10.0);
            QCOMPARE(trainerOf(linearTask(kSgd), {policy}, 1, startingAt({1}), {LossScaleMode::Fixed, 2})
                         .step(batch, 1)
                         .loss,
                     5.0);
        }
    }

    void unscalingLeavesAMissingGradientMissing() {
        Graph graph;
        const Source x = graph.add(inputLayer("x", {1}));
        graph.outputs = {
            {"a", graph.add(dense("a"), {x})}, {"b", graph.add(dense("b"), {x})}, {"c", graph.add(dense("c"), {x})}};
        const LossFunction absolute{LossKind::MeanAbsoluteError};
        const Task task{graph,
                        {{"a", absolute, 1.5}, {"c", absolute, 2}},
                        {.kind = OptimizerKind::Sgd, .weightDecay = 0.5, .momentum = 0.5}};
        const Array zero = arrayOf({1, 1}, {0}), one = arrayOf({1, 1}, {1});
        const Weights start{{"a/kernel", zero}, {"b/kernel", one}, {"c/kernel", zero}};
        const Batch batch{1, {{"x", one}}, {{"a", arrayOf({1, 1}, {-9})}, {"c", arrayOf({1, 1}, {9})}}};

        Weights scaled = gradientsOf(task, {kMixedFloat16}, start, batch, 2);
        QVERIFY(!scaled.contains("b/kernel") && scaled["a/kernel"].at(0) == 3 && scaled["c/kernel"].at(0) == -4);
        Trainer trainer = trainerOf(task, {kMixedFloat16}, 1, start, {.initial = 2});
        trainer.step(batch, 1);
        Weights after = trainer.snapshot().state;
        QVERIFY(after["a/kernel"].at(0) == -1.5 && after["c/kernel"].at(0) == 2);
        // A gradient of zero would have given it a slot, and decayed it.
        QVERIFY(after["b/kernel"].at(0) == 1 && !after.contains("b/kernel/momentum"));
    }

    void aScaleThatDoublesEveryStepTakesFiveToThreeOnOneReplicaOrTwo() {
        for (const int64_t replicas : {1, 2}) {
            Task task = linearTask(kSgd);
            task.replicas = replicas;
            Batch batch = withGradientsByRow({1, 1});
            batch.targets["out"] = arrayOf({2, 1}, {0, 0});
            Trainer trainer = trainerOf(task, {kMixedFloat16}, 2, startingAt({5}), {.initial = 2, .growthInterval = 1});
            QCOMPARE(trainer.step(batch, 1).loss, 5.0);
            QCOMPARE(kernelOf(trainer, replicas - 1), std::vector{3.0});
            QCOMPARE(trainer.scaler().scale(), 4.0);
        }
    }

    void savedWeightsLoadUnchangedBetweenMixedPoliciesAndFloat32() {
        const TempDir folder;
        for (const auto& [from, to] :
             {std::pair{kMixedFloat16, Policy{}}, {Policy{}, kMixedFloat16}, {kMixedBfloat16, Policy{}}}) {
            Trainer saved = trainerOf(linearTask({}, 3), {from}, 0.001, {});
            saved.step(withGradient({1, 2, 3}), 1);
            saveNpz(folder / "w.npz", saved.runner().weights());
            Trainer loaded =
                trainerOf(linearTask({}, 3), {to}, 0, {{"out/kernel", loadNpz(folder / "w.npz").at(0).array}});
            QCOMPARE(loaded.runner().weights(), saved.runner().weights());
            QVERIFY(roundTo(kernelOf(loaded)[0], kFloat16) != kernelOf(loaded)[0]);
        }
    }

    void aDeclaredDtypeIsCheckedBeforeTheCast() {
        Graph graph = chain({1}, {{"before", "Identity"}, dense("out")});
        const auto refusal = [&](const char* declared, const Policies& policies) {
            graph.layers[2].inputDtype = declared;
            return refusalOf([&] { outputOf(graph, policies, arrayOf({1, 1}, {1})); });
        };
        QCOMPARE(refusal("float32", {{}, {{"out", kMixedFloat16}}}), QString());
        VERIFY_CONTAINS(refusal("float16", {{}, {{"out", kMixedFloat16}}}),
                        "layer 'out': it expects input of dtype float16, but found float32");
        VERIFY_CONTAINS(refusal("integer", {}), "dtype integer, but found float32");
        VERIFY_CONTAINS(refusal("half", {}), "input_dtype: unknown format 'half'");
    }

    void inferTakesTheFormatOfTheFirstInput() {
        Graph graph;
        const Source wide = graph.add(inputLayer("wide", {1}, "float64")),
                     half = graph.add(inputLayer("half", {1}, "float16"));
        const Source sum = graph.add({"sum", "Add"}, {half, wide});
        graph.outputs = {{"a", graph.add(dense("a"), {sum})},
                         {"b", graph.add(dense("b"), {wide})},
                         {"c", graph.add(dense("c"), {graph.add(inputLayer("ids", {1}, "int32"))})}};
        const LoweredModel model = lowerChecked(graph, under("_infer"));
        QCOMPARE(model.policies,
                 (LayerPolicies{{"sum", kPureFloat16}, {"a", kPureFloat16}, {"b", kPureFloat64}, {"c", {}}}));
        QCOMPARE(reportLayers(graph, model).at(2).casts, std::vector<std::string>{"float64"});
        QVERIFY(hasNarrowRange(model.policies));
    }

    void anyFormatRoundsInputsWeightsAndSums() {
        // 1.125 × 3.25 + 1 × 0.3125 = 3.96875
        QCOMPARE(dotProduct("mixed_e6m3", {1.1, 1}, {3.3, 0.3}), 4.0);
        QCOMPARE(dotProduct("mixed_e4m3", {16}, {16}), HUGE_VAL);
        QCOMPARE(dotProduct("mixed_float8_e4m3fn", {16}, {16}), 256.0);
        QVERIFY(std::isnan(dotProduct("mixed_float8_e4m3fn", {16}, {32})));
    }

    void anOverflowWithoutAnInfinityIsSkippedAndExplained() {
        Trainer trainer =
            trainerOf(linearTask(kSgd), under("mixed_float8_e4m3fn"), 1, startingAt({1}), {.initial = 512});
        QCOMPARE(trainer.step(withGradient({1}), 1).cause.value_or(Cause{}).message,
                 "a gradient in out reached 512 at scale 512; float8_e4m3fn ends at 448");
        QCOMPARE(trainer.step(withGradient({1}), 2).outcome, StepOutcome::Applied);
    }

    void tf32RoundsOperandsButNotTheirSum() {
        QVERIFY(dotProduct("tf32", {1 + 0x1p-12, 0x1p-20}, {1 + 0x1p-10, 1}) == 1 + 0x1p-10 + 0x1p-20);
    }

    void float8ScalesEachTensorAndGivesGradientsE5m2() {
        // Far outside e4m3's range unscaled. The largest becomes 448, and 100 becomes 96.
        QCOMPARE(dotProduct("float8_from_float32", {448 * 0x1p20, 100 * 0x1p20}, {448 * 0x1p-30, 448 * 0x1p-30}),
                 (448 + 96) * 448 * 0x1p-10);

        // The outputs' gradients are 7 and 4.5, which e4m3 would hold and e5m2 takes to 4.
        const Task task{chain({1}, {dense("out", 2)}), {{"out", {}}}};
        const Batch batch{1, {{"x", arrayOf({1, 1}, {448})}}, {{"out", arrayOf({1, 2}, {-7, -4.5})}}};
        Weights gradients =
            gradientsOf(task, under("float8_from_mixed_bfloat16"), {{"out/kernel", arrayOf({1, 2}, {0, 0})}}, batch);
        QCOMPARE(valuesOf(gradients["out/kernel"]), (std::vector{448.0 * 7, 448.0 * 4}));
    }

    void anOutlierSpoilsOnlyItsOwnBlock() {
        const auto sumOf = [&](const char* policy, double outlier) {
            return dotProduct(policy, padded({outlier}, 64, 1), padded({}, 64, 1));
        };
        QCOMPARE(sumOf("mxfp4_from_float32", 96), 96.0 + 32);
        QCOMPARE(sumOf("mxfp8_from_float32", 0x1p20), 0x1p20 + 32);
        VERIFY_NEAR(sumOf("nvfp4_from_float32", 448), 448 + 48, 1e-4);
        // The scale is a power of two that may leave the largest value past the elements' range.
        QCOMPARE(dotProduct("mxfp4_from_float32", {7.5}, {1}), 6.0);
    }

    void blocksRunAlongTheSumOfEachProduct() {
        // The kernel's gradient sums over rows, so an outlier hides the 31 rows after it and not the next column.
        std::vector<double> x(size_t{64} * 2, 1);
        x[0] = 96;
        const Batch batch{64, {{"x", arrayOf({64, 2}, x)}}, withGradientsByRow(padded({}, 64, 0)).targets};
        Weights gradients = gradientsOf(linearTask({}, 2), under("mxfp4_from_float32"), startingAt({0, 0}), batch);
        QCOMPARE(valuesOf(gradients["out/kernel"]), (std::vector{2.0, 1.0}));
    }

    void aOneByOneConvolutionNarrowsItsOperandsAsADenseLayerDoes() {
        const auto gradients = [&](const char* policy, const Layer& layer, const Shape& kernel) {
            const Task task{chain({5, 4, 40}, {{"before", "PReLU"}, layer}), {{"out", {}}}};
            const Batch batch{3, {{"x", randomArray({3, 5, 4, 40}, 1)}}, {{"out", randomArray({3, 5, 4, 36}, 2)}}};
            return gradientsOf(task, under(policy), {{"out/kernel", randomArray(kernel, 3)}}, batch);
        };
        for (const char* policy : {"float8_from_float32", "mxfp8_from_float32", "mxfp4_from_float32"}) {
            Weights wanted = gradients(policy, dense("out", 36), {40, 36});
            const Layer convolution{"out", "Conv2D", {{"filters", 36}, {"kernel_size", 1}, {"use_bias", false}}};
            for (const auto& [name, got] : gradients(policy, convolution, {1, 1, 40, 36})) {
                for (int64_t i = 0; i < got.size(); ++i) VERIFY_NEAR(got.at(i), wanted[name].at(i), 1e-7);
            }
        }
    }

    void scaledOperandsHideNoOverflow() {
        for (const char* policy : {"float8_from_mixed_bfloat16", "mxfp8", "mxfp4", "nvfp4"}) {
            QCOMPARE(dotProduct(policy, {HUGE_VAL, 1}, {1, 1}), HUGE_VAL);
            QVERIFY(std::isnan(dotProduct(policy, {NAN, 1}, {1, 1})));
            QCOMPARE(dotProduct(policy, {0, 0}, {0, 0}), 0.0);
        }
    }

    void aCustomPolicyHasFormatsForGradientsAndSlots() {
        Task task = linearTask({.kind = OptimizerKind::Sgd, .momentum = 0.5});
        task.objectives[0].weight = 0x1p-30;
        QCOMPARE(weightAfter(1, 1.5, trainerOf(task, under("mixed_float16"), 0x1p30, startingAt({0}))), 0.0);
        for (const char* policy :
             {"mixed_float16+gradients:bfloat16", "float16+gradients:bfloat16", "bfloat16+variables:float16"})
            QCOMPARE(weightAfter(1, 1.5, trainerOf(task, under(policy), 0x1p30, startingAt({0}))), -1.5);

        Trainer trainer = trainerOf(task, under("float32+slots:e8m2"), 0x1p30, startingAt({0}));
        trainer.step(withGradient({1.0625}), 1);
        QVERIFY(kernelOf(trainer)[0] == -1.0625 && weightOf(trainer, "out/kernel/momentum").at(0) == -1);
    }

    void aGradientIsRoundedToTheFormatOfEachLayerThatItCrosses() {
        Task task = linearTask(kSgd);
        task.graph.outputs[0].source = task.graph.add({"after", "Identity"}, {{"out"}});
        task.objectives[0].weight = 1.0625;
        for (const char* narrow : {"out", "after"}) {
            const Policies policies{{}, {{narrow, Policy::parse("float32+gradients:e8m2")}}};
            QCOMPARE(weightAfter(1, 1, trainerOf(task, policies, 1, startingAt({0}))), -1.0);
        }
    }

    void aCustomPolicyRoundsSaturatesAndFlushes() {
        QCOMPARE(dotProduct("mixed_bfloat16+rounding:zero", {1.999}, {-1}), -1.9921875);
        QCOMPARE(dotProduct("mixed_float16+saturate", {300}, {300}), 65504.0);
        QCOMPARE(dotProduct("mixed_float16+saturate", {HUGE_VAL}, {1}), HUGE_VAL);
        QCOMPARE(dotProduct("mixed_float16", {0x1p-8}, {0x1p-8}), 0x1p-16);
        QCOMPARE(dotProduct("mixed_float16+flush", {0x1p-8}, {0x1p-8}), 0.0);
        QCOMPARE(dotProduct("mixed_float16+flush", {0x1p-16}, {0x1p8}), 0.0);
    }

    void gradientsSaturateOnlyWhereNoDynamicScaleNeedsTheirOverflow() {
        const auto trainer = [&](LossScaleMode mode) {
            return trainerOf(linearTask(kSgd), under("mixed_float16+saturate"), 1, startingAt({0}), {mode});
        };
        QCOMPARE(weightAfter(1, 4, trainer(LossScaleMode::Fixed)), -65504.0 / 32768);
        QCOMPARE(trainer(LossScaleMode::Dynamic).step(withGradient({4}), 1).cause.value_or(Cause{}).message,
                 "a gradient in out reached 131,072 at scale 32,768; float16 ends at 65,504");
    }

    void stochasticValuesAreUnbiasedAndDependOnTheRowAndStepAlone() {
        Runner runner({chain({5000}, {{"out", "Identity"}})}, under("mixed_bfloat16+rounding:stochastic"), {}, arena());
        const auto rounded = [&](int64_t rows, const StepScalars& scalars) {
            const Runner::Result result =
                runner.run(Mode::Infer, {rows, {{"x", randomArray({rows, 5000}, 1, 257.5, 257.5)}}}, scalars);
            return valuesOf(result.read(result.plan().outputs[0].tensor));
        };
        const std::vector<double> both = rounded(2, {}), second(both.begin() + 5000, both.end());
        VERIFY_NEAR(meanOf(both), 257.5, 0.035);  // Four standard deviations.
        QCOMPARE(rounded(1, {.firstRow = 1}), second);
        QVERIFY(rounded(1, {}) != second && rounded(1, {.step = 1, .firstRow = 1}) != second);
    }

    void stochasticRoundingAndKahanSummationKeepSmallUpdates() {
        const auto after = [&](UpdateMode update) {
            Trainer trainer =
                trainerOf(linearTask(kSgd, 400), under("bfloat16", update), 0x1p-11, startingAt(padded({}, 400, 1.5)));
            for (int step = 1; step <= 512; ++step) trainer.step(withGradient(padded({}, 400, 1)), step);
            return kernelOf(trainer);
        };
        QCOMPARE(after(UpdateMode::Nearest), padded({}, 400, 1.5));
        QCOMPARE(after(UpdateMode::Kahan), padded({}, 400, 1.25));
        VERIFY_NEAR(meanOf(after(UpdateMode::Stochastic)), 1.25, 0.009);  // Four standard deviations.
    }

    void movingStatisticsAreUpdatedInTheSameWay() {
        const auto meanAfter = [&](UpdateMode update) {
            Trainer trainer = trainerOf({chain({200}, {{"out", "BatchNormalization"}}), {{"out", {}}}},
                                        under("bfloat16", update), 0, {});
            const Array ones = randomArray({2, 200}, 1, 1, 1);
            for (int step = 1; step <= 400; ++step) trainer.step({2, {{"x", ones}}, {{"out", ones}}}, step);
            return meanOf(valuesOf(weightOf(trainer, "out/moving_mean")));
        };
        QVERIFY(meanAfter(UpdateMode::Nearest) < 0.85);
        for (const UpdateMode update : {UpdateMode::Stochastic, UpdateMode::Kahan})
            VERIFY_NEAR(meanAfter(update), 1 - std::pow(0.99, 400), 0.004);
    }

    void kahanSummationKeepsWhatFloat32ItselfLosesAndWhatFlushingWould() {
        for (const auto& [name, rate] : {std::pair{"e8m20", 0x1p-27}, {"float16+flush", 0x1p-16}}) {
            const Policies policies{Policy::parse(name), {}, UpdateMode::Kahan};
            QCOMPARE(weightAfter(256, 1, trainerOf(linearTask(kSgd), policies, rate, startingAt({1}))), 1 - 256 * rate);
        }
    }

    void anUpdateThatOverflowsItsSlotOrVariableEndsTheRunAndChangesNothing() {
        const auto ending = [&](const OptimizerRule& rule, const char* policy, double rate, int64_t replicas) {
            Task task = linearTask(rule);
            task.replicas = replicas;
            Trainer trainer = trainerOf(task, {Policy::parse(policy)}, rate, startingAt({1}), {.initial = 1});
            trainer.step(withGradient({1}), 1);
            const Weights before = trainer.snapshot().state;
            const StepResult result = trainer.step(withGradient({10000}), 2);
            const bool intact = result.outcome == StepOutcome::UpdateOverflowed && trainer.snapshot().state == before;
            return intact && result.cause ? kStepPasses.of(result.cause->pass) + ": " + result.cause->message : "";
        };
        const std::string limit = " would not be finite; float16 ends at 65,504";
        QCOMPARE(ending({}, "float16", 0.01, 1), "update: out/kernel/velocity" + limit);
        QCOMPARE(ending({}, "float32+slots:float16", 0.01, 2), "update: out/kernel/velocity" + limit);
        QCOMPARE(ending(kSgd, "float32+variables:float16", 10, 1), "update: out/kernel" + limit);
        QCOMPARE(ending({}, "float32+slots:float16+saturate", 0.01, 1), "");
    }

    void loadedAndConvertedStateSaturatesAndFlushes() {
        const Policy narrow = Policy::parse("float8_e4m3fn+saturate+flush");
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .momentum = 1}, 2);
        Trainer loaded = trainerOf(task, {narrow}, 0, startingAt({1000, 0x1p-8}));
        QCOMPARE(kernelOf(loaded), (std::vector<double>{448, 0}));

        Trainer changed = trainerOf(task, {}, 1, startingAt({0, 0x1p-8}));
        changed.step(withGradient({-1000, 0}), 1);
        changed.setPolicies({narrow});
        QCOMPARE(kernelOf(changed), (std::vector<double>{448, 0}));
        QCOMPARE(changed.step(withGradient({0, 0}), 2).outcome, StepOutcome::Applied);
        QCOMPARE(weightOf(changed, "out/kernel/momentum").at(0), 448.0);
    }

    void adamsEpsilonSurvivesFloat16Variables() {
        Trainer trainer = trainerOf(linearTask({.epsilon = 1e-8}, 2), {kPureFloat16}, 0x1p-10, startingAt({1, 1}));
        trainer.step(withGradient({0, 0.001}), 1);
        QCOMPARE(kernelOf(trainer), (std::vector{1.0, 1 - 0x1p-10}));
    }

    void aChangeOfFormatDropsTheKahanCompensation() {
        Trainer trainer = trainerOf(linearTask(kSgd), under("bfloat16", UpdateMode::Kahan), 0x1p-10, startingAt({1.5}));
        trainer.step(withGradient({1}), 1);
        QCOMPARE(weightOf(trainer, "out/kernel/compensation").at(0), -0x1p-10);
        trainer.setPolicies({kMixedBfloat16, {}, UpdateMode::Kahan});
        QCOMPARE(trainer.snapshot().state.size(), 1U);
    }
};

REGISTER_TEST_CLASS(PolicyTest)
#include "policy_test.moc"
