#include <QTest>
#include <ranges>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/sqlite.h"
#include "tests/support/assertions.h"
#include "tests/support/harmed_models.h"
#include "tests/support/models.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class VerdictOptionsTest : public QObject, ProgramFixture {
    Q_OBJECT

    void save(ToyProblem problem, const std::string& name) {
        const Batch &training = problem.rows.training, &validation = problem.rows.validation;
        saveNpz(path(name + ".npz"), {{"x_train", training.inputs.at("x")},
                                      {"y_train", training.targets.begin()->second},
                                      {"x_val", validation.inputs.at("x")},
                                      {"y_val", validation.targets.begin()->second}});
        problem.project.data = {path(name + ".npz")};
        saveProject(problem.project, path(name + ".mantissa"));
    }

    Config firstLine() const { return parseJson(output_.section('\n', 0, 0).toStdString()).as<Config>(); }
    static Config gravestFinding(const Config& line) {
        return line.at("findings").as<Value::List>().at(0).as<Config>();
    }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        save(healthyRegression("mixed_bfloat16"), "healthy");
        save(offsetTargets(), "harmed");
    }

    void everyCommandGivesTheSameVerdict() {
        QCOMPARE(run("train harmed.mantissa --json"), 0);
        const Config summary = lastLine();
        QVERIFY(summary.at("safety") == "unsafe" && summary.at("status") == "finished");
        QVERIFY(gravestFinding(summary).at("layer") == "pressure" &&
                gravestFinding(summary).at("kind") == "shared-offset");
        const QString message = QString::fromStdString(summary.at("message").as<std::string>());
        for (const char* command : {"explain 1", "runs", "compare 1", "sweep harmed.mantissa --seeds 1"}) {
            QCOMPARE(run(QString(command) + " --json"), 0);
            QVERIFY2(firstLine().at("safety") == "unsafe" && gravestFinding(firstLine()) == gravestFinding(summary),
                     command);
            VERIFY_CONTAINS(firstLine().at("message").as<std::string>().c_str(), message);
        }
        QCOMPARE(run("explain 1 --layers --json"), 0);
        QCOMPARE(firstLine().at("layer"), "pressure");
        QCOMPARE(run("export 1 --out report.html"), 0);
        VERIFY_CONTAINS(read("report.html").c_str(), "Keep pressure in float32.");
        sqlite::Database database(path("runs.sqlite"), false);
        QCOMPARE(database.queryInteger("SELECT count(*) FROM runs WHERE safety = 'unsafe' AND verdict GLOB 'Unsafe*'"),
                 1);
    }

    void failOnGivesStatus3ForThatVerdictOrAWorseOne() {
        QCOMPARE(run("train healthy.mantissa --fail-on inconclusive"), 0);
        VERIFY_CONTAINS(output_, "Safe in Keras");
        QCOMPARE(run("train healthy.mantissa --no-twin --fail-on unsafe"), 0);
        QCOMPARE(run("explain 2 --fail-on inconclusive"), 3);
        for (const char* command : {"train harmed.mantissa", "explain 3", "compare 1 3", "fork 3 --steps 500",
                                    "sweep harmed.mantissa --seeds 2", "advise harmed.mantissa"})
            QVERIFY2(run(QString(command) + " --fail-on unsafe") == 3, command);
        VERIFY_REFUSED("train healthy.mantissa --fail-on safe", "must be unsafe or inconclusive");
        VERIFY_REFUSED("compare 1 --tolerance 5", "a share from 0 to 1");
    }

    void theEvidenceOfEveryPolicyComesBackFromTheStore() {
        for (const Policy& policy : std::views::join(commonPolicies())) {
            QVERIFY(run(("train harmed.mantissa --steps 70 --json --policy " + policy.name()).c_str()) <= 1);
            const Config trained = lastLine();
            QCOMPARE(run("runs --json"), 0);
            QVERIFY(lastLine().at("message") == trained.at("message") &&
                    lastLine().at("findings") == trained.at("findings"));
            QCOMPARE(run("explain last"), 0);
        }
    }

    void theToleranceStaysWithARunAndCanBeReplaced() {
        QCOMPARE(run("train healthy.mantissa --policy mixed_e8m3 --tolerance 90% --json"), 0);
        QVERIFY(lastLine().at("safety") == "safe" && lastLine().at("tolerance") == 0.9);
        QCOMPARE(run("explain 1 --fail-on inconclusive"), 0);
        QCOMPARE(run("explain 1 --tolerance 0.001 --fail-on inconclusive"), 3);
        QCOMPARE(run("sweep healthy.mantissa --policy mixed_e8m3 --seeds 1 --tolerance 0.001 --fail-on inconclusive"),
                 3);
        VERIFY_CONTAINS(errors_, "of which the store has 1");
    }

    void aValidationLossThatIsInfiniteFailsTheRun() {
        ToyProblem problem = healthyRegression("mixed_float16");
        problem.project.graph = chain({4}, {{"out", "Dense", {{"units", 1}}}});
        std::get<std::vector<double>>(problem.rows.validation.inputs["x"].values)[0] = 1e6;
        save(problem, "infinite");
        QCOMPARE(run("train infinite.mantissa --json"), 1);
        const Config summary = lastLine();
        QVERIFY(summary.at("val_loss") == "inf" && summary.at("status") == "failed" &&
                summary.at("safety") == "unsafe");
    }

    void aFixIsProvedOnlyByAFiniteLossAndValidation() {
        // The gradient of an absolute error is finite even where the prediction is not.
        ToyProblem problem = healthyRegression("mixed_float16");
        problem.project.graph = chain({4}, {{"first", "Dense", {{"units", 1}, {"kernel_initializer", "Ones"}}},
                                            {"up", "Rescaling", {{"scale", 10.0}}},
                                            {"out", "Identity"}});
        problem.project.training.losses[0].loss = {"MeanAbsoluteError"};
        problem.project.training.shuffle = false;
        problem.project.training.steps = 3;
        problem.project.variants[0].lossScale.initial = 1;
        std::get<std::vector<double>>(problem.rows.training.inputs["x"].values)[0] = 1e5;
        save(problem, "loss");
        run("train loss.mantissa");
        QCOMPARE(run("explain last --fix"), 0);
        VERIFY_CONTAINS(output_, "first, up, out took float32");
        QVERIFY(!output_.contains("inf"));

        problem.project.graph =
            chain({4}, {{"down", "Rescaling", {{"scale", 1e-3}}}, {"out", "Dense", {{"units", 1}}}});
        std::get<std::vector<double>>(problem.rows.validation.inputs["x"].values)[0] = 1e9;
        save(problem, "validation");
        run("train validation.mantissa");
        QCOMPARE(run("explain last --fix"), 0);
        VERIFY_CONTAINS(output_, "down, out took float32");
    }

    void adviceIsSavedAsAProjectOrAKerasModel() {
        for (const char* name : {"advised.mantissa", "advised.keras"}) {
            QCOMPARE(run(QString("advise harmed.mantissa --json --save ") + name), 0);
            const Config advice = lastLine();
            QVERIFY(advice.at("status") == "found" && advice.at("safety") == "unsafe" &&
                    advice.at("advised_safety") == "safe");
            QCOMPARE(advice.at("layers"), Value(Value::List{"pressure"}));
            QCOMPARE(run(QString("train %1 --data harmed.npz --steps 480 --fail-on inconclusive").arg(name)), 0);
        }
        VERIFY_REFUSED("advise harmed.mantissa --save w.npz", "would not hold the advice");
    }

    void adviceJudgesAsManyEpochsAsAskedFor() {
        const auto stepsOf = [&](const QString& command) {
            run(command + " harmed.mantissa --json --epochs 3");
            return lastLine().at("steps");
        };
        QCOMPARE(stepsOf("advise"), stepsOf("train"));
        VERIFY_REFUSED("advise harmed.mantissa --epochs 3 --inference", "--inference");
    }

    void aStatisticThatKerasCastsIsReportedAsCastAndAsOverflowing() {
        const Layer scale{"scale", "Normalization"};
        ToyProblem problem = regression(chain({1}, {scale, {"out", "Dense", {{"units", 1}}}}), randomArray({64, 1}, 1),
                                        randomArray({64, 1}, 2), "mixed_float16", 4);
        problem.project.weights = sharedWeights({{"scale/variance", arrayOf({1}, {1e6})}});
        save(problem, "scaled");
        QCOMPARE(run("check scaled.mantissa --framework ideal"), 0);
        VERIFY_CONTAINS(output_.simplified(), "scale/variance [1] float32 float32");
        QCOMPARE(run("check scaled.mantissa"), 0);
        VERIFY_CONTAINS(output_.simplified(), "scale/variance [1] float32 float16");
        run("train scaled.mantissa");
        QCOMPARE(run("explain last --layers"), 0);
        VERIFY_CONTAINS(output_, "overflows\n");
    }

    void skipsWithOneCauseDoNotFloodTheOutput() {
        QCOMPARE(run("train healthy.mantissa --policy mixed_float16 --set variants.0.loss_scale.initial=1e15"), 0);
        QVERIFY(output_.count(" skipped: ") <= 6);
        VERIFY_CONTAINS(output_, "Further skips with that cause are recorded");
        QCOMPARE(run("explain last --step 20"), 0);
        VERIFY_CONTAINS(output_, "Step 20 skipped: ");
    }

    void inferenceAdviceNeedsNoTargets() {
        QCOMPARE(run("train harmed.mantissa --policy float32 --save trained.mantissa"), 0);
        saveNpz(path("inputs.npz"), {{"x", randomArray({100, 4}, 5)}});
        QCOMPARE(run("advise trained.mantissa --inference --data inputs.npz --policy bfloat16 --json"), 0);
        QVERIFY(lastLine().at("safety") == "unsafe" && lastLine().at("layers") == Value(Value::List{"pressure"}));
    }
};

REGISTER_TEST_CLASS(VerdictOptionsTest)
#include "verdict_options_test.moc"
