// Reductions, sample weights and a loss's dtype, worked out by hand. tests/keras/loss_models.py holds the formulas to
// Keras.

#include "engine/training/validation.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

const Policies kKerasFloat32{.global = {}, .framework = Framework::Keras};

/// Each step's prediction is w x, and a step whose x is 0 is masked.
Task maskedStepsTask(const ClassConfig& loss) {
    return {chain({2, 1}, {{"masking", "Masking"}, {"out", "Dense", {{"units", 1}, {"use_bias", false}}}}),
            {{"out", lossFunction(loss)}},
            kSgd};
}

/// With w = 1 the absolute errors, and their gradients, are 1, 2, 3 and a masked one.
Batch threeSteps() {
    return {2, {{"x", arrayOf({2, 2, 1}, {1, 2, 3, 0})}}, {{"out", arrayOf({2, 2, 1}, {0, 0, 0, 9})}}};
}

/// Validates on one row at a time.
struct RowByRow final : BatchSource {
    explicit RowByRow(Batch given) : all(std::move(given)) {}

    int64_t stepsPerEpoch() const override { return 1; }
    Batch training(int64_t) override { return all; }
    int64_t validationBatches() const override { return all.rows; }
    Batch validation(int64_t index) const override { return sliceRows(all, index, 1); }

    Batch all;
};

}  // namespace

class LossesTest : public OnEveryBackend {
    Q_OBJECT

private Q_SLOTS:
    void eachReductionDividesAsKerasDoes() {
        const Array byStep = arrayOf({2, 2}, {2, 1, 4, 8}), byRow = arrayOf({2}, {2, 4});
        const std::vector<std::tuple<const char*, Array, double, double>> cases{
            {"sum", {}, 6, 6},
            {"mean_with_sample_weight", {}, 2, 2},
            {"none", {}, 1.5, 6},
            {"mean", byStep, 16.0 / 3, 16.0 / 3},
            {"mean", byRow, 6, 6},
            {"sum", byStep, 16, 16},
            {"mean_with_sample_weight", byStep, 16.0 / 7, 16.0 / 7},
            {"mean_with_sample_weight", byRow, 18.0 / 8, 18.0 / 8},
            {"mean_with_sample_weight", arrayOf({2}, {0, 0}), 0, 0}};
        for (const auto& [reduction, weights, loss, gradient] : cases) {
            for (const int64_t replicas : {1, 2, 3}) {
                Task task = maskedStepsTask({"mae", {{"reduction", reduction}}});
                task.replicas = replicas;
                Batch batch = threeSteps();
                if (!weights.shape.empty()) batch.sampleWeights["out"] = weights;
                Trainer trainer = trainerOf(task, {}, 1, startingAt({1}));
                VERIFY_NEAR(trainer.step(batch, 1).loss, loss, 1e-6);
                VERIFY_NEAR(kernelOf(trainer).front(), 1 - gradient, 1e-6);
            }
        }
    }

    void diceSumsOverTheRowsOfEveryReplica() {
        for (const int64_t replicas : {1, 2, 3}) {
            Task task = linearTask(kSgd);
            task.objectives[0].loss = lossFunction({"Dice"});
            task.replicas = replicas;
            Trainer trainer = trainerOf(task, {}, 1, startingAt({1}));
            // The loss is 1 - 2 (0.75 w) / (1 + w).
            const Batch batch{2, {{"x", arrayOf({2, 1}, {0.75, 0.25})}}, {{"out", arrayOf({2, 1}, {1, 0})}}};
            VERIFY_NEAR(trainer.step(batch, 1).loss, 0.25, 1e-6);
            VERIFY_NEAR(kernelOf(trainer).front(), 1.375, 1e-6);
        }
    }

    void anIgnoredClassCountsInNeitherTheLossNorTheAccuracy() {
        const Batch batch{3, {{"x", arrayOf({3, 2}, {1, 2, 5, 0, 2, 1})}}, {{"out", arrayOf({3}, {1, 255, 0})}}};
        for (const auto& [reduction, rows] : {std::pair{"mean", 1}, {"sum", 2}}) {
            const LossFunction loss =
                lossFunction({"SparseCategoricalCrossentropy",
                              {{"from_logits", true}, {"ignore_class", 255}, {"reduction", reduction}}});
            const Task task{chain({2}, {{"out", "Identity"}}), {{"out", loss}}};
            const math::RowScore score = trainerOf(task, {}, 0, {}).evaluate(batch).scores[0];
            VERIFY_NEAR(score.loss, rows * std::log(1 + std::exp(-1)), 1e-6);
            QCOMPARE(score.accuracy, 1.0);
        }
    }

