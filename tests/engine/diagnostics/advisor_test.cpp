#include "engine/diagnostics/advisor/advisor.h"

#include <QTest>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/runs/run_verdict.h"
#include "tests/support/assertions.h"
#include "tests/support/harmed_models.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

AdviceRequest requestFor(const ToyProblem& problem, const AdviceLimits& limits = {}) {
    const Project& project = problem.project;
    return {project.graph, *project.weights, project.training, project.variants.front(), limits};
}

Advice adviceFor(const ToyProblem& problem, const AdviceRequest& request) {
    ArraySource source = problem.source();
    return advise(request, source, *makeCpuBackend());
}

Advice adviceFor(const ToyProblem& problem, const AdviceLimits& limits = {}) {
    return adviceFor(problem, requestFor(problem, limits));
}

Advice inferenceAdviceFor(const ToyProblem& problem) {
    const Batch& all = problem.rows.training;
    const auto forEachBatch = [&](const std::function<bool(const Batch&)>& use) {
        for (int64_t first = 0; first < all.rows; first += 32) {
            Batch batch = sliceRows(all, first, 32);
            batch.targets.clear();
            if (!use(batch)) return;
        }
    };
    return adviseOnInference(requestFor(problem), {all.rows, forEachBatch}, *makeCpuBackend());
}

ToyProblem under(ToyProblem problem, const char* policy) {
    problem.project.variants = {{"", {Policy::parse(policy)}}};
    return problem;
}

QString keptLayersOf(const Advice& advice) {
    QStringList layers;
    for (const Advice::KeptLayer& kept : advice.kept) layers << kept.layer.c_str();
    return layers.join(' ');
}

Safety safetyOfTraining(ToyProblem problem, const Advice& advice) {
    problem.project.variants = {advice.variant.value_or(problem.project.variants.front())};
    if (advice.widensLosses) widenLosses(problem.project.training);
    return verdictOn(trainOn(problem).runs[0]).safety;
}

}  // namespace

class AdvisorTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void itKeepsExactlyTheLayersThatCannotRunInFloat16() {
        ToyProblem problem = twelveLayerProblem();
        problem.project.training.steps = 100;
        const Advice advice = adviceFor(problem);
        QCOMPARE(keptLayersOf(advice), "up large down");
        VERIFY_CONTAINS(advice.kept.at(1).evidence.c_str(), "a value in large reached");
        QVERIFY(safetyOfTraining(problem, advice) != Safety::Unsafe);
        QCOMPARE(keptLayersOf(adviceFor(under(problem, "mixed_bfloat16"))), "");

