// The verdict cards, the plots and the list of findings on the Train page, by mouse and keyboard.

#include <QTextDocumentFragment>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/theme.h"

using namespace mantissa;
using namespace mantissa::testing;

class TrainWindowTest : public WindowDriver {
    Q_OBJECT

    QString cardText(int run, const char* part) { return onCard(run, part)->text(); }
    QPushButton* nextStep(int run) { return onCard<QPushButton>(run, "nextStep"); }
    StepPlot* plot(const char* name) { return find<StepPlot>(name); }
    static QString plain(const QString& html) {
        return QTextDocumentFragment::fromHtml(html).toPlainText().simplified();
    }
    QString readoutOf(const char* name) { return plain(plot(name)->readout().join(' ')); }

    void awaitDrawing(const char* name) { QTRY_VERIFY(plot(name)->isVisible() && !plot(name)->needsRedraw()); }

    void focusPlot(const char* name) {
        window_->activateWindow();
        awaitDrawing(name);
        auto* const canvas = plot(name)->findChild<QWidget*>("canvas");
        QTest::mouseClick(canvas, Qt::LeftButton, {}, {2, 2});
        QTRY_VERIFY(canvas->hasFocus());
    }

    /// Shows runs of 1,000 steps whose loss alternates between 1 and 100, times the run's number. The twin's is 50.
    void showJaggedRuns(int count) {
        std::vector<RunLog> logs;
        for (int id = 1; id <= count; ++id) {
            RunLog& run = logs.emplace_back(RunLog{
                {.id = id, .variant = fmt::format("variant {}", id), .policy = {kMixedFloat16}, .hasTwin = true}});
            for (int64_t step = 1; step <= 1000; ++step)
                run.append({0, StepRecord{.step = step, .loss = id * (step % 2 == 0 ? 100.0 : 1.0), .twinLoss = 50}});
        }
        click("trainPage");
        find<TrainPage>()->showRuns(logs);
        awaitDrawing("loss");
    }

private Q_SLOTS:
    void eachVariantHasACardWithItsVerdict() {
        openOverflowing([](Project& varied) {
            for (Variant& variant : varied.variants) variant.policies.framework = Framework::Keras;
            varied.training.epochs = 40;
        });
        click("variant:bf16");
        runToTheEnd();
        QTRY_VERIFY(cardText(1, "verdictStatus").endsWith(" SAFE in Keras"));
        VERIFY_CONTAINS(cardText(1, "verdictReason"), "within the tolerance");
        QCOMPARE(cardText(1, "verdictLayer"), "No layer is at fault");
        VERIFY_CONTAINS(cardText(1, "verdictFacts"), "mixed_bfloat16 in Keras · saves ");
        VERIFY_CONTAINS(cardText(0, "verdictStatus"), "UNSAFE");
        VERIFY_CONTAINS(cardText(0, "verdictLayer"), "Worst layer: up");
        QCOMPARE(nextStep(0)->text(), "Keep in float32");
        QCOMPARE(errorBarText(), "");
        QVERIFY(plot("divergence")->pointCount(runs().size()) > 0);
        VERIFY_CONTAINS(readoutOf("divergence"), "nudged twin");

        QCOMPARE(nextStep(1)->text(), "Confirm, 3 Seeds");
        nextStep(1)->setFocus();
        press(Qt::Key_Space, {});
        const auto* gaps = find<GapChart>();
        QTRY_VERIFY_WITH_TIMEOUT(gaps->isVisible() && gaps->rows().size() == 1, 60'000);
        QCOMPARE(gaps->rows()[0].style.name, "bf16");
        QTRY_VERIFY_WITH_TIMEOUT(label("verdicts").contains("3 seeds"), 60'000);
    }

    void aLiveCardIsNeverSafeAndAnIdealOneSaysWhomItSpeaksFor() {
        openSmallProject();
        click("step");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 1);
        QTRY_VERIFY(cardText(0, "verdictReason").contains("training loss"));
        QCOMPARE(cardText(0, "verdictStatus"), "TRAINING");
        VERIFY_CONTAINS(cardText(0, "verdictFacts"), "not Keras or PyTorch");
        click("stop");
        awaitIdle();
        QTRY_COMPARE(nextStep(0)->text(), "Resume");
        click(nextStep(0));
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.status == RunStatus::Finished);
    }

    void theNextStepForSilentHarmTrainsACuredVariant() {
        openVaried([](Project& varied) {
            varied.variants = {{"pure", {Policy::parse("bfloat16")}}};
            varied.training.optimizer = {"SGD", {{"learning_rate", 3e-4}}};
            varied.training.epochs = 200;
        });
        runToTheEnd();
        QTRY_COMPARE(nextStep(0)->text(), "Use Master Weights");
        click(nextStep(0));
        awaitIdle();
        QCOMPARE(project().variants.front().policies.global, kMixedBfloat16);
        QTRY_COMPARE(cardText(0, "verdictName"), "pure fixed");
        QTRY_VERIFY(!cardText(0, "verdictStatus").contains("UNSAFE"));
    }

