// Holds the optimizers to the steps that tests/keras/record_updates.py recorded from Keras, and checks what surrounds
// them: lost updates, hazards, weight averages and the patterns that leave variables out.

#include "engine/diagnostics/hazards/hazards.h"
#include "engine/io/array_files.h"
#include "engine/io/json.h"
#include "engine/io/keras/optimizer_variables.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr Policy kPureBfloat16{kBfloat16, kBfloat16};

/// The recorded cases, and the batches that lead to their gradients.
class RecordedUpdates {
public:
    static constexpr int64_t kSteps = 6;

    RecordedUpdates() {
        for (NamedArray& each : loadNpz(folder_ / "updates.npz")) arrays_[each.name] = std::move(each.array);
    }

    std::vector<JsonCursor> cases() const { return JsonCursor(cases_).items(); }
    Weights weights() const { return {{"out/kernel", arrays_.at("kernel")}, {"out/bias", arrays_.at("bias")}}; }

    Batch batch(int64_t step, float gain = 1) const {
        const auto of = [&](const char* name) {
            Array rows = selectRows(arrays_.at(name), std::vector{step - 1});
            rows.shape = withoutBatch(rows.shape);
            for (float& value : std::get<std::vector<float>>(rows.values)) value *= gain;
            return rows;
        };
        return {4, {{"x", of("x")}}, {{"out", of("y")}}};
    }

    /// Returns the values of the next case.
    std::vector<double> takeExpected(int64_t count) {
        std::vector<double> values(count);
        for (double& value : values) value = arrays_.at("expected").at(taken_++);
        return values;
    }

private:
    Path folder_ = Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/keras/3.16";
    Value cases_ = parseJson(contentsOf(folder_ / "updates.json"));
    Weights arrays_;
    int64_t taken_ = 0;
};

Task denseTask(const ClassConfig& optimizer) {
    return makeTask(chain({6}, {{"out", "Dense", {{"units", 4}}}}),
                    {.optimizer = optimizer, .losses = {{"out", {"MeanAbsoluteError"}}}});
}

/// Returns the weights, and then what an export lists as optimizer.variables.
std::vector<double> stateAsInKeras(Trainer& trainer, const ClassConfig& optimizer, bool scalesLoss) {
    std::vector<Array> arrays = listOptimizerState(
        {optimizer, {{"out/kernel", {6, 4}}, {"out/bias", {4}}}, {3, 16}, scalesLoss}, trainer.optimizerState(), 1);
    arrays.insert(arrays.begin(), {weightOf(trainer, "out/kernel"), weightOf(trainer, "out/bias")});
    std::vector<double> values;
    for (const Array& array : arrays) std::ranges::copy(valuesOf(array), std::back_inserter(values));
    return values;
}

std::string firstDifference(const std::vector<double>& found, const std::vector<double>& wanted, double tolerance) {
    if (found.size() != wanted.size()) return fmt::format("{} values, not {}", found.size(), wanted.size());
    for (size_t i = 0; i < found.size(); ++i) {
        if (found[i] == wanted[i]) continue;
        if (std::isinf(wanted[i]) || !(std::abs(found[i] - wanted[i]) <= tolerance * (std::abs(wanted[i]) + 0.01)))
            return fmt::format("value {} is {}, not {}", i, found[i], wanted[i]);
    }
    return "";
}

}  // namespace

class KerasUpdatesTest : public OnEveryBackend {
    Q_OBJECT