    void aHingeLossSaysYesAboveZero() {
        const Task task{chain({2}, {{"out", "Identity"}}), {{"out", lossFunction({"hinge"})}}};
        for (const double no : {0, -1}) {
            const Batch batch{1, {{"x", arrayOf({1, 2}, {0.25, -0.5})}}, {{"out", arrayOf({1, 2}, {1, no})}}};
            const math::RowScore score = trainerOf(task, {}, 0, {}).evaluate(batch).scores[0];
            QCOMPARE(score.loss, 0.625);
            QCOMPARE(score.accuracy, 1.0);
        }
    }

    void targetsWithoutTheLastAxisOfSizeOneAreAveragedOverTheOneBefore() {
        const Task task{chain({2, 1}, {{"out", "Identity"}}), {{"out", lossFunction({"mae", {{"reduction", "sum"}}})}}};
        for (const auto& [shape, loss] : {std::pair{Shape{1, 2, 1}, 3.0}, {{1, 2}, 1.5}}) {
            const Batch batch{1, {{"x", arrayOf({1, 2, 1}, {1, 2})}}, {{"out", arrayOf(shape, {0, 0})}}};
            QCOMPARE(trainerOf(task, {}, 0, {}).evaluate(batch).scores[0].loss, loss);
        }
    }

    void onlyKerasComputesALossInItsOwnDtype() {
        Task task = linearTask(kSgd);
        task.objectives[0].loss = lossFunction({"mse", {{"dtype", "mixed_float16"}}});
        const Batch batch{1, {{"x", arrayOf({1, 1}, {1})}}, {{"out", arrayOf({1, 1}, {301})}}};
        const auto lossOf = [&](const Task& given, const Policies& policies) {
            return trainerOf(given, policies, 0, startingAt({1})).evaluate(batch).scores[0].loss;
        };
        QCOMPARE(lossOf(task, {}), 90'000.0);
        QVERIFY(std::isinf(lossOf(task, kKerasFloat32)));
        QCOMPARE(lossOf(withoutDeclaredDtypes(task), kKerasFloat32), 90'000.0);

        const LossScaleSettings scaling{.mode = LossScaleMode::Dynamic, .initial = 1024};
        const auto cause = trainerOf(task, kKerasFloat32, 0, startingAt({1}), scaling).step(batch, 1).cause;
        QCOMPARE(cause ? cause->finding.tensor : "", "a gradient inside its loss");
    }

    void onlyInKerasDoesAnInfinityAtAMaskedStepSpoilTheLoss() {
        Batch batch = threeSteps();
        batch.targets["out"] = arrayOf({2, 2, 1}, {0, 0, 0, INFINITY});
        for (const char* const reduction : {"mean", "mean_with_sample_weight"}) {
            const Task task = maskedStepsTask({"mse", {{"reduction", reduction}}});
            const StepResult ideal = trainerOf(task, {}, 0, startingAt({1})).step(batch, 1);
            VERIFY_NEAR(ideal.loss, 14.0 / 3, 1e-6);
            QVERIFY(!ideal.cause);
            QVERIFY(std::isnan(trainerOf(task, kKerasFloat32, 0, startingAt({1})).step(batch, 1).loss));
        }
    }

    void kerasAveragesValidationBatchesByTheirRows() {
        const auto lossOf = [&](const Policies& policies, const Batch& batch) {
            Trainer trainer = trainerOf(maskedStepsTask({"mae"}), policies, 0, startingAt({1}));
            return validate(trainer, RowByRow(batch), RunControl(), nullptr).front().value;
        };
        Batch batch = threeSteps();
        QCOMPARE(lossOf({}, batch), 2.0);
        QCOMPARE(lossOf(kKerasFloat32, batch), (1.5 + 3) / 2);
        batch.sampleWeights["out"] = arrayOf({2}, {2, 4});
        QCOMPARE(lossOf({}, batch), (3.0 + 12) / 2);
    }

    void aSettingThatDoesNotSuitTheOutputIsRefused() {
        const auto refusal = [&](const ClassConfig& loss) {
            return refusalOf([&] { makePlan(maskedStepsTask(loss), {{}, 2, Mode::Train}, arena().backend()); });
        };
        VERIFY_CONTAINS(refusal({"CosineSimilarity", {{"axis", 0}}}), "the batch axis");
        VERIFY_CONTAINS(refusal({"CosineSimilarity", {{"axis", 1}}}), "mask runs along");
        VERIFY_CONTAINS(refusal({"Dice", {{"axis", 3}}}), "has 3 axes");
        VERIFY_CONTAINS(refusal({"Dice", {{"axis", Value::List{2, -1}}}}), "twice");
        VERIFY_CONTAINS(refusal({"CategoricalFocalCrossentropy", {{"alpha", Value::List{1, 2}}}}), "2 values");
        VERIFY_CONTAINS(refusal({"mse", {{"dtype", "wide"}}}), "dtype");
    }
};

REGISTER_TEST_CLASS(LossesTest)
#include "losses_test.moc"
