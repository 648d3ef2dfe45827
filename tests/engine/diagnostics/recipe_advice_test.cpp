// What probes see of scaled operands, and what the advisor makes of it.

#include <QTest>

#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/advisor/remedies.h"
#include "engine/diagnostics/probes/operand_probe.h"
#include "engine/diagnostics/verdict/statistics.h"
#include "tests/support/harmed_models.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// The first feature is a constant of `outlier`, which "first" must not let swamp the others.
ToyProblem featuresBesideAnOutlier(const char* policy, double outlier) {
    constexpr int64_t kSamples = 512, kWidth = 16;
    std::vector<double> x = valuesOf(randomArray({kSamples, kWidth}, 1)),
                        y = valuesOf(randomArray({kSamples}, 2, -2, 2));
    for (int64_t row = 0; row < kSamples; ++row) {
        x[row * kWidth] = outlier;
        y[row] = std::accumulate(&x[row * kWidth + 1], &x[row * kWidth] + kWidth, y[row]);
    }
    const auto dense = [](const char* name, int units) { return Layer{name, "Dense", {{"units", units}}}; };
    const Graph graph = chain({kWidth}, {dense("first", 32),
                                         {"norm", "BatchNormalization", {{"momentum", 0.8}}},
                                         dense("second", 32),
                                         dense("out", 1)});
    ToyProblem problem = regression(graph, arrayOf({kSamples, kWidth}, x), arrayOf({kSamples, 1}, y), policy, 150);
    problem.project.variants[0].policies.framework = Framework::Ideal;
    problem.project.training.optimizer.config["learning_rate"] = 0.003;
    return problem;
}

Advice recipeAdviceFor(const ToyProblem& problem, const AdviceLimits& limits = {}) {
    const Project& project = problem.project;
    ArraySource source = problem.source();
    return advise({project.graph, *project.weights, project.training, project.variants.front(), limits}, source,
                  *makeCpuBackend());
}

std::string policiesOf(const Advice& advice) {
    std::vector<std::string> all;
    all.reserve(advice.kept.size());
    for (const Advice::KeptLayer& kept : advice.kept) all.push_back(kept.layer + '=' + kept.policy.name());
    return joined(all);
}

}  // namespace

class OperandProbeTest : public OnEveryBackend {
    Q_OBJECT

    LayerStatistics probed(const char* policy, const char* other, const Batch& batch,
                           const std::vector<double>& weights) {
        Runner runner(linearTask(kSgd, std::ssize(weights)), {Policy::parse(policy)}, startingAt(weights), arena());
        ProbeRecord record = emptyProbeOf(runner);
        probeOperands(runner, Mode::Operands, batch, {}, std::array{parseRecipe(other)}, record);
        return record.layers.at(0);
    }

private Q_SLOTS:
    void aProbeCountsWhatFlushesAndSaturatesUnderAnyRecipe() {
        // The scale is 1, so these are stored as 6, 0, 2 and 0.
        const Batch batch = withGradient({7, 0.125, 2, 0});
        const LayerStatistics running = probed("mxfp4_from_float32", "mxfp8", batch, {1, 1, 1, 1});
        const RecipeStatistics own = running.ownRecipe.value_or(RecipeStatistics{});
        const OperandStatistics input = own[OperandRole::FpropInput].value_or(OperandStatistics{});
        const double squares = 49 + 1.0 / 64 + 4, errors = 1 + 1.0 / 64;
        VERIFY_NEAR(input.flushed, 1.0 / 3, 1e-6);
        VERIFY_NEAR(input.saturated, 1.0 / 3, 1e-6);
        VERIFY_NEAR(input.outlierRatio, 7 / std::sqrt(squares / 4), 1e-5);
        VERIFY_NEAR(input.signalToNoise, 10 * std::log10(squares / errors), 1e-4);
        VERIFY_NEAR(own.lossNoise, std::sqrt(errors), 1e-6);
        QVERIFY(!own[OperandRole::DgradWeight]);  // The model's input needs no gradient.
        QCOMPARE(running.otherRecipes.at(0).worst().signalToNoise, OperandStatistics::kExact);

        const LayerStatistics plain = probed("float32", "mxfp4", batch, {1, 1, 1, 1});
        QVERIFY(!plain.ownRecipe && plain.otherRecipes == std::vector{own});
    }

