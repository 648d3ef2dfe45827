#include "engine/diagnostics/step_profile.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/runs/comparison/sweep_curves.h"
#include "engine/runs/comparison/text_tables.h"
#include "tests/support/experiments.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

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
    void float32IsNoDifferentFromItselfAndE8m2IsWorse() {
        QString errors;
        const std::vector<Config> groups = sweep("--seeds 4 --vary policy=float32,e8m2", &errors);
        QCOMPARE(groups.size(), 3U);
        QVERIFY(groups[0].at("verdict") == "no different" && groups[0].at("gap") == 0 &&
                groups[0].at("emulated") == false);
        QVERIFY(groups[1].at("verdict") == "worse" && groups[1].at("emulated") == true);
        QVERIFY(groups[2].at("verdict") == "baseline" && groups[2].at("seeds") == 4);
        VERIFY_CONTAINS(errors, "8 runs, of which the store has 0");
        QCOMPARE(errors.count("Seed "), 4);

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
        QVERIFY(again.at("variant") == "again" && again.at("gap") != 0);
        QVERIFY(again.at("verdict") != "worse" && again.at("safety") != "unsafe");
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
        QCOMPARE(comparison.groups[1].difference(), Difference::Worse);  // So large a gap needs no second seed.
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

    void aGridIsArrangedAlongItsLongestAxis() {
        std::vector<ComparedRun> runs;
        const auto groups = sweep("--seeds 1 --vary policy=float32,bfloat16 --vary learning_rate=0.1,2e-3,0.01");
        Store store(folder_ / "runs.sqlite", Store::Access::Existing);
        for (const Config& group : groups) {
            if (group.at("verdict") != "baseline")
                runs.push_back(
                    ComparedRun::load(store, std::llround(group.at("runs").as<Value::List>().at(0).number())));
        }
        const Comparison comparison(runs);
        const SweepCurves curves = findSweepCurves(comparison).value_or(SweepCurves{});
        QVERIFY(curves.key == "learning_rate" && curves.isNumeric);
        QCOMPARE(curves.values, (std::vector<std::string>{"2e-3", "0.01", "0.1"}));
        QCOMPARE(curves.curves.size(), 2U);
        QCOMPARE(comparison.groups.at(curves.curves[1].groups.at(2)).name, "bfloat16, learning_rate=0.1");
        QVERIFY(!findSweepCurves(Comparison({runs.front()})));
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

    void aRunThatFailsBesideAHealthyTwinIsWorse() {
        const Config group = sweep("--seeds 2 --policy mixed_float16 --loss-scale 1e12").at(0);
        QVERIFY(group.at("status") == "failed" && group.at("verdict") == "worse");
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
