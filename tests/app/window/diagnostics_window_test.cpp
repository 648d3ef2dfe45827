// Tests the probes, event explanations and overflow fixes on the Train page, and the Advise page.

#include <QTextDocumentFragment>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"

using namespace mantissa;
using namespace mantissa::testing;

class DiagnosticsWindowTest : public WindowDriver {
    Q_OBJECT

    void fixOverflowAfterOneStep() {
        openOverflowing();
        click("step");
        QTRY_COMPARE(label("causeTitle"), "Forward overflow");
        click("fix");
        QTRY_COMPARE(window_->runState(), RunState::Idle);
    }

private Q_SLOTS:
    void clickingTheHeatMapSelectsALayerAndAProbeEverywhere() {
        openVaried();
        runToTheEnd();
        auto* tree = find<LayerTree>();
        QTRY_VERIFY(find<StepPlot>("loss")->stepRange().second > 30);
        tree->scrollTo(tree->layers().indexOf("head"));
        QTest::mouseClick(tree->viewport(), Qt::LeftButton, {}, tree->cellCenter(0, "head"));
        QCOMPARE(label("probedLayer"), "Exponents in head");
        QCOMPARE(window_->editor().selectedLayers(), std::vector<std::string>{"head"});
        const auto exponents = [this] {
            return find<ExponentChart>()->histogram().value_or(ExponentChart::Histogram{}).exponents;
        };
        QVERIFY(exponents().counts == runs()[0].probes[0].layers[6].gradients.counts && exponents().overflowed > 0);
        find<QSlider>("probeTime")->triggerAction(QSlider::SliderToMaximum);
        QVERIFY(exponents() == runs()[0].probes.back().layers[6].gradients && exponents().overflowed == 0);
        window_->editor().selectLayers({"relu"});
        choose("probedTensors", "Updates");
        QVERIFY(label("probedLayer").endsWith("relu") && !find<ExponentChart>()->histogram());
        choose("measure", "Gradient norm");
        QVERIFY(find<ProbePanel>()->csv().starts_with("layer,step,gradient_norm\nconv,1,"));

        click("modelPage");
        const QImage plain = find("graph")->grab().toImage();
        choose("colouring", "Local error of the output");
        QVERIFY(window_->editor().colorMeasure() == &measures()[1] && find("graph")->grab().toImage() != plain);
    }

    void clickingASkipExplainsIt() {
        openVaried();
        runToTheEnd();
        QVERIFY(!find<EventDetailsBar>()->isVisible());
        auto* scale = find<StepPlot>("scale");
        QTRY_VERIFY(scale->stepRange().second > 30 && !scale->needsRedraw());
        QWidget* const canvas = scale->findChild<QWidget*>("canvas");
        QTest::mouseClick(canvas, Qt::LeftButton, {}, {qRound(scale->xPixelForStep(2)), 20});
        QCOMPARE(label("causeTitle"), "The scale found its ceiling");
        VERIFY_CONTAINS(label("causeWords"), "Step 2 skipped");
        VERIFY_CONTAINS(find("causeTitle")->toolTip(), "Limit: 65,504 in float16");
        QVERIFY(!find("fix")->isVisible());
    }

    void theFixWorksOnAStoredRunThatHasEnded() {
        openOverflowing();
        runToTheEnd();
        QCOMPARE(runs()[0].totals.status, RunStatus::Failed);
        window_.reset();
        openWindow();
        openSmallProject();
        click("startPage");
        Q_EMIT find<RunList>()->showRequested({1});
        QTRY_COMPARE(label("causeTitle"), "Forward overflow");
        click("fix");
        QTRY_VERIFY(!runs().empty() && runs()[0].info.parent == 1 && window_->runState() == RunState::Idle);
        QVERIFY(runs()[0].totals.status == RunStatus::Finished && runs()[0].steps.size() == 30 &&
                !runs()[0].steps[0].skipped);
        QTRY_COMPARE(label("causeTitle"), "Fixed");
        click("keepFix");
        const Policies fixed{kMixedFloat16, {{"up", {}}, {"norm", {}}}};
        QCOMPARE(project().variants.front().policies, fixed);
        QCOMPARE(find<RunToolBar>()->tickedVariants(), std::vector<size_t>{0});
        window_->files().setProject(Project(project()), {});
        runToTheEnd();
        QVERIFY(runs().at(0).info.variant.ends_with("fixed") && runs()[0].totals.skippedSteps == 0);
    }

