#include <random>

#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/step_profile.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/runs/comparison/text_tables.h"
#include "tests/support/experiments.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Advice adviceOn(const ToyProblem& problem, const char* policy, const AdviceLimits& limits = {.steps = 24},
                const Cancelled& cancelled = {}) {
    const Project& project = problem.project;
    ArraySource source = problem.source();
    return advise({project.graph, *project.weights, project.training, {"", {Policy::parse(policy)}}, limits, cancelled},
                  source, *makeCpuBackend());
}

QString layersKeptInFloat32(const Advice& advice) {
    QStringList layers;
    for (const Advice::KeptLayer& kept : advice.kept) layers << kept.layer.c_str();
    return layers.join(' ');
}

}  // namespace

class CompareTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    /// Runs `mantissa sweep` with a small net on the spirals, which narrow weights learn badly.
    std::vector<Config> sweep(const QString& arguments, QString* errors = nullptr) {
        ProgramRun run(
            folder_,
            QString("sweep --data generated:spirals --validation-split 0.3 --steps 300 --json --threads 1 " + arguments)
                .split(' '));
        std::vector<Config> lines = run.lines();
        if (errors != nullptr) *errors = run.errors;
        return lines;
    }

private Q_SLOTS:
    void criticalValuesOfStudentsTMatchTheTables() {
        for (const auto& [degreesOfFreedom, limit] :
             {std::pair{1, 12.706}, {2, 4.303}, {3, 3.182}, {4, 2.776}, {9, 2.262}, {30, 2.042}, {1000, 1.962}})
            VERIFY_NEAR(studentTCriticalValue(0.95, degreesOfFreedom), limit, 5e-4);
        const Gap gap = gapBetween(std::array{1.0, 2.0, 3.0}, std::array{5.0, 6.0, 7.0});
        QVERIFY(gap.size == -4 && gap.spread == 1 && gap.isSignificant());
        VERIFY_NEAR(gap.high, -4 + 2.776445 * std::sqrt(2.0 / 3), 1e-5);
    }

    void chanceIsCalledAGapOneTimeInTwenty() {
        std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
        std::normal_distribution<double> normal;
        const auto draw = [&] { return std::array{normal(random), normal(random), normal(random)}; };
        int called = 0;
        for (int i = 0; i < 4000; ++i) called += gapBetween(draw(), draw()).isSignificant() ? 1 : 0;
        VERIFY_NEAR(called / 4000.0, 0.05, 0.012);
    }

    void float32IsNoDifferentFromItselfAndE8m2IsWorse() {
        QString errors;
        const std::vector<Config> groups = sweep("--seeds 4 --vary policy=float32,e8m2", &errors);
        QCOMPARE(groups.size(), 3U);
        QVERIFY(groups[0].at("verdict") == "no different" && groups[0].at("gap") == 0 &&
                groups[0].at("emulated") == false);
        QVERIFY(groups[1].at("verdict") == "worse" && groups[1].at("emulated") == true);
        QVERIFY(groups[2].at("verdict") == "baseline" && groups[2].at("seeds") == 4);
        VERIFY_CONTAINS(errors, "8 runs, of which the store has 0");

        // These runs have other seeds, so that the gap is chance and not zero.
        const Config others = sweep(
                                  "--seeds 4 --seed 50 --no-twin --policy float32 --set variants.0.name=again --set "
                                  "variants.0.policy=float32")
                                  .at(0);
        QStringList arguments{"compare", "--json"};
        for (const Config& group : {groups[0], others}) {
            for (const Value& id : group.at("runs").as<Value::List>()) arguments << QString::number(id.number());
        }
        const Config again = ProgramRun(folder_, arguments).lines().at(1);
        QVERIFY(again.at("variant") == "again" && again.at("verdict") == "no different" && again.at("gap") != 0);
    }

    void aSweepDoesOnlyWhatIsMissing() {
        QString errors;
        const std::vector<Config> groups = sweep("--seeds 5 --vary policy=e8m2,float32", &errors);
        VERIFY_CONTAINS(errors, "10 runs, of which the store has 8");
        QCOMPARE(groups.at(0).at("runs").as<Value::List>().front(), 2);
        QCOMPARE(sweep("--seeds 5 --vary policy=e8m2,float32", &errors), groups);
        VERIFY_CONTAINS(errors, "of which the store has 10");
        sweep("--seeds 1 --vary policy=e8m2 --batch-size 16", &errors);
        VERIFY_CONTAINS(errors, "of which the store has 0");
    }

    void aComparisonShowsSettingsLayersAndDisagreements() {
        Store store(folder_ / "runs.sqlite", Store::Access::Existing);
        const Comparison comparison({ComparedRun::load(store, 1), ComparedRun::load(store, 2)});
        QCOMPARE(settingsTable(comparison), (TextTable{{"Setting", "float32", "e8m2"}, {"policy", "float32", "e8m2"}}));
        VERIFY_CONTAINS(comparison.groups[1].message.c_str(), "One seed cannot tell");
        VERIFY_CONTAINS(joined(resultsTable(comparison)[2]).c_str(), "ms (emulated)");
        for (const auto& row : LayerComparison(comparison, measures()[1]).values)
            QVERIFY(row[0] == 0.0 && row[1] > 0.01);

        const PredictionsRecord &wide = comparison.runs[0].log.predictions,
                                &narrow = comparison.runs[1].log.predictions;
        double right = 0;
        size_t differing = 0;
        for (size_t i = 0; i < narrow.own.size(); ++i) {
            right += narrow.own[i] == narrow.targets[i] ? 1 : 0;
            differing += narrow.own[i] != wide.own[i] ? 1 : 0;
        }
        VERIFY_NEAR(right / static_cast<double>(narrow.own.size()), comparison.groups[1].scores.at(0), 1e-6);
        QVERIFY(differing > 0 && wide.own == wide.twin);
        QCOMPARE(findDisagreements(comparison, 10'000).table.size(), differing + 1);
    }

    void aSweepVariesAnySettingAndSharesTwinsWhereItCan() {
        Project project = smallProject(folder_.path());
        project.variants.resize(1);
        const std::vector<Project> bits = planSweep(
            project, {SweepParameter::parse("mantissa-bits=2, 7,2"), SweepParameter::parse("loss_scale=off,1024")}, 2);
        QCOMPARE(bits.size(), 2U);
        QVERIFY(bits[1].training.seed == 1 && bits[1].variants.size() == 4);
        QCOMPARE(bits[0].variants[1].name, "mixed_e8m2, loss_scale=1024");
        QVERIFY(bits[0].variants[1].lossScale.initial == 1024 && bits[0].variants[2].policies.global == kMixedBfloat16);
        const std::vector<Project> kernels =
            planSweep(project, {SweepParameter::parse("model.layers.conv.config.kernel_size=[1,3],2")}, 1);
        QCOMPARE(kernels.at(0).graph.findLayer("conv")->config.at("kernel_size"), Value(Value::List{1, 3}));
        QCOMPARE(kernels.size(), 2U);
        for (const auto& [given, cause] : {std::pair{"policy", "KEY=A,B"},
                                           {"policy=float32,", "is empty"},
                                           {"speed=1", "not a setting"},
                                           {"training.seed=1,2", "seeds are counted"},
                                           {"mantissa_bits=x", "whole number"},
                                           {"learning_rate=fast", "learning_rate"},
                                           {"training.batch_size=0", "batch_size"}}) {
            const char* const parameter = given;
            VERIFY_CONTAINS(refusalOf([&] { planSweep(project, {SweepParameter::parse(parameter)}, 1); }), cause);
        }
        VERIFY_CONTAINS(refusalOf([&] { planSweep(project, {SweepParameter::parse("update=nearest,kahan")}, 600); }),
                        "the limit is 1000");
    }

    void adviceKeepsExactlyTheLayersThatCannotRunInFloat16() {
        ToyProblem problem = twelveLayerProblem();
        const Advice advice = adviceOn(problem, "mixed_float16");
        QCOMPARE(advice.outcome, Advice::Outcome::Found);
        QCOMPARE(layersKeptInFloat32(advice), "up large down");
        VERIFY_CONTAINS(advice.kept.at(1).evidence.c_str(), "a value in large reached");
        problem.project.variants = {advice.variant.value_or(Variant{})};
        QCOMPARE(trainOn(problem).runs[0].totals.status, RunStatus::Finished);
        QCOMPARE(layersKeptInFloat32(adviceOn(problem, "mixed_bfloat16")), "");

        // Here nothing overflows on the way forward: the values vanish.
        problem.project.graph.findLayer("up")->config["scale"] = 1e-9;
        problem.project.graph.findLayer("down")->config["scale"] = 1e9;
        problem.project.graph.findLayer("large")->config["use_bias"] = false;
        QCOMPARE(layersKeptInFloat32(adviceOn(problem, "mixed_float16")), "up large down");
    }

    void adviceFindsLayersThatOnlyLosePrecision() {
        // An offset of 1,000 leaves bfloat16 steps of 4, which drown the signal and overflow nothing.
        ToyProblem problem = twelveLayerProblem();
        problem.project.graph.findLayer("up")->config = {{"scale", 1.0}, {"offset", 1000.0}};
        *problem.project.graph.findLayer("large") = {"large", "ReLU"};
        problem.project.graph.findLayer("down")->config = {{"scale", 1.0}, {"offset", -1000.0}};
        problem.project.training.optimizer.config = {{"learning_rate", 0.003}};
        const Advice advice = adviceOn(problem, "mixed_bfloat16", {.tolerance = 0.1, .steps = 40});
        QCOMPARE(layersKeptInFloat32(advice), "up large down");
        VERIFY_CONTAINS(advice.kept.at(0).evidence.c_str(), "above float32's");
    }

    void adviceIgnoresAGapThatIsOnlyChance() {
        std::vector<Layer> layers;
        layers.reserve(12);
        for (int i = 0; i < 11; ++i)
            layers.push_back({fmt::format("dense_{}", i), "Dense", {{"units", 24}, {"activation", "relu"}}});
        layers.push_back({"head", "Dense", {{"units", 3}}});
        for (uint64_t seed = 0; seed < 6; ++seed) {
            ToyProblem problem = classification(chain({12}, layers), {12}, seed, 2048);
            problem.project.training.optimizer.config = {{"learning_rate", 0.01}};
            QCOMPARE(layersKeptInFloat32(adviceOn(problem, "mixed_float16", {.steps = 200})), "");
        }
    }

    void aRunThatFailsBesideAHealthyTwinIsWorse() {
        const Config group = sweep("--seeds 2 --policy mixed_float16 --loss-scale 1e12").at(0);
        QVERIFY(group.at("status") == "failed" && group.at("verdict") == "worse");
    }

    void adviceSaysWhenThereIsNone() {
        ToyProblem problem = classification(
            chain({6}, {{"hidden", "Dense", {{"units", 8}}}, {"head", "Dense", {{"units", 3}}}}), {6}, 1);
        const Advice none = adviceOn(
            classification(chain({6}, {{"up", "Rescaling", {{"scale", 1e7}}}, {"head", "Dense", {{"units", 3}}}}), {6},
                           1),
            "mixed_float16");
        QVERIFY(none.outcome == Advice::Outcome::NoneMeets && !none.variant);
        VERIFY_CONTAINS(none.summary.c_str(), "Nothing meets");
        QCOMPARE(adviceOn(problem, "mixed_float16", {.seconds = 1e-9}).outcome, Advice::Outcome::OutOfTime);
        QCOMPARE(adviceOn(problem, "mixed_float16", {}, [] { return true; }).outcome, Advice::Outcome::Stopped);
        VERIFY_CONTAINS(refusalOf([&] { adviceOn(problem, "float32"); }), "nothing to advise on");
        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[0] = NAN;
        QCOMPARE(adviceOn(problem, "mixed_float16").outcome, Advice::Outcome::Float32Fails);
    }

    void adviseSavesAProjectWithTheVariant() {
        Project project = smallProject(folder_.path());
        project.graph = chain({6, 6, 1}, {{"flat", "Flatten"},
                                          {"up", "Rescaling", {{"scale", 1e6}}},
                                          {"norm", "LayerNormalization"},
                                          {"head", "Dense", {{"units", 3}}}});
        saveProject(project, folder_ / "wide.mantissa");
        const Config line = ProgramRun(folder_, {"advise", "wide.mantissa", "--policy", "mixed_float16", "--json",
                                                 "--tolerance", "5%", "--save", "advised.mantissa"})
                                .lines()
                                .at(0);
        QCOMPARE(line.at("layers"), Value(Value::List{"up", "norm"}));
        QCOMPARE(openModel(folder_ / "advised.mantissa").variants.at(0).policies,
                 (Policies{kMixedFloat16, {{"up", {}}, {"norm", {}}}}));
    }

    void aProfilePutsEachOperationDownToItsLayerAndPart() {
        const ToyProblem problem = twelveLayerProblem();
        const std::vector<StepProfile> profiles =
            profileSteps(makeTask(problem.project.graph, problem.project.training),
                         {{"narrow", {Policy::parse("mixed_e8m3")}}, {"float32"}}, {}, problem.source().training(1),
                         *makeCpuBackend());
        const LayerTime &dense = profiles.at(0).layers.at(1), &scale = profiles[0].layers.at(3);
        QVERIFY(dense.layer == "second" && dense.forward > 0 && dense.backward > 0 && dense.casts > 0 &&
                dense.update > 0);
        QVERIFY(scale.layer == "up" && scale.forward > 0 && scale.casts == 0 && scale.update == 0);
        QCOMPARE(profiles.at(1).sum().casts, 0);
        VERIFY_CONTAINS(explainTime(profiles[0], profiles[1]).c_str(), "emulates e8m3");
    }
};

REGISTER_TEST_CLASS(CompareTest)
#include "compare_test.moc"
