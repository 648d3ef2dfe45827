#include <random>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/run_verdict.h"
#include "tests/support/experiments.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// A convolutional, recurrent or plain model of random depth, in which a fault can be planted.
class RandomModel {
public:
    explicit RandomModel(uint64_t seed)
        : random_(seed), seed_(seed), sample_(std::array<Shape, 3>{{{12}, {6, 6, 1}, {5, 3}}}[seed % 3]) {
        const bool isImage = sample_.size() == 3;
        for (size_t block = 0, blocks = 3 + below(4); block < blocks; ++block) {
            const Config shared{{"activation", std::array{"relu", "tanh", "gelu", "linear"}[below(4)]}};
            const auto width = static_cast<int64_t>(8 + below(16));
            Layer& layer =
                layers_.emplace_back(Layer{fmt::format("layer_{}", block), isImage ? "Conv2D" : "Dense", shared});
            if (isImage) layer.config.insert({{"filters", width}, {"kernel_size", 3}, {"padding", "same"}});
            if (!isImage) layer.config["units"] = width;
            weightedLayers_.push_back(layers_.size() - 1);
            const std::vector<Layer> extras{
                {"", "BatchNormalization"}, {"", "LayerNormalization"}, {"", "Dropout", {{"rate", 0.1}}}};
            if (const size_t extra = below(5); extra < extras.size())
                layers_.emplace_back(extras[extra]).name = fmt::format("after_{}", block);
        }
        layers_.push_back(sample_.size() == 2 ? Layer{"gru", "GRU", {{"units", 8}}} : Layer{"flat", "Flatten"});
        layers_.push_back({"head", "Dense", {{"units", 3}}});
    }

    ToyProblem healthy() const { return classification(chain(sample_, layers_), sample_, seed_); }

    /// Either the layer itself is made to misbehave, or it alone is narrow in a model that is too much for its format.
    ToyProblem planted(FindingKind kind, bool aloneNarrow) {
        const size_t index = weightedLayers_[below(weightedLayers_.size())];
        culprit = layers_[index].name;
        const auto insertScale = [&](const char* name, double scale) {
            layers_.insert(layers_.begin() + static_cast<int64_t>(index) + 1,
                           {culprit = name, "Rescaling", {{"scale", scale}}});
        };
        if (kind == FindingKind::ForwardOverflow && !aloneNarrow)
            layers_[index].config["kernel_initializer"] =
                ClassConfig{"RandomUniform", {{"minval", -6e4}, {"maxval", 6e4}}}.asValue();
        if (kind == FindingKind::ForwardOverflow && !aloneNarrow)
            layers_[index].config["bias_initializer"] = ClassConfig{"Constant", {{"value", 6e4}}}.asValue();
        if (kind == FindingKind::ForwardOverflow && aloneNarrow) insertScale("grow", 1e9);
        if (kind == FindingKind::BackwardOverflow && !aloneNarrow) {
            insertScale("grow", 0x1p17);
            insertScale("shrink", 0x1p-17);
            culprit = "grow";
        }
        ToyProblem problem = healthy();
        if (kind == FindingKind::GradientUnderflow && !aloneNarrow) addStarvedBranch(problem.project.graph, index);
        Variant& variant = problem.project.variants[0];
        if (aloneNarrow) variant.policies = {{}, {{culprit, kMixedFloat16}}};
        if (kind == FindingKind::BackwardOverflow && aloneNarrow) problem.project.training.losses[0].weight = 1e12;
        if (kind == FindingKind::BackwardOverflow && !aloneNarrow)
            variant.lossScale = {.mode = LossScaleMode::Fixed, .initial = 4096};
        if (kind == FindingKind::GradientUnderflow && aloneNarrow) problem.project.training.losses[0].weight = 1e-14;
        if (kind == FindingKind::LostUpdates) {
            variant.policies = {aloneNarrow ? Policy{} : kMixedBfloat16, {{culprit, Policy::parse("bfloat16")}}};
            problem.project.training.optimizer = {"SGD", {{"learning_rate", 1e-4}}};
        }
        if (kind == FindingKind::BadData) {
            row = static_cast<int64_t>(below(256));
            std::get<std::vector<double>>(
                problem.rows.training.inputs["x"].values)[row * elementCount(sample_) + below(12)] = NAN;
            culprit = "x";
        }
        return problem;
    }

