// Stored runs in the window: following, resuming, forking, exporting and tidying them.

#include <QStatusBar>
#include <bit>
#include <fstream>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/run_verdict.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/user_files.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

class RunsWindowTest : public WindowDriver {
    Q_OBJECT

    RunLog stored(int64_t id) { return Store(*folder_ / "runs.sqlite", Store::Access::Existing).load(id); }

    void showList(int rows) {
        click("startPage");
        QTRY_COMPARE(find<QTableView>("runs")->model()->rowCount(), rows);
    }

    void verifyShownAsStored(int64_t id) {
        const RunLog run = stored(id);
        QTRY_COMPARE(runs().at(0).totals.status, run.totals.status);
        const RunLog& shown = runs().at(0);
        QCOMPARE(shown.records(0).size(), run.records(0).size());
        const auto bitsOfLoss = [](const StepRecord& step) { return std::bit_cast<uint64_t>(step.loss); };
        QVERIFY(std::ranges::equal(shown.steps, run.steps, {}, bitsOfLoss, bitsOfLoss));
        QCOMPARE(find<StepPlot>("loss")->pointCount(0), run.totals.steps);
    }

    /// Closes the open message box, and returns its text.
    QString takeResultMessage() {
        auto* const box = window_->findChild<QMessageBox*>();
        const QString text = box->text();
        delete box;
        return text;
    }

private Q_SLOTS:
    void anExportAfterTrainingHasTheTrainedWeights() {
        openSmallProject();
        awaitData();
        runToTheEnd();
        answerWithFile(*folder_ / "trained.keras");
        trigger("exportKeras");
        QTRY_VERIFY(std::filesystem::exists(*folder_ / "trained.keras"));
        QCOMPARE(ProgramRun(*folder_, {"export", "1", "--out", "w.npz"}).finish(), 0);
        QVERIFY(*openModel(*folder_ / "trained.keras").weights == *sharedWeights(loadNpz(*folder_ / "w.npz")));

        window_->document().edit(
            {"Edit", [](Project& edited) { edited.graph.findLayer("drop")->config["rate"] = 0.5; }});
        QTRY_VERIFY(window_->statusBar()->currentMessage().contains("the weights of run 1"));
        delete window_->findChild<QMessageBox*>();
        answerWithFile(*folder_ / "edited.keras");
        trigger("exportKeras");
        QTRY_VERIFY(window_->findChild<QMessageBox*>() != nullptr);
        VERIFY_CONTAINS(takeResultMessage(), "edited since its last run");
    }

    void theTrainedModelPredictsAsOnTheCommandLine() {
        const Path table = folder_->write("t.csv", animalTable(60, 1, {"ant", "bee"}));
        drop(table);
        awaitData();
        QTRY_VERIFY(!project().graph.nodes.empty());
        runToTheEnd();
        const auto predictInto = [&](const Path& out) {
            answerWithFiles({table, out});
            trigger("predictFile");
        };
        predictInto(*folder_ / "p.csv");
        QTRY_VERIFY(window_->findChild<QMessageBox*>() != nullptr);
        VERIFY_CONTAINS(takeResultMessage(), "Wrote 60 predictions to p.csv");
        QCOMPARE(ProgramRun(*folder_, {"export", "1", "--out", "m.mantissa"}).finish(), 0);
        QCOMPARE(ProgramRun(*folder_, {"predict", "m.mantissa", "--data", "t.csv", "--out", "q.csv"}).finish(), 0);
        QCOMPARE(contentsOf(*folder_ / "p.csv"), contentsOf(*folder_ / "q.csv"));
        QCOMPARE(readTableCells(*folder_ / "p.csv").at(2).at(1), "bee");

        const std::string before = contentsOf(table);
        predictInto(table);
        QTRY_VERIFY(errorBarText().contains("reads that file"));
        QCOMPARE(contentsOf(table), before);
    }