    /// Returns how the case differs from Keras's result, or nothing.
    std::string replay(const RecordedUpdates& recorded, const JsonCursor& given, Framework framework,
                       const std::vector<double>& wanted) {
        const ClassConfig optimizer{given["class"].string(), given["config"].config()};
        const Policy policy = Policy::parse(given["format"].string());
        LossScaleSettings scaling = kUnscaled;
        if (given["fixed"]) scaling = {.mode = LossScaleMode::Fixed, .initial = given["fixed"].number()};
        if (given["dynamic"]) scaling = {.mode = LossScaleMode::Dynamic, .initial = given["dynamic"].number()};
        Trainer trainer = trainerOf(denseTask(optimizer), {policy, {}, UpdateMode::Nearest, framework},
                                    given["config"]["learning_rate"].number(), recorded.weights(), scaling);
        const int64_t failsAt = given["fails_at"] ? given["fails_at"].integer(1, RecordedUpdates::kSteps) : 0;
        for (int64_t step = 1; step <= RecordedUpdates::kSteps; ++step) {
            const Batch batch = recorded.batch(step, given["gain"] ? static_cast<float>(given["gain"].number()) : 1);
            trainer.probe(batch, step);
            const StepResult result = trainer.step(batch, step);
            const bool blamesOutput = result.cause && result.cause->layer == "out";
            if (step == failsAt)
                return result.outcome == StepOutcome::UpdateOverflowed && blamesOutput ? "" : "no failure";
            if (result.cause) return result.cause->message;
            if (step == 3) trainer.restore(trainer.snapshot());
        }
        // In float32, Keras's 1 - 0.999^t has an error of up to 1e-4. Narrow formats must match in every bit.
        return firstDifference(stateAsInKeras(trainer, optimizer, static_cast<bool>(given["dynamic"])), wanted,
                               policy.variable == kFloat32 ? 5e-4 : 0);
    }

private Q_SLOTS:
    void everyOptimizerTakesKerasSteps() {
        RecordedUpdates recorded;
        std::vector<std::string> faults;
        for (const JsonCursor& given : recorded.cases()) {
            const std::vector<double> wanted = recorded.takeExpected(given["count"].integer(0, 1000));
            for (const Framework framework : {Framework::Keras, Framework::Ideal}) {
                if (framework == Framework::Ideal && given["format"].string() != "float32") continue;
                const std::string fault = replay(recorded, given, framework, wanted);
                if (!fault.empty())
                    faults.push_back(fmt::format("{} {} {}: {}", given.path(), given["format"].string(),
                                                 given["class"].string(), fault));
            }
        }
        QVERIFY2(faults.empty(), joined(faults, "\n").c_str());
    }

    void replicasTakeTheSameSteps() {
        const RecordedUpdates recorded;
        for (const OptimizerSpec& spec : optimizerClasses()) {
            const ClassConfig optimizer{spec.className,
                                        {{"use_ema", true}, {"ema_overwrite_frequency", 2}, {"clipnorm", 0.1}}};
            const auto stateUnder = [&](int64_t replicas, Strategy strategy) {
                Task task = denseTask(optimizer);
                std::tie(task.replicas, task.strategy) = std::pair(replicas, strategy);
                Trainer trainer = trainerOf(task, underKeras({}), 0.03, recorded.weights());
                for (int64_t step = 1; step <= 3; ++step) {
                    trainer.step(recorded.batch(step), step);
                    trainer.restore(trainer.snapshot());
                }
                return stateAsInKeras(trainer, optimizer, false);
            };
            // The gradients are exact, however they are summed.
            const std::vector<double> alone = stateUnder(1, Strategy::Mirrored);
            for (const Strategy strategy : {Strategy::Mirrored, Strategy::CentralStorage})
                QCOMPARE(firstDifference(stateUnder(2, strategy), alone, 0), std::string());
        }
    }

    void adamInBfloat16LosesEveryUpdate() {
        Trainer trainer = trainerOf(linearTask({}), underKeras(kPureBfloat16), 0.25, startingAt({1}));
        QCOMPARE(trainer.step(withGradient({1}), 1).lostUpdates(), std::optional(1.0));
        QCOMPARE(kernelOf(trainer)[0], 1.0);
    }

    void optionsThatKerasLacksComputeInFloat32() {
        const RecordedUpdates recorded;
        for (const Policies& policies : {Policies{kPureBfloat16, {}, UpdateMode::Kahan, Framework::Keras},
                                         Policies{kPureBfloat16, {}, UpdateMode::Stochastic, Framework::Keras},
                                         underKeras(Policy::parse("bfloat16+slots:float32"))}) {
            QVERIFY(weightAfter(1, 1, trainerOf(linearTask({}), policies, 0.25, startingAt({1}))) < 0.76);
            for (const OptimizerSpec& spec : optimizerClasses()) {
                Trainer trainer =
                    trainerOf(denseTask({spec.className, {{"use_ema", true}}}), policies, 1, recorded.weights());
                QVERIFY(!trainer.step(recorded.batch(1), 1).cause);
            }
        }
    }