    std::string culprit;  // NOLINT(misc-non-private-member-variables-in-classes)
    int64_t row = 0;      // NOLINT(misc-non-private-member-variables-in-classes)

private:
    /// Adds a branch whose values are ordinary, but whose gradients are tiny once they flow back through "shrink".
    void addStarvedBranch(Graph& graph, size_t index) {
        const Source from{layers_[index].name};
        const Source side = graph.add({"side", "Dense", {{"units", 1}}}, {from});
        const Source shrunk = graph.add({culprit = "shrink", "Rescaling", {{"scale", 1e-18}, {"offset", 0.5}}}, {side});
        const Source sum = graph.add({"sum", "Add"}, {from, shrunk});
        graph.findNode(layers_[index + 1].name)->ports[kMainPort] = {sum};
    }

    size_t below(size_t count) { return random_() % count; }

    std::mt19937_64 random_;
    uint64_t seed_;
    Shape sample_;
    std::vector<Layer> layers_;
    std::vector<size_t> weightedLayers_;  // The indices of the layers that have weights.
};

EventRecord causeIn(const RunLog& run) {
    return explain(run).cause.value_or(EventRecord::notice(0, "nothing was found"));
}

QString kindOf(const EventRecord& event) {
    return QString::fromStdString(event.finding ? kFindingKinds.of(event.finding->kind) : event.message);
}

/// One row is so large that it overflows float16 in "scale", and in "large" after it.
ToyProblem withOneHugeRow() {
    ToyProblem problem = classification(chain({6}, {{"scale", "Rescaling", {{"scale", 100.0}}},
                                                    {"large", "Dense", {{"units", 8}}},
                                                    {"norm", "LayerNormalization"},
                                                    {"head", "Dense", {{"units", 3}}}}),
                                        {6}, 1);
    std::fill_n(std::get<std::vector<double>>(problem.rows.training.inputs["x"].values).begin() + 100L * 6, 6, 2e4);
    problem.project.training.shuffle = false;
    problem.project.variants[0].lossScale.initial = 1024;
    return problem;
}

}  // namespace

class ExplainTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    Path save(ToyProblem problem, const std::string& name) {
        saveNpz(folder_ / (name + ".npz"),
                {{"x", problem.rows.training.inputs.at("x")}, {"y", problem.rows.training.targets.begin()->second}});
        problem.project.data = {folder_ / (name + ".npz")};
        saveProject(problem.project, folder_ / (name + ".mantissa"));
        return folder_ / (name + ".mantissa");
    }

    static Safety safetyOverSeeds(ToyProblem problem, size_t variant) {
        std::vector<Evidence> runs;
        for (; runs.size() < 4; ++problem.project.training.seed)
            runs.push_back(evidenceOf(trainOn(problem).runs.at(variant)));
        return judge(runs).safety;
    }

