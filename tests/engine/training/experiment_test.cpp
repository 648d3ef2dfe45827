#include "engine/training/experiment.h"

#include <atomic>
#include <thread>

#include "engine/data/array_source.h"
#include "engine/runs/run_log.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

ArraySource sourceOf(const Project& project) {
    return {loadDataset(project.data, project.graph, makeTask(project.graph, project.training).objectives),
            project.training};
}

struct Outcome {
    std::vector<RunLog> runs;
    std::vector<std::vector<NamedArray>> weights;
};

Outcome train(const Project& project, RunControl& control, const RecordSink& watch) {
    const auto backend = makeCpuBackend();
    ArraySource source = sourceOf(project);
    Experiment experiment({project.graph, *project.weights, project.training, project.variants}, source, *backend);
    Outcome outcome{std::vector<RunLog>(project.variants.size()), {}};
    experiment.run(control, [&](const Record& record) {
        outcome.runs[record.variant].append(record);
        watch(record);
    });
    for (size_t i = 0; i < project.variants.size(); ++i) outcome.weights.push_back(experiment.weights(i));
    return outcome;
}

Outcome train(const Project& project) {
    RunControl control;
    return train(project, control, [](const Record&) {});
}

}  // namespace

class ExperimentTest : public QObject {
    Q_OBJECT

    TempDir folder_;
    Project project_ = smallProject(folder_.path());

private Q_SLOTS:
    void float32NeverLeavesItsTwinAndNarrowFormatsDo() {
        const Outcome outcome = train(project_);
        QCOMPARE(outcome.runs[2].steps.size(), 30U);
        for (const StepRecord& step : outcome.runs[2].steps)
            QVERIFY(step.divergence == 0.0 && step.twinLoss == step.loss);
        for (const StepRecord& step : outcome.runs[0].steps) QVERIFY(step.divergence > 0.0 && step.divergence < 0.5);
    }

    void divergenceIsTheRelativeDistanceOfTheTrainableWeights() {
        const Outcome outcome = train(project_);
        double apart = 0, length = 0;
        for (size_t v = 0; v < outcome.weights[0].size(); ++v) {
            const auto& [name, twin] = outcome.weights[2][v];
            for (int64_t i = 0; i < twin.size() && name.find("moving") == std::string::npos; ++i) {
                apart += std::pow(outcome.weights[0][v].array.at(i) - twin.at(i), 2);
                length += std::pow(twin.at(i), 2);
            }
        }
        VERIFY_NEAR(outcome.runs[0].steps.back().divergence.value_or(-1), std::sqrt(apart / length), 1e-12);
    }

    void oneSeedGivesTheSameBitsAndAnotherDoesNot() {
        Project reseeded = project_, alone = project_;
        reseeded.training.seed = 1;
        alone.variants = {project_.variants[1]};
        const Outcome first = train(project_);
        QCOMPARE(train(project_).weights, first.weights);
        QCOMPARE(train(alone).weights[0], first.weights[1]);
        QVERIFY(train(reseeded).weights != first.weights);
    }

    void aScaleThatStartsTooHighComesDownBySkips() {
        const RunLog run = train(project_).runs[1];
        QVERIFY(run.steps[0].skipped && !run.steps.back().skipped);
        QCOMPARE(run.steps.back().lossScale, std::ldexp(1, 22 - static_cast<int>(run.totals.skippedSteps)));
        QCOMPARE(std::ssize(run.events), run.totals.skippedSteps);
        QCOMPARE(run.totals.status, RunStatus::Finished);
    }

    void everyVariantLearnsAndIsValidatedEachEpoch() {
        for (const RunLog& run : train(project_).runs) {
            QCOMPARE(run.validations.size(), 10U);
            const Metric& accuracy = headlineMetric(run.validations.back());
            QCOMPARE(accuracy.name(), "val_accuracy");
            QVERIFY(accuracy.value >= 0.9 && accuracy.twin >= 0.9);
        }
    }