    void aDelayedScaleIsProbedAsItStands() {
        const LayerStatistics first =
            probed("te_delayed_from_float32+layers:all", "te_delayed+layers:all", withGradient({900, 1}), {1, 1});
        QCOMPARE(first.ownRecipe.value_or(RecipeStatistics{}).worst().saturated, 0.5F);
        QCOMPARE(first.otherRecipes.at(0).worst().saturated, 0.0F);
    }
};

class RecipeAdviceTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aBfloat16RunRanksItsLayersForEveryRecipe() {
        const RunLog run = trainOn(featuresBesideAnOutlier("mixed_bfloat16", 40)).runs.at(0);
        for (const Recipe& recipe : scaledRecipes()) {
            const ProbeRecord* const probe = run.probeOfRecipe(recipe.name(), 1);
            QVERIFY2(probe != nullptr, recipe.name().c_str());
            const std::vector<RankedLayer> ranked = rankUnderRecipe(*probe, recipe.name());
            QCOMPARE(ranked.size(), !recipe.linearOnly ? 3U : recipe.featureMultiple() == 32 ? 1U : 2U);
            if (ranked.size() > 1) QCOMPARE(ranked.front().layer->layer, "first");
            const auto add = [](double total, const RankedLayer& layer) { return total + layer.harmShare; };
            VERIFY_NEAR(std::accumulate(ranked.begin(), ranked.end(), 0.0, add), 1, 1e-9);
        }
    }

    void theLadderGoesFromFp4ToFloat32() {
        std::vector<std::string> rungs;
        for (Policy policy = Policy::parse("te_nvfp4+attention"); canBeWidened(policy);
             policy = nextWiderPolicy(policy))
            rungs.push_back(nextWiderPolicy(policy).name());
        QCOMPARE(joined(rungs), "te_mxfp8+attention, mixed_bfloat16, float32");
    }

    void onlyTheLayerWithTheOutlierLeavesTheRecipe() {
        ToyProblem problem = featuresBesideAnOutlier("mxfp8_from_float32", 1e6);
        // Each update would move this layer's output by thousands, faster than the moving mean can follow.
        problem.project.graph.findLayer("first")->trainable = false;
        const Advice advice = recipeAdviceFor(problem);
        QCOMPARE(advice.asked.value_or(Verdict{}).safety, Safety::Unsafe);
        QCOMPARE(policiesOf(advice), "first=float32");
        QVERIFY(advice.curve.front().narrowShare > 0.999 && advice.curve.back().narrowShare == 0);
        const auto advised = std::ranges::find_if(advice.curve, &Advice::TradeOff::isAdvised);
        QVERIFY(advised != advice.curve.end() && advised->harm < advice.curve.front().harm);
        VERIFY_NEAR(advised->narrowShare, (32.0 * 32 + 32) / (16 * 32 + 32 * 32 + 32), 1e-9);
    }

    void aChosenShareIsSpentOnTheMostHarmfulLayer() {
        const Advice advice = recipeAdviceFor(featuresBesideAnOutlier("mxfp4", 40), {.narrowShare = 0.83});
        QCOMPARE(advice.outcome, Advice::Outcome::Chosen);
        QCOMPARE(policiesOf(advice), "first=mxfp8");
        QCOMPARE(advice.trials, 2);
        VERIFY_CONTAINS(refusalOf([] { recipeAdviceFor(healthyRegression("mixed_bfloat16"), {.narrowShare = 0.5}); }),
                        "is for a recipe");
    }

    void whatBfloat16ItselfNeedsIsFoundToo() {
        ToyProblem problem = offsetTargets();
        problem.project.variants[0].policies.global = Policy::parse("mxfp8");
        VERIFY_CONTAINS(policiesOf(recipeAdviceFor(problem)).c_str(), "pressure=float32");
    }
};

REGISTER_TEST_CLASS(OperandProbeTest)
REGISTER_TEST_CLASS(RecipeAdviceTest)
#include "recipe_advice_test.moc"