private Q_SLOTS:
    void aPlantedFaultIsNamedWithItsLayerAndKind() {
        using enum FindingKind;
        for (uint64_t seed = 0; seed < 60; ++seed) {
            const FindingKind kind =
                std::array{ForwardOverflow, BackwardOverflow, GradientUnderflow, LostUpdates, BadData}[seed % 5];
            RandomModel model(seed);
            const EventRecord cause = causeIn(trainOn(model.planted(kind, seed % 2 == 0)).runs[0]);
            const std::string wanted = fmt::format("{}: {} in {}", seed, kFindingKinds.of(kind), model.culprit);
            QCOMPARE(
                QString::fromStdString(fmt::format("{}: {} in {}", seed, kindOf(cause).toStdString(), cause.layer)),
                wanted.c_str());
            if (kind == BadData) QCOMPARE(cause.finding.value_or(Finding{}).row.value_or(-1), model.row);
        }
    }

    // By chance, one run in about 200 ends too far from its twin. That may happen here once, if more seeds clear it.
    void healthyModelsRaiseNoAlarm() {
        int unlucky = 0;
        for (uint64_t seed = 100; seed < 130; ++seed) {
            ToyProblem problem = RandomModel(seed).healthy();
            problem.project.variants.push_back({"bf16", {kMixedBfloat16}});
            problem.project.training.steps = 60;
            problem.project.training.probeEvery = 10;
            for (size_t variant = 0; const RunLog& run : trainOn(problem).runs) {
                QVERIFY(run.totals.status == RunStatus::Finished && run.probes.size() >= 7);
                for (const EventRecord& event : run.events) {
                    if (kindOf(event) == "scale-probing") continue;
                    QCOMPARE(kindOf(event), "rounding-error");
                    QVERIFY(++unlucky == 1 && safetyOverSeeds(problem, variant) != Safety::Unsafe);
                }
                ++variant;
            }
        }
    }

    void aCauseGivesItsTensorValueAndLimit() {
        ToyProblem problem = withOneHugeRow();
        const Finding finding = causeIn(trainOn(problem).runs[0]).finding.value_or(Finding{});
        QVERIFY(finding.tensor == "its output" && finding.value == 2e6 && finding.format == kFloat16);

        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[40L * 6] = 7e4;
        const EventRecord cast = causeIn(trainOn(problem).runs[0]);
        QCOMPARE(cast.finding.value_or(Finding{}).tensor, "its input");
        VERIFY_CONTAINS(
            cast.message.c_str(),
            "Step 2 skipped: a value in scale reached 70,000; float16 ends at 65,504. That value is in row 40.");
    }

    void theStepOfAFirstOverflowIsProbedAsItWas() {
        ToyProblem problem = withOneHugeRow();
        problem.project.training.steps = 20;
        const RunLog plain = trainOn(problem, {.probes = false}).runs[0];
        for (const int64_t queued : {0, 4}) {
            const RunLog run = trainOn(problem, {.stepsPerExecution = queued}).runs[0];
            QCOMPARE(std::ranges::count(run.probes, 4, &ProbeRecord::step), 1);
            const ProbeRecord& probe = *run.probeAt(4);
            QCOMPARE(probe.lossScale, 1024);
            QCOMPARE(probe.find("scale")->outputs.largest, 2e6);
            QCOMPARE(probe.find("scale")->outputs.overflowed, 6);
            QVERIFY(std::ranges::is_sorted(run.probes, {}, &ProbeRecord::step));
            QCOMPARE(run.steps.back().loss, plain.steps.back().loss);
        }
        problem.project.training.probeEvery = 1000;
        QCOMPARE(trainOn(problem).runs[0].probes.size(), 1);
    }

    void aScaleThatOnlyFallsIsPointedOutAndASawToothIsNot() {
        ToyProblem problem = withOneHugeRow();
        problem.project.training.steps = 100;
        QVERIFY(firstFindingOfKind(trainOn(problem).runs[0], FindingKind::FallingScale) != nullptr);
        problem = RandomModel(3).healthy();
        problem.project.training.steps = 100;
        problem.project.variants[0].lossScale = {.initial = 0x1p30, .growthInterval = 3};
        const RunLog run = trainOn(problem).runs[0];
        QVERIFY(run.totals.skippedSteps > 20 && firstFindingOfKind(run, FindingKind::FallingScale) == nullptr);
    }

    void whatOverflowsOrVanishesWithoutASkipIsPointedOut() {
        ToyProblem problem = twelveLayerProblem();
        problem.project.variants[0].policies.global = Policy::parse("mixed_float16+saturate");
        const RunLog saturated = trainOn(problem).runs[0];
        QVERIFY(firstFindingOfKind(saturated, FindingKind::SilentOverflow) != nullptr &&
                firstFindingOfKind(saturated, FindingKind::SilentOverflow)->layer == "up");

        problem = classification(
            chain({6}, {{"tiny",
                         "Dense",
                         {{"units", 8}, {"kernel_initializer", ClassConfig{"Constant", {{"value", 1e-9}}}.asValue()}}},
                        {"head", "Dense", {{"units", 3}}}}),
            {6}, 1);
        const EventRecord flushed = causeIn(trainOn(problem).runs[0]);
        QCOMPARE(kindOf(flushed), "value-underflow");
        VERIFY_CONTAINS(flushed.message.c_str(), "in tiny, its kernel loses 100%");
    }

    void kahanSummationAndStochasticRoundingLoseNothing() {
        ToyProblem problem = RandomModel(3).planted(FindingKind::LostUpdates, true);
        for (const UpdateMode mode : {UpdateMode::Kahan, UpdateMode::Stochastic}) {
            problem.project.variants[0].policies.update = mode;
            QVERIFY(!explain(trainOn(problem).runs[0]).cause);
        }
    }

    void whatWouldFailElsewhereIsNoAllClear() {
        const auto found = [](const ToyProblem& problem, FindingKind kind) {
            const RunLog run = trainOn(problem).runs[0];
            return firstFindingOfKind(run, kind) == nullptr ? EventRecord{} : *firstFindingOfKind(run, kind);
        };
        const auto attention = [](double scale) {
            ToyProblem problem =
                classification(chain({4, 3}, {{"scale", "Rescaling", {{"scale", scale}}},
                                              {"attend", "MultiHeadAttention", {{"num_heads", 2}, {"key_dim", 4}}},
                                              {"norm", "LayerNormalization"},
                                              {"flat", "Flatten"},
                                              {"head", "Dense", {{"units", 3}}}}),
                               {4, 3}, 1);
            problem.project.variants[0].lossScale.initial = 1;
            return problem;
        };
        QCOMPARE(found(attention(2000), FindingKind::AttentionScores).layer, "attend");
        QCOMPARE(found(attention(20), FindingKind::AttentionScores).layer, "");

        ToyProblem regression = classification(chain({6}, {{"head", "Dense", {{"units", 1}}}}), {6}, 1);
        regression.project.training.losses[0].loss = {"MeanSquaredError"};
        regression.project.variants[0].lossScale.initial = 1;
        for (Batch* rows : {&regression.rows.training, &regression.rows.validation})
            rows->targets["head"] = randomArray({rows->rows, 1}, 1, 300, 400);
        VERIFY_CONTAINS(found(regression, FindingKind::LossIntermediate).message.c_str(),
                        "a squared error in the loss on head reached 1");

        ToyProblem confident =
            classification(chain({6}, {{"scale", "Rescaling", {{"scale", 50.0}}},
                                       {"head", "Dense", {{"units", 3}, {"activation", "softmax"}}}}),
                           {6}, 1);
        confident.project.training.losses[0].loss.config.clear();
        confident.project.variants[0].lossScale.initial = 1;
        VERIFY_CONTAINS(found(confident, FindingKind::LossIntermediate).message.c_str(), "zero in float16");
        QCOMPARE(found(twelveLayerProblem(), FindingKind::PoisonedStatistics).layer, "batch_norm");
        ToyProblem inKeras = twelveLayerProblem();
        inKeras.project.variants[0].policies.framework = Framework::Keras;
        QCOMPARE(found(inKeras, FindingKind::RuinedStatistics).layer, "batch_norm");

        ToyProblem tiny = attention(1);
        tiny.project.graph.findLayer("norm")->config["epsilon"] = 1e-12;
        QCOMPARE(ProgramRun(folder_, {"train", save(tiny, "epsilon").c_str()}).finish(), 0);
        const Config finding = ProgramRun(folder_, {"explain", "last", "--json"})
                                   .lines()
                                   .at(0)
                                   .at("findings")
                                   .as<Value::List>()
                                   .at(0)
                                   .as<Config>();
        QVERIFY(finding.at("kind") == "epsilon" && finding.at("layer") == "norm");
    }

    void aFixWidensUntilTheValueFitsAndTheRunCarriesOn() {
        for (const int64_t queued : {0, 4}) {
            bool asked = false;
            const RunLog run =
                trainOn(withOneHugeRow(), {.stepsPerExecution = queued,
                                           .watch =
                                               [&](RunControl& control, const Record& record) {
                                                   const auto* const event = std::get_if<EventRecord>(&record.body);
                                                   if (event != nullptr && !std::exchange(asked, true))
                                                       control.change({.layersToFix = {{0, event->layer}}});
                                               }})
                    .runs[0];
            const EventRecord& fix = run.events.at(1);
            QCOMPARE(fix.change.value_or(Change{}).policies.value_or(Policies{}).overrides,
                     (LayerPolicies{{"scale", {}}, {"large", {}}, {"norm", {}}}));
            VERIFY_CONTAINS(fix.message.c_str(), "the loss scale 1,024. The batch of step 4 now has finite gradients");
            QVERIFY(run.totals.status == RunStatus::Finished && run.totals.skippedSteps == 1 &&
                    run.steps.back().lossScale == 1024);
        }
    }

    void aFixOfAnEndedRunEqualsWideningAtThatStep() {
        ToyProblem problem = withOneHugeRow();
        problem.project.variants[0].lossScale.mode = LossScaleMode::Off;
        const std::string path = save(problem, "huge");
        QCOMPARE(ProgramRun(folder_, {"train", path.c_str()}).finish(), 1);
        const Config cause = ProgramRun(folder_, {"explain", "last", "--json"}).lines().at(0);
        QVERIFY(cause.at("step") == 4 && cause.at("layer") == "scale" && cause.at("pass") == "forward" &&
                cause.at("value") == 2e6 && cause.at("limit") == 65504);

        const std::vector<Config> fixed =
            ProgramRun(folder_, {"explain", "last", "--fix", "--json", "--save", "fixed.mantissa"}).lines();
        const std::vector<Config> byHand =
            ProgramRun(folder_, {"train", path.c_str(), "--json", "--at", "3:layer-policy=scale=float32", "--at",
                                 "3:layer-policy=large=float32", "--at", "3:layer-policy=norm=float32"})
                .lines();
        QCOMPARE(fixed.size(), 22U);
        QVERIFY(std::ranges::equal(std::span(fixed).first(21), std::span(byHand).subspan(3, 21)));
        QVERIFY(fixed.back().at("status") == "finished" && fixed.back().at("steps") == 24 &&
                fixed.back().at("parent") == cause.at("run"));
        QCOMPARE(openModel(folder_ / "fixed.mantissa").variants[0].policies.overrides.size(), 3U);
    }

    void whatWideningCannotCureIsRefusedWithItsCause() {
        ToyProblem problem = withOneHugeRow();
        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[7L * 6] = NAN;
        QCOMPARE(ProgramRun(folder_, {"train", save(problem, "nan").c_str(), "--steps", "3"}).finish(), 0);
        for (const auto& [arguments, cause] : {std::pair{"--fix", "in row 7. No scale and no format can cure it"},
                                               {"--step 2", "was not skipped. These were: 1."},
                                               {"--step 9", "has only 3 steps"}}) {
            ProgramRun run(folder_, QStringList{"explain", "last"} + QString(arguments).split(' '));
            QCOMPARE(run.finish(), 2);
            VERIFY_CONTAINS(run.errors, cause);
        }
        QCOMPARE(ProgramRun(folder_, {"explain", "last", "--layers", "--json"}).lines().size(), 4U);
    }

    void aFixWorksOnAModelThatCameWithWeights() {
        const Path folder = oracleCase("dense_relu");
        ProgramRun(folder_, {"train", (folder / "model.keras").c_str(), "--data", (folder / "data.npz").c_str(),
                             "--policy", "mixed_float16", "--loss-scale", "1e9", "--steps", "5"})
            .finish();
        const Config summary = ProgramRun(folder_, {"explain", "last", "--fix", "--json"}).lines().at(5);
        QVERIFY(summary.at("status") == "finished" && summary.at("skipped_steps") == 0);
    }

    void aValidationThatIsNotFiniteHasItsCause() {
        for (const auto& [value, cause] :
             {std::pair<double, const char*>{
                  1e6, "a value in head reached 1,000,000; float16 ends at 65,504. That value is in row 50."},
              {NAN, "the data for x holds NaN or infinity, in row 50."}}) {
            ToyProblem problem = classification(chain({6}, {{"head", "Dense", {{"units", 3}}}}), {6}, 1);
            std::get<std::vector<double>>(problem.rows.validation.inputs["x"].values)[50L * 6] = value;
            const RunLog run = trainOn(problem).runs[0];
            VERIFY_CONTAINS(causeIn(run).message.c_str(),
                            QString("The validation after step 8 is not finite: ") + cause);
            QCOMPARE(run.events.size(), 1U);
        }
    }

    void aTablesRowIsNamedByItsLine() {
        std::string table = "a,b,kind\n";
        for (int row = 0; row < 60; ++row)
            table += fmt::format("{}.5,{}.5,{}\n", row == 41 ? 90000 : row % 7, row % 5, row % 2 == 0 ? "even" : "odd");
        folder_.write("table.csv", table);
        ProgramRun(folder_, {"train", "--data", "table.csv", "--target", "kind", "--policy", "mixed_float16", "--set",
                             "data.standardize=false", "--epochs", "1", "--validation-split", "0"})
            .finish();
        ProgramRun explained(folder_, {"explain", "last"});
        QCOMPARE(explained.finish(), 0);
        VERIFY_CONTAINS(explained.output, "That value is in line 43.");
    }

    void withoutProbesThereIsNoAllClear() {
        VERIFY_CONTAINS(explain(trainOn(RandomModel(3).healthy(), {false}).runs[0]).summary.c_str(),
                        "would not have been seen");
    }
};

REGISTER_TEST_CLASS(ExplainTest)
#include "explain_test.moc"