    void aStoredFixIsKeptWithTheLossScaleThatItNeeded() {
        openOverflowing();
        window_->document().edit({"", [](Project& edited) { edited.variants[0].lossScale.initial = 0x1p30; }});
        runToTheEnd();
        QTRY_VERIFY(find("fix")->isVisible());
        click("fix");
        QTRY_VERIFY(!runs().empty() && runs()[0].info.parent == 1 && window_->runState() == RunState::Idle);
        const double needed = runs()[0].steps.at(0).lossScale;
        QVERIFY(needed < 0x1p24);
        window_.reset();
        openWindow();
        openSmallProject();
        window_->document().edit({"", [](Project& edited) { edited.variants[0].lossScale.initial = 0x1p30; }});
        Q_EMIT find<RunList>()->showRequested({2});
        QTRY_VERIFY(find("keepFix")->isVisible());
        click("keepFix");
        QCOMPARE(project().variants.front().lossScale.initial, needed);
        runToTheEnd();
        QVERIFY(!runs().at(0).steps.at(0).skipped);
    }

    void aNewRunClearsTheCursorStep() {
        openOverflowing();
        runToTheEnd();
        find<QListWidget>("events")->setCurrentRow(0);
        QCOMPARE(find<StepPlot>("loss")->cursorStep(), 1.0);
        runToTheEnd();
        QVERIFY(!find<StepPlot>("loss")->cursorStep());
    }

    void theFixWorksOnALiveRun() {
        fixOverflowAfterOneStep();
        QVERIFY(runs()[0].info.id == 1 && runs()[0].totals.status == RunStatus::Finished &&
                runs()[0].steps[1].lossScale == 1024);
    }