    void saturationAppliesToEachStep() {
        for (const OptimizerKind kind : {OptimizerKind::Adam, OptimizerKind::Nadam}) {
            const auto outcomeUnder = [&](const char* policy) {
                Trainer trainer =
                    trainerOf(linearTask({.kind = kind}), underKeras(Policy::parse(policy)), 0.01, startingAt({1}));
                return trainer.step(withGradient({300}), 1).cause.has_value();
            };
            QVERIFY(outcomeUnder("float16"));
            QVERIFY(!outcomeUnder("float16+saturate"));
        }
    }

    void aNormPastFloat32IsInfiniteUnderKeras() {
        const auto weightUnder = [&](Clipping clipping, const Policies& policies) {
            const Task task = linearTask({.kind = OptimizerKind::Sgd, .clipping = clipping, .clipLimit = 1});
            return weightAfter(1, 0x1p70, trainerOf(task, policies, 1, startingAt({0})));
        };
        QCOMPARE(weightUnder(Clipping::GlobalNorm, {}), -1.0);
        QVERIFY(std::isnan(weightUnder(Clipping::GlobalNorm, underKeras({}))));
        QCOMPARE(weightUnder(Clipping::Norm, underKeras({})), 0.0);
    }

    void theAveragesReplaceTheWeightsWhenAsked() {
        const Task task = linearTask({.kind = OptimizerKind::Sgd, .averaging = {true, 0.5}});
        Trainer trainer = trainerOf(task, {}, 1, startingAt({8}));
        for (int64_t step = 1; step <= 3; ++step) trainer.step(withGradient({2}), step);
        QCOMPARE(kernelOf(trainer)[0], 2.0);
        trainer.adoptAverages();
        QCOMPARE(kernelOf(trainer)[0], 3.5);  // Of 6, 4 and 2.
    }
};

class OptimizerSettingsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aBetaThatRoundsToOneIsAHazardWhoseFixKerasHas() {
        const Graph graph = chain({4}, {{"out", "Dense", {{"units", 3}}}});
        TrainingConfig training{.optimizer = {"Adam", {{"learning_rate", 0.1}}},
                                .losses = {{"out", {"MeanSquaredError"}}}};
        Variant variant{"", underKeras(kPureBfloat16)};
        const auto lostUpdates = [&] {
            const LoweredModel model = lowerChecked(graph, variant.policies, {.training = true});
            std::vector<Hazard> all =
                findHazards({graph, model, {}, training, variant, {}, makeReferenceBackend()->info()});
            std::erase_if(all, [](const Hazard& hazard) { return hazard.kind != HazardKind::LostUpdates; });
            return all;
        };
        const std::vector<Hazard> found = lostUpdates();
        QCOMPARE(found.size(), size_t{1});
        VERIFY_CONTAINS(QString::fromStdString(found[0].message), "beta_2 of 0.999 rounds to 1");
        bool standardize = false;
        found[0].fix({variant, training, standardize});
        QCOMPARE(variant.policies.global, kMixedBfloat16);
        variant.policies = {kPureBfloat16};
        QVERIFY(lostUpdates().empty());
    }

    void patternsMatchAsInPython() {
        for (const char* pattern :
             {"", "bias", "^moving_", "(gamma|bias)_\\d+$", "[^a-c]b?i", "g_(?:x*)*b.+?", "\\w[_-]1"})
            QVERIFY2(NamePattern(pattern).occursIn("moving_bias_12"), pattern);
        for (const char* pattern : {"^bias", "bias$", "Bias", "\\d\\d\\d", "g\\.b", "[x-z]", "_x+b", "\\W"})
            QVERIFY2(!NamePattern(pattern).occursIn("moving_bias_12"), pattern);
    }

    void noPatternHangsOrCrashes() {
        QVERIFY(!NamePattern("((a*)*)*(a|aa)+b").occursIn(std::string(5000, 'a')));
        for (const std::string& pattern : std::vector<std::string>{"(", ")", "[a", "a**", "a{2}", "(?=a)", "\\1", "\\",
                                                                   "[z-a]", std::string(100'000, '(')})
            VERIFY_CONTAINS(refusalOf([&] { std::ignore = NamePattern(pattern); }), "pattern");
    }
};

REGISTER_TEST_CLASS(KerasUpdatesTest)
REGISTER_TEST_CLASS(OptimizerSettingsTest)
#include "keras_updates_test.moc"