    void aFailedVariantIsFixedWhileAnotherStillTrains() {
        openOverflowing([](Project& varied) { varied.training.epochs = 1'000'000; });
        click("variant:bf16");
        click("run");
        QTRY_VERIFY(runs().size() == 2 && runs()[0].totals.status == RunStatus::Failed);
        QTRY_VERIFY(nextStep(0)->isVisible() && nextStep(0)->isEnabled());
        click(nextStep(0));
        QTRY_VERIFY_WITH_TIMEOUT(runs().size() == 3 && runs()[2].totals.steps > 20, 60'000);
        QVERIFY(runs()[2].info.parent == runs()[0].info.id && runs()[2].totals.skippedSteps == 0);
        const int64_t steps = runs()[1].totals.steps;
        QTRY_VERIFY(runs()[1].totals.steps > steps);
        click("stop");
        awaitIdle();
        for (const size_t run : {1, 2}) QCOMPARE(runs()[run].totals.status, RunStatus::Stopped);
    }

    void manySkipsOfOneCauseAreOneRow() {
        openOverflowing([](Project& varied) { varied.variants[0].lossScale.maxConsecutiveSkips = 28; });
        runToTheEnd();
        auto* events = find<QListWidget>("events");
        QTRY_COMPARE(events->findItems("skip", Qt::MatchContains).size(), 1);
        QCOMPARE(events->item(0)->text(), "Forward overflow in up: 28 skips, steps 1 to 28");
        clickItem(events, events->model()->index(0, 0));
        QCOMPARE(plot("loss")->cursorStep(), 1.0);
    }

    void theLossIsSmoothedUntilAskedNotToBeAndCanBeLogarithmic() {
        showJaggedRuns(1);
        QCOMPARE(readoutOf("loss"), "● 50.5 ▬ 50");
        focusPlot("loss");
        press(Qt::Key_S, {});
        awaitDrawing("loss");
        plot("loss")->setCursorStep({});
        QCOMPARE(readoutOf("loss"), "● 100 ▬ 50");
        QVERIFY(plot("loss")->valueRange().second >= 100);
        click(plot("loss")->findChild<QWidget*>("plotMenu"));
        chooseInMenu("Logarithmic Scale");
        awaitDrawing("loss");
        const auto [low, high] = plot("loss")->valueRange();
        QVERIFY(low <= 0 && low > -0.5 && high >= 2 && high < 2.5);
    }

    void theGapToTheTwinComesOnRequest() {
        showJaggedRuns(1);
        QVERIFY(plot("gap")->isHidden());
        focusPlot("loss");
        press(Qt::Key_G, {});
        awaitDrawing("gap");
        plot("gap")->setCursorStep({});
        QCOMPARE(readoutOf("gap"), "● 0.5");
        chooseFromButton("choosePlots", plot("gap")->title());
        QVERIFY(plot("gap")->isHidden());
    }

    void aPlotIsEnlargedAndThinnedAndShowsItsFocus() {
        showJaggedRuns(3);
        const auto edgeOfLoss = [this] { return plot("loss")->grab().toImage().pixelColor(1, 40).rgb(); };
        QVERIFY(edgeOfLoss() != theme().accent.rgb());
        focusPlot("loss");
        QCOMPARE(edgeOfLoss(), theme().accent.rgb());
        const int height = plot("loss")->height();
        press(Qt::Key_E, {});
        QTRY_VERIFY(plot("loss")->height() > 2 * height);
        const double top = plot("loss")->valueRange().second;
        press(Qt::Key_3, {});
        awaitDrawing("loss");
        QVERIFY(plot("loss")->valueRange().second < top && !readoutOf("loss").contains("▲"));
        press(Qt::Key_Escape, {});
        QTRY_COMPARE(plot("loss")->height(), height);
    }

    void aFlatPlotGivesUpItsRoomAndSaysWhy() {
        openSmallProject();
        runToTheEnd();
        QTRY_VERIFY(plot("scale")->isHidden() && plot("skips")->isHidden());
        QTRY_VERIFY(label("omittedPlots").contains("needs no loss scaling"));
        chooseFromButton("choosePlots", "Loss scale");
        QVERIFY(plot("scale")->isVisible() && !label("omittedPlots").contains("loss scaling"));
    }

    void noReadoutIsCutInANarrowPlot() {
        window_->resize(1280, 720);
        showJaggedRuns(5);
        for (const char* name : {"scale", "validation", "divergence", "lostUpdates"}) {
            if (plot(name)->isHidden()) chooseFromButton("choosePlots", plot(name)->title());
        }
        QTRY_VERIFY(plot("loss")->width() < 300);
        awaitDrawing("loss");
        QApplication::processEvents();
        QString shown;
        for (const QLabel* line : plot("loss")->findChildren<QLabel*>("readout")) {
            if (!line->isVisible() || line->text().isEmpty()) continue;
            QVERIFY(line->sizeHint().width() <= line->width() && line->sizeHint().height() <= line->height());
            shown += plain(line->text());
        }
        QCOMPARE(shown, "● 50.5 ■ 101 ▲ 151.5 ◆ 202 ★ 252.5 ▬ 50");
        QVERIFY(plot("loss")->findChildren<QLabel*>("readout").back()->text().count("<br>") <= 2);
    }

    void smoothingKeepsWhatIsNotFiniteAndForgetsASpike() {
        CurvePyramid raw;
        SmoothedCurve smoothed;
        const std::vector<double> values{1, 3, NAN, 1e30, 1, 1, 1, 1, 1, INFINITY, 5};
        for (int64_t step = 0; const double value : values) {
            raw.add({++step, value});
            smoothed.update(raw, 4);
        }
        const auto& means = smoothed.update(raw, 4).points();
        QVERIFY(std::isnan(means[2].value) && std::isinf(means[9].value));
        QCOMPARE((std::array{means[1].value, means[8].value, means[10].value}), (std::array{2.0, 1.0, 2.0}));
    }
};

REGISTER_TEST_CLASS(TrainWindowTest)
#include "train_window_test.moc"
