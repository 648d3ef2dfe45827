// A variant's framework is chosen, kept and named by every command, and is never mixed with another.

#include "engine/io/project/project_file.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class FrameworkOptionTest : public QObject, ProgramFixture {
    Q_OBJECT

    /// Runs a command with --json, and returns the lines that have `key`.
    std::vector<Config> linesWith(const char* key, const QString& command) {
        std::vector<Config> lines = ProgramRun(*folder_, QProcess::splitCommand(command + " --json")).lines();
        std::erase_if(lines, [&](const Config& line) { return !line.contains(key); });
        return lines;
    }

    Value frameworkOf(const QString& command) { return linesWith("framework", command).at(0).at("framework"); }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        saveProject(smallProject(folder_->path()), path("small.mantissa"));
    }

    void aModelTakesTheFrameworkThatItCameFrom() {
        QCOMPARE(frameworkOf("check small.mantissa"), Value("ideal"));
        QCOMPARE(frameworkOf("check small.mantissa --framework keras"), Value("keras"));
        QCOMPARE(frameworkOf("check small.mantissa --set variants.bf16.framework=keras"), Value("keras"));
        QCOMPARE(frameworkOf("check --data data.npz"), Value("keras"));
        QCOMPARE(openModel(kerasFixture("3.16/rmsprop.keras")).variants[0].policies.framework, Framework::Keras);
        VERIFY_RUNS(
            "train small.mantissa --steps 2 --framework pytorch --save sgd.keras --set training.optimizer.class=SGD "
            "--set training.optimizer.config={} --set training.optimizer.config.momentum=0.9");
        VERIFY_CONTAINS(errors_, "momentum starts again from zero");
        VERIFY_REFUSED("check small.mantissa --framework jax", "unsupported framework 'jax'");
        VERIFY_REFUSED("check small.mantissa --set variants.bf16.framework=jax", "Use one of: keras, pytorch, ideal");
    }

    void summariesSayThatIdealSpeaksForNoFramework() {
        for (const char* command : {"check small.mantissa", "train small.mantissa --steps 2", "explain 1", "compare 1",
                                    "predict small.mantissa --data data.npz --out y.npz"}) {
            VERIFY_RUNS(command);
            VERIFY_CONTAINS(output_, "ideal, which speaks for neither Keras nor PyTorch");
        }
    }

    void aRunKeepsItsFrameworkThroughChangesAndForks() {
        const QString start = "train small.mantissa --framework keras --at 1:update=kahan --steps ";
        VERIFY_RUNS(start + "2");
        VERIFY_RUNS("fork 1 --policy bfloat16 --steps 4 --save fork.mantissa --json");
        const Config fork = lastLine();
        QCOMPARE(fork.at("framework"), Value("keras"));
        QCOMPARE(openModel(path("fork.mantissa")).variants[0].policies.framework, Framework::Keras);
        VERIFY_RUNS(start + "4 --at 2:policy=bfloat16 --json");
        QCOMPARE(lastLine().at("val_loss"), fork.at("val_loss"));
        QCOMPARE(frameworkOf("explain 2"), Value("keras"));
    }

    void adviceKeepsTheFramework() {
        QCOMPARE(frameworkOf("advise small.mantissa --framework keras --steps 4 --tolerance 1 --save a.mantissa"),
                 Value("keras"));
        QCOMPARE(openModel(path("a.mantissa")).variants[0].policies.framework, Framework::Keras);
    }

    void theTwinFollowsTheFirstVariantAndServesNoOtherFramework() {
        // Keras clips the probabilities that this loss is taken from, so the two differ even in float32.
        const std::vector<Config> steps =
            linesWith("step",
                      "train small.mantissa --steps 1 --variant fp32 --variant bf16 --policy float32 --set "
                      "variants.fp32.framework=keras --set model.layers.head.config.activation=softmax --set "
                      "training.losses.0.config={} --set model.layers.head.config.kernel_initializer=ones --set "
                      "model.layers.head.config.bias_initializer.class_name=RandomNormal --set "
                      "model.layers.head.config.bias_initializer.config.stddev=100");
        QCOMPARE(steps.size(), 2U);
        QVERIFY(steps[0].at("loss").number() < steps[1].at("loss").number() / 2);
        QCOMPARE(steps[0].at("twin_loss"), steps[0].at("loss"));
        QVERIFY(!steps[1].contains("twin_loss") && !steps[1].contains("divergence"));
        QCOMPARE(linesWith("verdict", "compare 1 2").size(), 3U);
    }

    void aSweepJudgesEachFrameworkAgainstItsOwnTwins() {
        std::multiset<std::string> groups;
        for (const Config& group :
             linesWith("verdict", "sweep small.mantissa --steps 2 --seeds 2 --vary framework=keras,ideal")) {
            groups.insert(group.at("framework").as<std::string>() + (group.at("twin") == Value(true) ? " twin" : ""));
            QCOMPARE(group.at("seeds"), Value(2));
        }
        QCOMPARE(groups, (std::multiset<std::string>{"ideal", "ideal twin", "keras", "keras twin"}));
    }

    void float32OfAnotherFrameworkIsNoBaseline() {
        VERIFY_RUNS("train small.mantissa --steps 2 --variant fp32");
        VERIFY_RUNS("train small.mantissa --steps 2 --framework keras --no-twin");
        VERIFY_RUNS("compare 1 2");
        VERIFY_CONTAINS(output_, "Inconclusive in Keras: there is no float32 run to judge it by");
    }

    void anExportSaysIfItWasNotJudgedUnderItsFramework() {
        for (const QString framework : {"ideal", "keras"}) {
            VERIFY_RUNS("train small.mantissa --steps 0 --save out.keras --framework " + framework);
            QCOMPARE(errors_.contains("not judged under Keras"), framework == "ideal");
            VERIFY_RUNS("check small.mantissa --code keras --framework " + framework);
            QCOMPARE(output_.contains("not judged under Keras"), framework == "ideal");
            VERIFY_RUNS("check small.mantissa --code pytorch --framework " + framework);
            VERIFY_CONTAINS(output_, "not judged under PyTorch");
        }
    }

    void anExportLeavesNoLossScalingToTheProcessThatLoadsIt() {
        VERIFY_RUNS("train small.mantissa --variant fp16 --loss-scale off --steps 0 --save out.keras");
        VERIFY_CONTAINS(readKerasEntry(path("out.keras"), "config.json").c_str(), R"("auto_scale_loss": false)");
    }
};

REGISTER_TEST_CLASS(FrameworkOptionTest)
#include "framework_option_test.moc"
