// `check` refuses what `train` does, in the same words.

#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/project/editing/project_analysis.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class CheckCommandTest : public QObject {
    Q_OBJECT

    TempDir folder_;

private Q_SLOTS:
    void initTestCase() { saveProject(smallProject(folder_.path()), folder_ / "small.mantissa"); }

    void whatTrainRefusesIsRefused_data() {
        QTest::addColumn<QStringList>("settings");
        QTest::addColumn<QString>("reason");
        QTest::addColumn<bool>("needsData");
        const auto row = [](const char* reason, const QStringList& settings, bool needsData = false) {
            QTest::newRow(reason) << settings << QString(reason) << needsData;
        };
        row("unsupported loss 'Circle'", {"training.losses.0.class=Circle"});
        row("unsupported optimizer 'Ftrl'", {"training.optimizer.class=Ftrl"});
        row("leaves a bracket open", {"training.optimizer.config.exclude_from_weight_decay=[\"(bias\"]"});
        row("unsupported schedule", {R"(training.optimizer.config.learning_rate={"class_name": "Own", "config": {}})"});
        row("monitor is 'auc'", {R"(training.early_stopping={"monitor": "auc"})"});
        row("central storage does not support", {"training.strategy=central-storage"});
        row("kernel_constraint", {"model.layers.head.config.kernel_constraint=max_norm"});
        row("unsupported regularizer", {"model.layers.head.config.kernel_regularizer=orthogonal_regularizer"});
        row("nothing to train", {"model.layers.conv.trainable=false", "model.layers.norm.trainable=false",
                                 "model.layers.head.trainable=false"});
        row("no validation data", {"training.early_stopping={}", "data.validation_split=0"}, true);
        row("leaves none of the 100 rows", {"data.validation_split=0.999"}, true);
        row("the classes of 'head' are 0 to 1", {"model.layers.head.config.units=2"}, true);
    }

    void whatTrainRefusesIsRefused() {
        QFETCH(const QStringList, settings);
        QFETCH(const QString, reason);
        QFETCH(const bool, needsData);
        QStringList arguments{"small.mantissa"};
        for (const QString& setting : settings) arguments << "--set" << setting;
        ProgramRun training(folder_, QStringList{"train"} + arguments),
            checking(folder_, QStringList{"check"} + arguments);
        QCOMPARE(training.finish(), 2);
        QCOMPARE(checking.finish(), 2);
        VERIFY_CONTAINS(training.errors, reason);
        QCOMPARE(checking.errors, training.errors);
        VERIFY_CONTAINS(checking.output, "Computes");
        if (needsData) return;

        ProgramRun alone(folder_, QStringList{"check"} + arguments + QStringList{"--set", "data={}"});
        QCOMPARE(alone.finish(), 2);
        QCOMPARE(alone.errors, training.errors);
        Project project = openModel(folder_ / "small.mantissa");
        for (const QString& setting : settings) applySetting(project, setting.toStdString());
        QString errors;  // What the window's Problems panel would show.
        for (const auto& problem : analyzeProject(project, {}, {}).problems)
            errors += problem.severity == Severity::Error ? QString::fromStdString(problem.message) : "";
        VERIFY_CONTAINS(errors, reason);
    }

    void theWindowKnowsThatEarlyStoppingHasNothingToWatch() {
        Project project = openModel(folder_ / "small.mantissa");
        project.training.earlyStopping.emplace();
        for (const double split : {0.0, 0.2}) {
            project.data.validationSplit = split;
            const ProjectAnalysis analysis =
                analyzeProject(project, {std::make_shared<DataSummary>(summarizeData(project.data))}, {});
            QCOMPARE(std::ranges::count(analysis.problems, Severity::Error, &Problem::severity), split == 0 ? 1 : 0);
        }
    }

    void aModelForInferenceOrWithoutDataPasses() {
        const QString uncompiled = kerasFixture("3.16/uncompiled.keras").c_str();
        for (const QStringList& arguments :
             {QStringList{"small.mantissa"},
              {"small.mantissa", "--set", "data={}"},
              {"small.mantissa", "--set", "data.path=elsewhere.npz"},
              {"small.mantissa", "--set", "training.losses=[]"},
              {kerasFixture("3.16/rmsprop.keras").c_str()},
              {uncompiled, "--set", "model.layers.head.config.kernel_constraint=max_norm"}}) {
            ProgramRun run(folder_, QStringList{"check"} + arguments);
            QVERIFY2(run.finish() == 0, qPrintable(run.errors));
        }
    }
};

REGISTER_TEST_CLASS(CheckCommandTest)
#include "check_command_test.moc"