    void anotherProcessIsFollowedAndItsInterruptedRunIsOfferedAndResumed() {
        ProgramRun other(*folder_, {"train", "small.mantissa", "--json", "--variant", "fp16", "--steps", "1000000",
                                    "--backup-every", "50", "--threads", "1"});
        QVERIFY(other.awaitLines(1));
        showList(1);
        QVERIFY(!find("resumeRun")->isEnabled());
        click("showRuns");
        QTRY_COMPARE(runs().size(), 1U);
        const int64_t first = runs()[0].totals.steps;
        QTRY_VERIFY(runs()[0].totals.steps > first + 60);
        other.process.kill();
        other.finish();
        verifyShownAsStored(1);

        openWindow();
        QTRY_VERIFY(find("resumeOffered")->isVisible());
        const int64_t killedAt = stored(1).totals.steps;
        click("resumeOffered");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps > killedAt);
        QVERIFY(!find("resumeOffered")->isVisible());
        click("stop");
        QTRY_COMPARE(window_->runState(), RunState::Idle);
        verifyShownAsStored(1);
        QCOMPARE(stored(1).checkpointStep, runs()[0].totals.steps);
        showList(1);
        QTRY_VERIFY(find("resumeRun")->isEnabled());
    }

    void aDroppedLogOfAWatchedJobIsFollowedToItsEnd() {
        const std::string whole = contentsOf(Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/job-log-1.jsonl");
        const size_t half = whole.find(R"({"step":4,)");
        const Path log = folder_->write("job.jsonl", whole.substr(0, half));
        drop(log);
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 3);
        QCOMPARE(runs()[0].totals.status, RunStatus::Running);
        std::ofstream(log, std::ios::app) << whole.substr(half);
        QTRY_COMPARE(runs()[0].totals.status, RunStatus::Finished);
        verifyShownAsStored(1);
        QCOMPARE(verdictOn(runs()[0]).findings.at(0).layer, "up");
        QVERIFY(runs()[0].probes.size() > 1);
        showList(1);
        QVERIFY(find("exportRuns")->isEnabled() && !find("openRunProject")->isEnabled() &&
                !find("resumeRun")->isEnabled());
    }

    void aRunIsForkedRenamedExportedAndDeleted() {
        openSmallProject();
        runToTheEnd();
        showList(1);
        answerWithFields({{"forkPolicy", "float32"}, {"forkLastStep", "45"}});
        chooseFromButton("moreOfRuns", "Fork Under Another Policy…");
        QTRY_VERIFY(!runs().empty() && runs()[0].info.id == 2 && window_->runState() == RunState::Idle);
        QVERIFY(runs()[0].totals.steps == 45 && runs()[0].info.policy.isPlainFloat32() &&
                find<StepPlot>("loss")->changeCount() == 1);
        verifyShownAsStored(2);

        for (const char* name : {"r.html", "r.pdf", "r.jsonl", "r.tensorboard"}) {
            answerWithFile(*folder_ / name);
            click("exportShown");
            QTRY_VERIFY(window_->statusBar()->currentMessage().endsWith(name));
        }
        QVERIFY(contentsOf(*folder_ / "r.html").starts_with("<!DOCTYPE") &&
                contentsOf(*folder_ / "r.pdf").starts_with("%PDF"));
        QVERIFY(contentsOf(*folder_ / "r.jsonl").starts_with("{\"run\": 2") &&
                std::filesystem::is_directory(*folder_ / "r.tensorboard/2-float32"));

        showList(2);
        chooseFromButton("moreOfRuns", "Open Its Trained Model");
        QTRY_VERIFY(project().weights->contains("head/kernel"));
        QVERIFY(project().optimizerState->iterations == 45 && project().variants.at(0).policies.global == Policy{});

        showList(2);
        answerWithFields({{"runName", "<b>wide</b>"}, {"runNote", "Try longer."}});
        chooseFromButton("moreOfRuns", "Rename or Annotate…");
        QTRY_COMPARE(cell("runs", 0, RunTableModel::Title), "Small · <b>wide</b>");
        QCOMPARE(cell("runs", 0, RunTableModel::Note), "Try longer.");
        answerWith(QMessageBox::Yes);
        chooseFromButton("moreOfRuns", "Delete…");
        QTRY_COMPARE(cell("runs", 0, RunTableModel::Id), "1");
        QVERIFY(runs().empty());
    }

    void anyStoreIsOpenedAndAWrongFileIsNot() {
        QCOMPARE(ProgramRun(*folder_, {"train", "small.mantissa", "--store", "server.sqlite"}).finish(), 0);
        drop(folder_->write("notes.db", std::string(200, 'x')));
        QTRY_VERIFY(errorBarText().contains("not a Mantissa store"));
        drop(*folder_ / "server.sqlite");
        QTRY_VERIFY(label("storeName").endsWith("server.sqlite"));
        showList(1);
        click("showRuns");
        QTRY_VERIFY(runs().size() == 1 && runs()[0].steps.size() == 30);
    }
};

REGISTER_TEST_CLASS(RunsWindowTest)
#include "runs_window_test.moc"