    void aWidenedRunSaysSoWhereverItIsNamed() {
        fixOverflowAfterOneStep();
        QTRY_VERIFY(onCard(0, "verdictFacts")->text().contains("mixed_float16, widened after step 1"));
        QCOMPARE(find<QComboBox>("probedVariant")->itemText(0), "fp16 (widened)");
        QVERIFY(find<StepPlot>("loss")->csv().starts_with("series,step,value\nfp16 (widened),1,"));
        click("startPage");
        QTRY_COMPARE(cell("runs", 0, RunTableModel::Policy), "mixed_float16 (widened)");
        click("comparePage");
        QTRY_COMPARE(cell("comparedFigures", 0, 0), "fp16 (widened)");
        const QAbstractItemModel* const listed = find<QTreeView>("comparedRuns")->model();
        QCOMPARE(listed->index(0, 0, listed->index(0, 0)).data(), "fp16 (widened)");
        answerWithFile(*folder_ / "report");
        click("exportCompared");
        QTRY_VERIFY_WITH_TIMEOUT(window_->statusBar()->currentMessage().endsWith("report.html"), 60'000);
        VERIFY_CONTAINS(qs(contentsOf(*folder_ / "report.html")), "fp16 (widened) (run 1)");
    }

    void noProblemOffersToUndoAFixThatWasKept() {
        openOverflowing();
        runToTheEnd();
        QTRY_VERIFY(find("fix")->isVisible());
        click("fix");
        QTRY_VERIFY(window_->runState() == RunState::Idle && find("keepFix")->isVisible());
        click("keepFix");
        QTRY_VERIFY(problemListText().contains("to float32 for norm, up, and then back"));
        for (const Problem& each : window_->editor().analysis().problems) {
            Project edited = project();
            if (each.fix) each.fix(edited);
            for (const char* layer : {"up", "norm"}) QVERIFY(edited.variants.front().policies.of(layer) == Policy{});
        }
    }

    void onlyMeasuredStepsAreShown() {
        const auto runOf = [](int64_t id, int64_t steps, double loss) {
            RunLog run{{.id = id, .experiment = id, .variant = fmt::format("run{}", id), .policy = {kMixedFloat16}}};
            for (int64_t step = 1; step <= steps; ++step) run.append({0, StepRecord{step, loss}});
            return run;
        };
        std::vector<RunLog> logs{runOf(1, 400, 0.25), runOf(2, 1000, 0.75)};
        for (const int64_t step : {100, 300}) {
            logs[0].append({0, ProbeRecord{step, 1, {{"a", kMixedFloat16, 0.5, 0.5}}}});
            logs[0].append({0, ValidationRecord{step, {{MetricKind::Loss, static_cast<double>(step) / 8}}}});
        }
        logs[1].append({0, ValidationRecord{500, {{MetricKind::Loss, 7}}}});
        click("trainPage");
        find<TrainPage>()->showRuns(logs);
        const auto readout = [this](const char* name, std::optional<double> step) {
            auto* plot = find<StepPlot>(name);
            plot->setCursorStep(step);
            return QTextDocumentFragment::fromHtml(plot->readout().join(" ")).toPlainText().simplified();
        };
        QCOMPARE(readout("loss", 200), "step 200 ● 0.25 ■ 0.75");
        QCOMPARE(readout("loss", 700), "step 700 ■ 0.75");
        QCOMPARE(readout("loss", 1200), "");
        QCOMPARE(readout("loss", {}), "● 0.25 at step 400 ■ 0.75");
        QCOMPARE(readout("validation", 10), "");
        QCOMPARE(readout("validation", 260), "step 300 ● 37.5");
        QCOMPARE(readout("validation", 500), "step 500 ■ 7");
        QCOMPARE(readout("validation", 800), "");

        auto* heatMap = find<LayerTree>();
        find<ProbePanel>()->chooseLayer("a");
        choose("measure", "Local error of the output");
        const QImage image = heatMap->viewport()->grab().toImage();
        const QPoint first = heatMap->cellCenter(0, "a"), second = heatMap->cellCenter(1, "a"),
                     spacing = second - first;
        const auto colorAt = [&](QPoint position) { return image.pixelColor(position * image.devicePixelRatio()); };
        const QColor blank = colorAt(second + 2 * spacing);
        QVERIFY(colorAt(first) != blank && heatMap->describeCell(first).startsWith("a, step 100: "));
        for (const QPoint position : {first - spacing / 4, first + spacing / 2, second + spacing / 4}) {
            QCOMPARE(colorAt(position), blank);
            VERIFY_CONTAINS(heatMap->describeCell(position), "was not probed");
        }
        QCOMPARE(heatMap->describeCell(second + 2 * spacing), "");
    }

    void adviceBecomesAVariant() {
        openOverflowing();
        click("advisePage");
        doubleClick("advise");
        QTRY_VERIFY_WITH_TIMEOUT(label("advice").contains("Keep up, norm in float32."), 60'000);
        QCOMPARE(cell("evidence", 1, 0), "norm");
        QVERIFY(find("trials")->isVisible());
        click("keepAdvice");
        QCOMPARE(project().variants.front().name, "mixed_float16 advised");
        window_->document().history().undo();
        QCOMPARE(project().variants.size(), 3U);
    }

    void adviceCanBeAboutInference() {
        openOverflowing();
        click("advisePage");
        find<QComboBox>("advisedSubject")->setCurrentIndex(1);
        click("advise");
        QTRY_VERIFY_WITH_TIMEOUT(label("advice").contains("safe for inference"), 60'000);
        QCOMPARE(cell("evidence", 0, 0), "up");
    }

    void adviceWaitsItsTurnAndCanBeCancelled() {
        openVaried();
        click("step");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 1);
        click("advisePage");
        click("advise");
        QCOMPARE(find<QPushButton>("advise")->text(), "Cancel");
        click("advise");
        QCOMPARE(label("adviseStatus"), "Cancelled.");
        QVERIFY(find<QListWidget>("trials")->count() == 0 && !find("trials")->isVisible());
    }
};

REGISTER_TEST_CLASS(DiagnosticsWindowTest)
#include "diagnostics_window_test.moc"