    void validationWeighsAShortBatchByItsRows() {
        Project whole = project_, uneven = project_;
        whole.training.epochs = uneven.training.epochs = 0;
        uneven.training.batchSize = 7;
        VERIFY_NEAR(train(uneven).runs[2].validations[0].metrics[0].value,
                    train(whole).runs[2].validations[0].metrics[0].value, 1e-6);
    }

    void aRegressionReportsItsErrors() {
        Project regression = project_;
        regression.graph =
            chain({6, 6}, {{"flat", "Flatten"}, {"head", "Dense", {{"units", 1}, {"kernel_initializer", "zeros"}}}});
        regression.training = {.losses = {{"head", {"mae"}}}, .epochs = 0};
        // It predicts 0, and the 20 held-out targets are seven 2s, seven 0s and six 1s.
        const std::vector<Metric> metrics = train(regression).runs[2].validations[0].metrics;
        QCOMPARE(metrics[1].name() + " " + metrics[2].name(), "val_mae val_mse");
        QCOMPARE(metrics[1].value, (7 * 2 + 6 * 1) / 20.0);
        QCOMPARE(metrics[2].value, (7 * 4 + 6 * 1) / 20.0);
    }

    void aVariantThatFailsLeavesTheOthersGoing() {
        Project project = project_;
        project.variants[1].lossScale = {.mode = LossScaleMode::Fixed, .initial = 0x1p40, .maxConsecutiveSkips = 4};
        const Outcome outcome = train(project);
        QCOMPARE(outcome.runs[1].totals.status, RunStatus::Failed);
        QCOMPARE(outcome.runs[1].totals.steps, 4);
        VERIFY_CONTAINS(QString::fromStdString(outcome.runs[1].totals.reason),
                        "too many skips in a row: a gradient in head");
        QCOMPARE(outcome.runs[0].totals.status, RunStatus::Finished);
    }

    void pausingAndSteppingChangeNoResult() {
        Project project = project_;
        project.variants.resize(1);
        RunControl control;
        std::atomic<int> steps = 0;
        Outcome outcome;
        control.pause();
        std::jthread worker([&] {
            outcome = train(project, control, [&](const Record& record) { steps += record.body.index() == 0 ? 1 : 0; });
        });
        const auto releaseOnFailure = qScopeGuard([&] { control.stop(); });
        for (int granted = 1; granted <= 4; ++granted) {
            control.singleStep();
            QTRY_COMPARE(steps.load(), granted);
        }
        control.resume();
        worker.join();
        QCOMPARE(outcome.weights, train(project).weights);
    }

    void aChangeWhilePausedTakesEffectAtOnceAndTheTwinFollowsTheRate() {
        Project project = project_;
        project.variants = {project_.variants[2], project_.variants[2]};
        RunControl control;
        const Outcome outcome = train(project, control, [&](const Record& record) {
            const auto* step = std::get_if<StepRecord>(&record.body);
            if (step != nullptr && step->step == 10 && record.variant == 0) {
                control.pause();
                control.change({{{1, {kMixedFloat16, {{"head", {}}}}}}, 0.125});
            }
            if (std::holds_alternative<EventRecord>(record.body)) control.resume();
        });
        const RunLog &same = outcome.runs[0], &changed = outcome.runs[1];
        QVERIFY(same.steps[9].learningRate == 0.02 && same.steps[10].learningRate == 0.125 &&
                same.steps.back().divergence == 0.0);
        QVERIFY(changed.steps[9].divergence == 0.0 && changed.steps[10].divergence > 0.0);
        QVERIFY(changed.events.at(0).step == 10 && changed.events[0].changesRun());
        QCOMPARE(changed.events[0].message,
                 "After step 10, the learning rate became 0.125; the policy became mixed_float16; "
                 "loss scaling is now dynamic.");
        QCOMPARE(changed.info.arithmetic.describe(), "float16: emulated, float32: native");
    }

