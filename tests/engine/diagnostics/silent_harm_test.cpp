#include <QTest>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/diagnostics/verdict/answers.h"
#include "engine/diagnostics/verdict/trivial_predictor.h"
#include "engine/project/losses.h"
#include "engine/runs/run_verdict.h"
#include "tests/support/assertions.h"
#include "tests/support/harmed_models.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

// The verdict on real runs, and the measurements behind it.

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Verdict verdictAfterTraining(const ToyProblem& problem) {
    return verdictOn(trainOn(problem).runs[0]);
}

/// Returns the safety, and the kind and the layer of the gravest finding.
QString headlineOf(const Verdict& verdict) {
    std::string text = kSafeties.of(verdict.safety);
    if (!verdict.findings.empty()) {
        const EventRecord& first = verdict.findings.front();
        text += fmt::format(": {} in {}", kFindingKinds.of(first.finding.value_or(Finding{}).kind), first.layer);
    }
    return QString::fromStdString(text);
}

}  // namespace

class SilentHarmTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aHealthyRunIsSafeAndSaysNothingElse() {
        for (const char* policy : {"mixed_bfloat16", "mixed_float16", "float32"}) {
            const RunLog run = trainOn(healthyRegression(policy)).runs[0];
            QCOMPARE(headlineOf(verdictOn(run)), "safe");
            QCOMPARE(std::ranges::count(run.events, EventType::Finding, &EventRecord::type), 0);
        }
    }

    void eachKindOfSilentHarmIsNamedWithItsLayer() {
        QCOMPARE(headlineOf(verdictAfterTraining(mergedIds())), "unsafe: merged-inputs in flat");
        QCOMPARE(headlineOf(verdictAfterTraining(offsetTargets())), "unsafe: shared-offset in pressure");
        QCOMPARE(headlineOf(verdictAfterTraining(stuckMovingMean())), "unsafe: stalled-state in norm");
        for (const Framework framework : {Framework::Keras, Framework::Ideal}) {
            ToyProblem problem = outlierRows();
            problem.project.variants[0].policies.framework = framework;
            QCOMPARE(headlineOf(verdictAfterTraining(problem)), "unsafe: outlier in down");
        }
    }

    void aLagBehindA16BitCheckpointIsBlamedOnNoLayer() {
        constexpr int64_t kRows = 256, kWidth = 32;
        // The inputs cancel in pairs, so each weight must move by 0.005. That is less than a step of bfloat16 near 1.5.
        std::vector<double> x = valuesOf(randomArray({kRows, kWidth}, 1, -1, 1)), y(kRows);
        for (size_t i = 0; i < x.size(); i += 2) {
            x[i + 1] = -x[i];
            y[i / kWidth] += 0.01 * x[i];
        }
        const auto headlineFrom = [&](double weight) {
            ToyProblem problem = regression(chain({kWidth}, {{"out", "Dense", {{"units", 1}, {"use_bias", false}}}}),
                                            arrayOf({kRows, kWidth}, x), arrayOf({kRows, 1}, y), "mixed_bfloat16", 30);
            problem.project.training.optimizer.config["learning_rate"] = 1e-4;
            problem.project.weights =
                std::make_shared<Weights>(Weights{{"out/kernel", arrayOf({kWidth, 1}, std::vector(kWidth, weight))}});
            return headlineOf(verdictAfterTraining(problem));
        };
        QCOMPARE(headlineFrom(1.5), "unsafe: hidden-updates in ");
        QVERIFY(!headlineFrom(1.5001).contains("hidden-updates"));
    }

    void mergedInputsAreFoundInSortedRows() {
        constexpr int64_t kIds = 992, kRows = 4 * kIds;
        const std::vector<double> values = valuesOf(randomArray({kIds}, 3));
        std::vector<double> ids, y;
        for (int64_t row = 0; row < kRows; ++row) {
            ids.push_back(static_cast<double>(row % kIds));
            y.push_back(values[row % kIds]);
        }
        // It ends with an epoch, so the next batch and the first held-out one have only ids that bfloat16 holds.
        ToyProblem problem = mergedIds();
        problem.rows =
            regression(problem.project.graph, arrayOf({kRows, 1}, ids), arrayOf({kRows, 1}, y), "float32", 1).rows;
        problem.project.training.shuffle = false;
        problem.project.training.steps = 372;
        QCOMPARE(headlineOf(verdictAfterTraining(problem)), "unsafe: merged-inputs in flat");
    }

    void otherHarmIsPutDownToTheLayerThatAddsTheMostError() {
        ToyProblem problem = healthyRegression("mixed_bfloat16");
        problem.project.variants[0].policies.overrides["out"] = Policy::parse("mixed_e8m1");
        QCOMPARE(headlineOf(verdictAfterTraining(problem)), "unsafe: rounding-error in out");
    }

    void aSmallOutputIsJudgedBesideALargeOne() {
        ToyProblem problem = offsetTargets();
        Project& project = problem.project;
        project.graph.outputs.push_back({"other", project.graph.add({"other", "Dense", {{"units", 1}}}, {{"x"}})});
        project.training.losses.push_back({"other", {"MeanSquaredError"}});
        project.training.losses[0].weight = 1e-4;
        for (Batch* rows : {&problem.rows.training, &problem.rows.validation}) {
            std::vector<double> firstFeature(rows->rows);
            for (int64_t row = 0; row < rows->rows; ++row)
                firstFeature[row] = rows->inputs["x"].at(4 * row) + static_cast<double>(row % 2);
            rows->targets["other"] = arrayOf({rows->rows, 1}, firstFeature);
        }
        const Verdict verdict = verdictAfterTraining(problem);
        QCOMPARE(headlineOf(verdict), "unsafe: shared-offset in pressure");
        QVERIFY(verdict.output == "pressure" && !verdict.loss.value_or(PairedFigure{1}).exceedsTolerance());
    }

    void aChangeOfPolicyClearsOnlyTheLayersThatItTouches() {
        ToyProblem problem = healthyRegression("mixed_float16");
        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[0] = 1e5;
        const auto openAfterWidening = [&](const char* layer) {
            const RunChange change{.policies = {{0, underKeras(kMixedFloat16, {{layer, {}}})}}};
            return verdictOn(trainOn(problem, {.changes = {{479, change}}}).runs[0]).openFindings;
        };
        QVERIFY(openAfterWidening("out").contains(FindingKind::ForwardOverflow));
        QVERIFY(openAfterWidening("hidden").empty());
    }

    void anOutlierOrAWideColumnHidesNoErrorInTheOthers() {
        AnswerMeter meter({AnswerKind::Values});
        for (const double outlier : {1e6, 100.0, 100.0})
            meter.add({{arrayOf({2, 2}, {-outlier, 500, 100, 500})}, {Array{}}},
                      {{arrayOf({2, 2}, {-outlier, 499, 100, 501})}, {Array{}}});
        VERIFY_NEAR(meter.result().relativeError.value_or(0), std::sqrt(0.5), 1e-6);
    }

    void theWeightsAveragesAreWhatIsJudged() {
        ToyProblem problem = healthyRegression("bfloat16");
        problem.project.training.optimizer = {"SGD",
                                              {{"learning_rate", 0.1}, {"use_ema", true}, {"ema_momentum", 0.996}}};
        problem.project.training.steps = 1500;
        const RunLog run = trainOn(problem).runs[0];
        const Verdict verdict = verdictOn(run);
        QCOMPARE(verdict.safety, Safety::Unsafe);
        QVERIFY(verdict.loss.value_or(PairedFigure{}).own > 1.5 * run.validations.back().metrics[0].value);
        QVERIFY(std::ranges::any_of(verdict.findings, [](const EventRecord& event) {
            return event.finding && event.finding->kind == FindingKind::StalledState &&
                   event.finding->tensor.ends_with("average");
        }));
    }

    void aSlotThatOverflowsStopsItsWeightsAndIsNamed() {
        // A gradient of 256 has a square past float16's range.
        const Array x = randomArray({256, 1}, 1);
        std::vector<double> y = valuesOf(x);
        for (double& value : y) value *= 700;
        ToyProblem problem =
            regression(chain({1}, {{"out", "Dense", {{"units", 1}}}}), x, arrayOf({256, 1}, y), "float16", 200);
        problem.project.training.optimizer = {"Adagrad", {{"learning_rate", 30}}};
        const Verdict verdict = verdictAfterTraining(problem);
        QCOMPARE(verdict.reason, Verdict::Reason::Harm);
        QVERIFY(std::ranges::any_of(verdict.findings, [](const EventRecord& event) {
            return event.message.find("out/kernel/accumulator has overflowed float16") != std::string::npos;
        }));

        // PyTorch's Adam keeps an infinite second moment, where that of Keras turns it into NaN.
        for (double& value : y) value *= 30;
        problem = regression(problem.project.graph, x, arrayOf({256, 1}, y), "float16", 200);
        problem.project.variants[0].policies.framework = Framework::PyTorch;
        for (const char* optimizer : {"Adam", "AdamW"}) {
            problem.project.training.optimizer = {optimizer, {{"learning_rate", 300}, {"epsilon", 1e-3}}};
            problem.project.training.optimizer.config["weight_decay"] = 0;
            const Verdict inPyTorch = verdictAfterTraining(problem);
            QCOMPARE(inPyTorch.reason, Verdict::Reason::Harm);
            QVERIFY(std::ranges::any_of(inPyTorch.findings, [](const EventRecord& event) {
                return event.message.find("out/kernel/velocity has overflowed float16") != std::string::npos;
            }));
        }
    }

    void withNothingHeldOutItJudgesInInferenceMode() {
        ToyProblem problem = stuckMovingMean();
        problem.rows.validation = {};
        const Verdict verdict = verdictAfterTraining(problem);
        QCOMPARE(headlineOf(verdict), "unsafe: stalled-state in norm");
        VERIFY_CONTAINS(verdict.message.c_str(), "none are held out");
    }

    void anOptimizerThatOneRunCannotClearStaysOpen() {
        ToyProblem problem = healthyRegression("float16");
        QVERIFY(verdictAfterTraining(problem).openFindings.contains(FindingKind::SlotUnderflow));
        problem = healthyRegression("float32");
        problem.project.variants[0].policies.overrides["hidden"] = Policy::parse("bfloat16");
        QVERIFY(verdictAfterTraining(problem).openFindings.contains(FindingKind::BackendFault));
        problem = healthyRegression("mixed_float16");
        problem.project.training.optimizer.className = "Nadam";
        VERIFY_CONTAINS(verdictAfterTraining(problem).message.c_str(), "on the JAX back end Nadam");
    }

    void anEpsilonThatIsLostStaysOpen() {
        // One batch has no gradient of exactly 0, but another seed's may.
        const auto isFound = [](const char* optimizer, double epsilon) {
            ToyProblem problem = healthyRegression("float16");
            problem.project.training.optimizer = {optimizer, {{"epsilon", epsilon}}};
            problem.project.training.steps = 1;
            return std::ranges::any_of(verdictAfterTraining(problem).findings, [](const EventRecord& event) {
                return event.message.find("would give 0 / 0") != std::string::npos;
            });
        };
        QVERIFY(isFound("Adamax", 1e-7) && !isFound("Adamax", 1e-6));
        QVERIFY(isFound("RMSprop", 1e-8) && !isFound("RMSprop", 1e-7));
        QVERIFY(!isFound("Adagrad", 1e-8));
    }

    void findingTheBestConstantIsNotLearning() {
        // The inputs say nothing, and a focal loss's best constant is not the classes' frequency.
        std::vector<double> flags = valuesOf(randomArray({1024, 1}, 7));
        for (double& flag : flags) flag = flag > 0.4 ? 1 : 0;
        ToyProblem problem =
            regression(chain({1}, {{"out", "Dense", {{"units", 1}}}}), arrayOf({1024, 1}, std::vector(1024, 0.0)),
                       arrayOf({1024, 1}, flags), "mixed_bfloat16", 300);
        problem.project.training.losses[0].loss = {
            "BinaryFocalCrossentropy", {{"from_logits", true}, {"apply_class_balancing", true}, {"alpha", 0.9}}};
        problem.project.training.optimizer.config["learning_rate"] = 0.01;
        QCOMPARE(verdictAfterTraining(problem).reason, Verdict::Reason::NothingLearnt);
    }

    void anOverflowIsForetoldWellBeforeItHappens() {
        const RunLog run = trainOn(growingActivations()).runs[0];
        const EventRecord *const forecast = firstFindingOfKind(run, FindingKind::OverflowAhead),
                                 *const overflow = firstFindingOfKind(run, FindingKind::ForwardOverflow);
        QVERIFY(forecast != nullptr && overflow != nullptr);
        QCOMPARE(forecast->layer, overflow->layer);
        const auto happened = static_cast<double>(overflow->step);
        QVERIFY(static_cast<double>(forecast->step) < 0.8 * happened);
        VERIFY_NEAR(forecast->finding.value_or(Finding{}).value.value_or(0), happened, 0.4 * happened);
        QVERIFY(run.totals.status == RunStatus::Failed && verdictOn(run).safety == Safety::Unsafe);

        const RunLog stopped =
            trainOn(growingActivations(),
                    {.watch =
                         [](RunControl& control, const Record& record) {
                             const auto* const event = std::get_if<EventRecord>(&record.body);
                             if (event != nullptr && event->finding && isForecast(event->finding->kind)) control.stop();
                         }})
                .runs[0];
        QCOMPARE(verdictOn(stopped).reason, Verdict::Reason::OverflowAhead);
    }

    void aPowerOfTheStepIsForecastInBothDirections() {
        for (const int power : {2, -2}) {
            RangeForecaster ranges;
            for (const auto& [step, halfDoublings] : {std::pair{256, 16}, {362, 17}, {512, 18}}) {
                const int level = power * halfDoublings / 2 - 4;
                LayerStatistics layer{"dense", kMixedFloat16};
                layer.outputs = {.lowest = level, .counts = {100}, .largest = std::exp2(level + 1)};
                ranges.add({step, 1, {layer}}, true);
            }
            const std::optional<EventRecord>& forecast = power > 0 ? ranges.overflow : ranges.vanishing;
            // The largest is 2^15 at step 512, and so 2^16 at 724. Or the typical is 2^-21.1 there, and 2^-24 at 1,399.
            QCOMPARE(forecast.value_or(EventRecord{}).finding.value_or(Finding{}).value, power > 0 ? 720.0 : 1400.0);
        }
    }

    void divergenceHasAYardstickAndTheAnswersAreFollowed() {
        ToyProblem problem = offsetTargets();
        const RunLog run = trainOn(problem).runs[0];
        QVERIFY(run.steps[47].drift > 0.0 && !run.steps[48].drift);
        // The offset makes the weights look close, but the answers are not.
        QVERIFY(run.steps[447].divergence < 0.01 && run.steps[447].answerError > 0.1);
        problem.project.training.nudgedTwin = 1;
        for (const int64_t queued : {0, 4}) {
            const RunLog whole = trainOn(problem, {.stepsPerExecution = queued}).runs[0];
            QVERIFY(whole.steps.back().drift > 0.0 && whole.steps[47].drift == run.steps[47].drift);
            QVERIFY(whole.steps.back().loss == run.steps.back().loss &&
                    whole.steps[447].answerError == run.steps[447].answerError);
        }
    }

    void answersAreComparedAsDistributions() {
        const auto answers = [](std::vector<double> values) {
            return Answers{{arrayOf({4, 2}, std::move(values))}, {{{4}, std::vector<int32_t>{1, 1, 1, 0}}}};
        };
        AnswerMeter meter({AnswerKind::Probabilities});
        // They agree, differ in a near tie, differ clearly, and are masked.
        meter.add(answers({0.9, 0.1, 0.49, 0.51, 0.2, 0.8, 0, 1}), answers({0.9, 0.1, 0.51, 0.49, 0.8, 0.2, 1, 0}));
        const AnswerDivergence result = meter.result();
        QCOMPARE(result.answers, 3);
        VERIFY_NEAR(result.agreement.value_or(0), 1.0 / 3, 1e-12);
        VERIFY_NEAR(result.clearChanges, 1.0 / 3, 1e-12);
        VERIFY_NEAR(result.kl.value_or(0), (0.02 * std::log(51.0 / 49) + 0.6 * std::log(4)) / 3, 1e-12);
        VERIFY_NEAR(result.probabilityMoved, 0.62 / 3, 1e-12);
    }

    void theTrivialPredictorIsTheBestConstant() {
        const auto backend = makeCpuBackend();
        Arena arena(*backend);
        const auto score = [&](const ClassConfig& loss, const TargetBatch& batch) {
            return scoreTrivialPredictor({"y", lossFunction(loss)}, {&batch, 1}, Framework::Keras, arena);
        };
        const TargetBatch values{arrayOf({5, 1}, {0, 1, 2, 3, 14}), {}, {}, {1}};
        VERIFY_NEAR(score({"MeanSquaredError"}, values).loss, 26, 1e-5);
        VERIFY_NEAR(score({"MeanAbsoluteError"}, values).loss, 3.2, 1e-5);
        const double entropy = -0.75 * std::log(0.75) - 0.25 * std::log(0.25);
        for (const bool fromLogits : {false, true}) {
            const ClassConfig loss{"SparseCategoricalCrossentropy", {{"from_logits", fromLogits}}};
            const math::RowScore plain = score(loss, {arrayOf({4}, {1, 1, 2, 1}), {}, {}, {3}});
            VERIFY_NEAR(plain.loss, entropy, 1e-5);
            QCOMPARE(plain.accuracy, 0.75);
            const Array mask{{2, 3}, std::vector<int32_t>{1, 1, 1, 1, 0, 0}};
            VERIFY_NEAR(score(loss, {arrayOf({2, 3}, {1, 1, 2, 1, 0, 0}), {}, mask, {3, 3}}).loss, entropy, 1e-5);
        }
    }
};

REGISTER_TEST_CLASS(SilentHarmTest)
#include "silent_harm_test.moc"