        // Here nothing overflows on the way forward: the values vanish.
        problem.project.graph.findLayer("up")->config["scale"] = 1e-9;
        problem.project.graph.findLayer("down")->config["scale"] = 1e9;
        problem.project.graph.findLayer("large")->config["use_bias"] = false;
        QCOMPARE(keptLayersOf(adviceFor(problem)), "up large down");
    }

    void itFindsLayersThatOnlyLosePrecision() {
        // An offset of 1,000 leaves bfloat16 steps of 4, which drown the signal and overflow nothing.
        ToyProblem problem = under(twelveLayerProblem(), "mixed_bfloat16");
        problem.project.graph.findLayer("up")->config = {{"scale", 1.0}, {"offset", 1000.0}};
        *problem.project.graph.findLayer("large") = {"large", "ReLU"};
        problem.project.graph.findLayer("down")->config = {{"scale", 1.0}, {"offset", -1000.0}};
        problem.project.training.optimizer.config = {{"learning_rate", 0.003}};
        const Advice advice = adviceFor(problem, {.tolerance = 0.1, .steps = 40});
        QCOMPARE(keptLayersOf(advice), "up large down");
    }

    void itsAdviceIsSafeOverTheWholeRunAndTheSameTwice() {
        for (const auto& [problem, layers] :
             {std::pair{mergedIds(), "flat"}, {offsetTargets(), "pressure"}, {growingActivations(), "out"}}) {
            const Advice advice = adviceFor(problem);
            QCOMPARE(keptLayersOf(advice), layers);
            QVERIFY(advice.asked.value_or(Verdict{}).safety == Safety::Unsafe &&
                    advice.steps == problem.project.training.steps);
            QCOMPARE(advice.advised.value_or(Verdict{}).safety, Safety::Safe);
            QVERIFY(safetyOfTraining(problem, advice) != Safety::Unsafe);
            QCOMPARE(adviceFor(problem).summary, advice.summary);
        }
        VERIFY_CONTAINS(adviceFor(mergedIds()).summary.c_str(), "it is safe under the framework ideal");
    }

    void itTriesTheCheapestRemedyFirst() {
        ToyProblem unscaled = healthyRegression("mixed_float16");
        unscaled.project.variants[0].lossScale.mode = LossScaleMode::Off;
        unscaled.project.training.losses[0].weight = 1e-6;
        unscaled.project.training.optimizer.config["epsilon"] = 1e-14;
        Advice advice = adviceFor(unscaled);
        QVERIFY(advice.remedies == std::vector<std::string>{"loss-scaling"} && advice.kept.empty());

        advice = adviceFor(healthyRegression("bfloat16"));
        QCOMPARE(advice.remedies, std::vector<std::string>{"master-weights"});
        QCOMPARE(advice.variant.value_or(Variant{}).policies, underKeras(kMixedBfloat16));

        advice = adviceFor(outlierRows());
        QVERIFY(keptLayersOf(advice) == "down" && advice.kept[0].policy == kMixedBfloat16);

        ToyProblem narrowLoss = offsetTargets();
        narrowLoss.project.training.losses[0].loss.config["dtype"] = "bfloat16";
        advice = adviceFor(narrowLoss);
        QVERIFY(advice.widensLosses && keptLayersOf(advice) == "pressure");
    }

    void aShortTrialGoesByTheForecastAndTheHazards() {
        const ToyProblem problem = growingActivations();
        const Advice foreseen = adviceFor(problem, {.steps = 210});
        QCOMPARE(foreseen.asked.value_or(Verdict{}).reason, Verdict::Reason::OverflowAhead);
        QVERIFY(keptLayersOf(foreseen).endsWith("out"));

        AdviceRequest request = requestFor(problem, {.steps = 10});
        QCOMPARE(adviceFor(problem, request).outcome, Advice::Outcome::Inconclusive);
        request.ranges.targets["out"] = rangeOf(problem.rows.training.targets.at("out"));
        const Advice warned = adviceFor(problem, request);
        QVERIFY(keptLayersOf(warned) == "out" && warned.outcome == Advice::Outcome::Inconclusive);
    }

    void itListsTheLayersThatWereWiderAlready() {
        ToyProblem problem = offsetTargets();
        problem.project.variants[0].policies.overrides["pressure"] = {};
        AdviceRequest request = requestFor(problem);
        const Advice advice = adviceFor(problem, request);
        QVERIFY(keptLayersOf(advice) == "pressure" && advice.outcome == Advice::Outcome::Found);
        VERIFY_CONTAINS(advice.summary.c_str(), "One layer is already wider than mixed_bfloat16, and no other needs");
        request.asksGlobalPolicy = false;
        QCOMPARE(keptLayersOf(adviceFor(problem, request)), "");
    }

    void itWidensNothingForAGapThatIsOnlyChance() {
        std::vector<Layer> layers;
        layers.reserve(12);
        for (int i = 0; i < 11; ++i)
            layers.push_back({fmt::format("dense_{}", i), "Dense", {{"units", 24}, {"activation", "relu"}}});
        layers.push_back({"head", "Dense", {{"units", 3}}});
        for (uint64_t seed = 0; seed < 6; ++seed) {
            ToyProblem problem = classification(chain({12}, layers), {12}, seed, 2048);
            problem.project.training.optimizer.config = {{"learning_rate", 0.01}};
            QCOMPARE(keptLayersOf(adviceFor(problem, {.steps = 200})), "");
        }
    }

    void itSaysWhenThereIsNone() {
        const Advice none = adviceFor(classification(
            chain({6}, {{"up", "Rescaling", {{"scale", 1e7}}}, {"head", "Dense", {{"units", 3}}}}), {6}, 1));
        QCOMPARE(none.outcome, Advice::Outcome::NoneMeets);
        QCOMPARE(none.variant.value_or(Variant{"", {kMixedFloat16}}).policies, Policies{});

        ToyProblem problem = classification(
            chain({6}, {{"hidden", "Dense", {{"units", 8}}}, {"head", "Dense", {{"units", 3}}}}), {6}, 1);
        QCOMPARE(adviceFor(problem, {.seconds = 1e-9}).outcome, Advice::Outcome::OutOfTime);
        AdviceRequest cancelled = requestFor(problem);
        cancelled.cancelled = [] { return true; };
        QCOMPARE(adviceFor(problem, cancelled).outcome, Advice::Outcome::Stopped);
        VERIFY_CONTAINS(refusalOf([&] { adviceFor(under(problem, "float32")); }), "nothing to advise on");
        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[0] = NAN;
        QCOMPARE(adviceFor(problem).outcome, Advice::Outcome::Float32Fails);
    }

    void inferenceIsJudgedFromInputsAlone() {
        ToyProblem healthy = healthyRegression("mixed_float16");
        healthy.project.training.losses.clear();
        const Advice safe = inferenceAdviceFor(healthy);
        QVERIFY(safe.asked.value_or(Verdict{}).safety == Safety::Safe && safe.kept.empty());
        QCOMPARE(keptLayersOf(inferenceAdviceFor(offsetTargets())), "pressure");
        QCOMPARE(keptLayersOf(inferenceAdviceFor(mergedIds())), "flat");
        QCOMPARE(keptLayersOf(inferenceAdviceFor(twelveLayerProblem())), "up large down");

        // Only the very last row overflows.
        ToyProblem late = classification(chain({6}, {{"scale", "Rescaling", {{"scale", 1e-3}}},
                                                     {"hidden", "Dense", {{"units", 8}}},
                                                     {"head", "Dense", {{"units", 3}}}}),
                                         {6}, 1);
        std::get<std::vector<double>>(late.rows.training.inputs["x"].values).back() = 1e5;
        QCOMPARE(keptLayersOf(inferenceAdviceFor(late)), "scale");
    }

    void aRemedyThatIsOutOfRangeAtOnceIsNotTrained() {
        const auto scaled = [](const char* name, double scale) { return Layer{name, "Rescaling", {{"scale", scale}}}; };
        ToyProblem problem = healthyRegression("mixed_float16");
        const Shape features = withoutBatch(problem.rows.training.inputs.at("x").shape);
        // "near" comes within two bits of float16's end. "over" passes it, and so does the cast in "back".
        problem.project.graph = chain(features, {scaled("near", 2e4),
                                                 scaled("less", 1e-4),
                                                 scaled("over", 6e4),
                                                 scaled("back", 1e-5),
                                                 {"out", "Dense", {{"units", 1}}}});
        problem.project.training.losses[0].output = "out";
        AdviceRequest request = requestFor(problem);
        QStringList trained;
        request.progress = [&](const std::string& message, double) {
            if (message.find(": at step 1, a value in") == std::string::npos) trained << message.c_str();
        };
        const Advice advice = adviceFor(problem, request);
        QCOMPARE(keptLayersOf(advice), "near less over back");
        QVERIFY2(trained.size() == 2, qPrintable(trained.join('\n')));
        VERIFY_CONTAINS(advice.kept.front().evidence.c_str(), "bits of headroom");
    }
};

REGISTER_TEST_CLASS(AdvisorTest)
#include "advisor_test.moc"