    void theTwinIgnoresDeclaredDtypes() {
        Project project = project_;
        project.variants.resize(1);
        project.graph.layers[2].inputDtype = "bfloat16";
        QCOMPARE(train(project).runs[0].totals.status, RunStatus::Finished);
    }

    void earlyStoppingWaitsOutItsPatienceAndCanRestoreTheBest() {
        Project project = project_, threeEpochs = project_;
        threeEpochs.training.epochs = 3;
        // No later epoch can beat the third by so much.
        project.training.earlyStopping = Config{{"patience", 2}, {"min_delta", 100}, {"start_from_epoch", 2}};
        const Outcome stopped = train(project), best = train(threeEpochs);
        QVERIFY(stopped.runs[0].totals.status == RunStatus::Finished && stopped.runs[0].totals.steps == 15);
        VERIFY_CONTAINS(QString::fromStdString(stopped.runs[0].events.at(0).message),
                        "Stopped early after epoch 5: val_loss");
        QVERIFY(stopped.weights != best.weights);

        project.training.earlyStopping->emplace("restore_best_weights", true);
        const Outcome restored = train(project);
        QCOMPARE(restored.weights, best.weights);
        QCOMPARE(restored.runs[0].validations.back().metrics[0].value,
                 best.runs[0].validations.back().metrics[0].value);
    }

    void theBestWeightsComeBackWithThePoliciesThatTheyWereJudgedUnder() {
        Project project = project_, oneEpoch = project_;
        oneEpoch.training.epochs = 1;
        project.training.earlyStopping = Config{{"min_delta", 100}, {"restore_best_weights", true}};
        RunControl control;
        const Outcome restored = train(project, control, [&](const Record& record) {
            const auto* step = std::get_if<StepRecord>(&record.body);
            if (step != nullptr && step->step == 4) control.change({{{0, {Policy::parse("e8m2")}}}});
        });
        QCOMPARE(restored.weights[0], train(oneEpoch).weights[0]);
        VERIFY_CONTAINS(QString::fromStdString(restored.runs[0].events.back().message), "The policies, the weights");
    }

    void earlyStoppingGoesOnWhileItsMetricImproves() {
        Project project = project_;
        project.data.validationSplit = 0;
        project.training.epochs = 3;
        project.training.earlyStopping = Config{{"monitor", "loss"}};
        QCOMPARE(train(project).runs[2].totals.steps, 12);
        project.training.earlyStopping->emplace("mode", "max");
        QCOMPARE(train(project).runs[2].totals.steps, 8);
        project.training.earlyStopping = Config{};
        VERIFY_CONTAINS(refusalOf([&] { train(project); }), "no validation data");
    }

    void stoppingEndsTheRunAfterItsStep() {
        RunControl control;
        const Outcome outcome = train(project_, control, [&](const Record& record) {
            if (const auto* step = std::get_if<StepRecord>(&record.body); step != nullptr && step->step == 5)
                control.stop();
        });
        for (const RunLog& run : outcome.runs)
            QVERIFY(run.totals.status == RunStatus::Stopped && run.totals.steps == 5);
    }

    void eachEpochSeesEveryRowOnceInAnOrderOfItsOwn() {
        ArraySource source = sourceOf(project_);
        const auto epochAt = [&](int64_t firstStep) {
            std::vector<double> pixels;
            for (int64_t step = firstStep; step < firstStep + 3; ++step)
                std::ranges::copy(valuesOf(source.training(step).inputs["x"]), std::back_inserter(pixels));
            return pixels;
        };
        std::vector<double> second = epochAt(4), first = epochAt(1);
        QCOMPARE(epochAt(4), second);
        QVERIFY(first != second);
        std::ranges::sort(first);
        std::ranges::sort(second);
        QCOMPARE(first, second);
        QCOMPARE(first.size(), 80U * 36);
    }
};

REGISTER_TEST_CLASS(ExperimentTest)
#include "experiment_test.moc"
