// Running, plotting, opening and saving in the window, by mouse and keyboard.

#include <QScreen>
#include <QTextDocumentFragment>

#include "engine/io/project/project_file.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/number_text.h"

using namespace mantissa;
using namespace mantissa::testing;

class WindowTest : public WindowDriver {
    Q_OBJECT

private Q_SLOTS:
    void oneClickTrainsTheFashionCnnInBfloat16BesideItsTwin() {
        if (!std::filesystem::exists(project().data.path)) QSKIP("dataset-fashion-mnist is not installed");
        click("run");
        QTRY_VERIFY_WITH_TIMEOUT(!runs().empty() && runs()[0].steps.size() >= 3, 120'000);
        QVERIFY(find("loss")->isVisible());
        QCOMPARE(runs()[0].info.title + ", " + runs()[0].info.policy.describe() + ", " + runs()[0].info.backend,
                 "Fashion-MNIST CNN, mixed_bfloat16, cpu");
        for (const char* plot : {"loss", "divergence", "scale", "skips"})
            QVERIFY(find<StepPlot>(plot)->pointCount(0) >= 3);
        QVERIFY(find<StepPlot>("loss")->pointCount(1) >= 3);
        QTRY_VERIFY(label("omittedPlots").contains("needs no loss scaling"));
    }

    void float16WithAHighScaleShowsEachSkip() {
        openSmallProject();
        click("modelPolicy");
        chooseInMenu("mixed_float16");
        type("initial", "2^26");
        runToTheEnd();
        const RunLog& run = runs().at(0);
        QCOMPARE(run.steps.front().lossScale, 0x1p26);
        QVERIFY(run.totals.skippedSteps >= 8 && run.steps.back().lossScale < 0x1p19);
        QCOMPARE(find<StepPlot>("scale")->markCount(0), run.totals.skippedSteps);
        int64_t listed = 0;
        for (const QListWidgetItem* row : find<QListWidget>("events")->findItems(" skip", Qt::MatchContains))
            listed += row->text().section(": ", 1).section(' ', 0, 0).toInt();
        QCOMPARE(listed, run.totals.skippedSteps);
        QCOMPARE(find<QLabel>("stage")->text(), "Finished");
    }

    void pauseStepResumeAndStop() {
        openSmallProject();
        showTab("Training");
        type("epochs", "100000");
        click("step");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 1);
        click("step");
        QTRY_COMPARE(runs()[0].totals.steps, 2);
        QCOMPARE(find<QLabel>("stage")->text(), "Paused");
        click("run");
        QTRY_VERIFY(runs()[0].totals.steps > 10);
        click("pause");
        QCOMPARE(window_->runState(), RunState::Paused);
        click("stop");
        QTRY_COMPARE(window_->runState(), RunState::Idle);
        QCOMPARE(runs()[0].totals.status, RunStatus::Stopped);
    }

    void aRunIsOpenedAgainAndExportedInALaterWindow() {
        openSmallProject();
        click("variant:fp16");
        runToTheEnd();
        const std::string liveLoss = find<StepPlot>("loss")->csv();
        QCOMPARE(std::ranges::count(liveLoss, '\n'), 1 + 3 * 30);

        openWindow();
        click("startPage");
        QTRY_COMPARE(find<QTableView>("runs")->model()->rowCount(), 2);
        clickCell("runs", 0, 2);
        clickCell("runs", 1, 2, Qt::ShiftModifier);
        answerWithFile(*folder_ / "log");
        click("exportRuns");
        QTRY_COMPARE(std::ranges::count(contentsOf(*folder_ / "log.csv"), '\n'), 1 + 2 * 30);
        click("showRuns");
        QTRY_VERIFY(find("loss")->isVisible());
        QCOMPARE(find<StepPlot>("loss")->csv(), liveLoss);

        click("startPage");
        click("openRunProject");
        QTRY_COMPARE(project().title, "Small");
    }

    void aLayersPolicyIsChosenUndoneAndSaved() {
        openSmallProject();
        showTab("Table");
        clickCell("layers", 8, LayerTableModel::FirstVariant + 1);
        chooseInMenu("float32");
        const std::map<std::string, Policy> chosen{{"head", {}}};
        QCOMPARE(project().variants[1].policies.overrides, chosen);
        QVERIFY(window_->isWindowModified());
        press(Qt::Key_Z);
        QVERIFY(project().variants[1].policies.overrides.empty() && !window_->isWindowModified());
        press(Qt::Key_Z, Qt::ControlModifier | Qt::ShiftModifier);
        press(Qt::Key_S);
        QTRY_VERIFY(!window_->isWindowModified());
        QCOMPARE(openModel(*folder_ / "small.mantissa").variants[1].policies.overrides, chosen);
    }

    void theInspectorShowsStoredAndReadFormatsAndEditsTheLayer() {
        openSmallProject();
        const auto variables = [&] {
            return QTextDocumentFragment::fromHtml(find<QLabel>("variables")->text()).toPlainText().simplified();
        };
        showTab("Table");
        clickCell("layers", 2, LayerTableModel::Name);
        QVERIFY(find("variables")->isVisible());
        VERIFY_CONTAINS(variables(), "kernel 3 × 3 × 1 × 4 Stored as float32 Read as bfloat16 Optimizer slots float32");
        type("kernel_L2", "0,25");
        QCOMPARE(lower(project().graph, {}).penalties.at(0).resolved(), (Regularizer{0, 0.25}));
        click("trainable");
        QVERIFY(!project().graph.layers[1].trainable && !variables().contains("slots"));

        clickCell("layers", 3, LayerTableModel::Name);
        VERIFY_CONTAINS(variables(), "gamma 4 Stored as float32 Read as float32");
        press(Qt::Key_Delete, {});
        QVERIFY(project().graph.findLayer("norm") == nullptr && !problemListText().contains("error"));
        press(Qt::Key_Z);
        QVERIFY(project().graph.findLayer("norm") != nullptr);
    }

    void aCustomPolicyIsBuiltInADialog() {
        openSmallProject();
        showTab("Table");
        clickCell("layers", 0, LayerTableModel::FirstVariant);
        chooseInMenu("Custom…");
        auto* dialog = find<QDialog>();
        type("compute", "e9m3");
        QVERIFY(dialog->isVisible() && dialog->findChild<ProblemBar*>()->message().contains("2 to 8 exponent bits"));
        click("saturate");
        type("compute", "e6m3");
        QCOMPARE(cell("layers", 2, LayerTableModel::FirstVariant), "mixed_e6m3+saturate");
    }

    void trainingAndScalingSettingsAreEditedInPlace() {
        openSmallProject();
        choose("scaleMode", "Dynamic");
        type("backoff_factor", "2");
        VERIFY_CONTAINS(find("backoff_factor")->parent()->findChild<ProblemBar*>()->message(), "between 0 and 1");
        type("backoff_factor", "1/4");
        QCOMPARE(project().variants[0].lossScale,
                 (LossScaleSettings{.mode = LossScaleMode::Dynamic, .backoffFactor = 0.25}));

        showTab("Training");
        choose("schedule", "PiecewiseConstantDecay");
        QCOMPARE(LearningRate(project().training, 1).at(0), 0.02);
        type("boundaries", "1, 2");
        type("values", "0.5 0.25 0.125");
        type("global_clipnorm", "1");
        choose("earlyStopping", "When it stops improving");
        type("min_delta", "100");
        runToTheEnd();
        QCOMPARE(optimizerRule(project().training.optimizer).clipping, Clipping::GlobalNorm);
        QVERIFY(runs().at(0).totals.steps == 9 && runs()[0].steps[2].learningRate == 0.25);
    }

    void aPausedRunTakesAnotherPolicyAndRateAndThePlotsMarkTheStep() {
        openSmallProject();
        click("step");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 1);
        QVERIFY(find("lostUpdates")->isHidden());
        const QList<QLabel*> captions = find<RunChangeBar>()->findChildren<QLabel*>();
        QCOMPARE(std::ranges::count(captions, "Every variant's learning rate", &QLabel::text), 1);
        click("changedPolicy");
        chooseInMenu("bfloat16");
        QTRY_COMPARE(runs()[0].events.size(), 1U);
        find<QLineEdit>("changedRate")->selectAll();
        QTest::keyClicks(find("changedRate"), "1e-5");  // Resuming takes it, without Enter.
        runToTheEnd();
        QVERIFY(runs()[0].steps.at(1).learningRate == 1e-5 && runs()[0].steps[1].lostUpdates > 0.5);
        QVERIFY(find("lostUpdates")->isVisible() && find("changedRate")->parentWidget()->isHidden());
        for (const char* plot : {"loss", "divergence", "scale"}) QCOMPARE(find<StepPlot>(plot)->changeCount(), 1);
        QVERIFY(!window_->isWindowModified());
    }

    void theNumbersPageShowsBitsNeighboursAndAStallingSum() {
        click("numbersPage");
        type("number", "257");
        QStringList bfloat16;
        for (int column = 0; column <= FormatTable::Above; ++column) bfloat16 << cell("formats", 2, column);
        QCOMPARE(bfloat16, (QStringList{"bfloat16", "0 10000111 0000000", "256", "-3.9e-03", "256", "258"}));
        type("number", "1e5");
        QCOMPARE(cell("formats", 3, FormatTable::Error), "overflows");
        type("number", "many");
        VERIFY_CONTAINS(find<QLabel>("reading")->text(), "'many' is not a number");

        type("sumAddend", "1");
        QTRY_COMPARE(find<QLabel>("sumVerdict")->text(),
                     "Nearest rounding stalls at 256 after 256 additions: the next value is 258.");
    }

    void aKerasModelAsksForDataAndThenTrains() {
        open(oracleCase("adam") / "model.keras");
        QTRY_VERIFY(problemListText().contains("no data"));
        click("dataPage");
        answerWithFile(oracleCase("adam") / "data.npz");
        chooseFromButton("chooseData", "A Table, Text or Arrays…");
        awaitData();
        QVERIFY2(!problemListText().contains("error"), qPrintable(problemListText()));
        runToTheEnd();
        QCOMPARE(runs().at(0).totals.status, RunStatus::Finished);
    }

    void problemsAppearInPlaceAndLoseNothing() {
        open(folder_->write("cut.mantissa", "{"));
        QTRY_VERIFY(errorBarText().contains("cut.mantissa: this is not valid JSON"));
        QCOMPARE(project().title, "Fashion-MNIST CNN");
        openSmallProject();
        std::filesystem::remove(*folder_ / "data.npz");
        runToTheEnd();
        VERIFY_CONTAINS(errorBarText(), "data.npz: there is no such file");
        click("variant:bf16");
        click("run");
        VERIFY_CONTAINS(errorBarText(), "Tick at least one variant");
        click("variant:bf16");
        QCOMPARE(errorBarText(), "");
    }

    void anErrorBannerGoesWithTheEditThatMendsIt() {
        openVaried([](Project& varied) { varied.data.path = "missing.npz"; });
        runToTheEnd();
        VERIFY_CONTAINS(errorBarText(), "missing.npz");
        click("dataPage");
        answerWithFile(*folder_ / "data.npz");
        chooseFromButton("chooseData", "A Table, Text or Arrays…");
        QTRY_COMPARE(errorBarText(), "");
    }

    void theTicksOfVariantsAreRemembered() {
        openSmallProject();
        for (const char* variant : {"variant:fp16", "variant:fp32", "variant:bf16"}) click(variant);
        openWindow();
        openSmallProject();
        QCOMPARE(find<RunToolBar>()->tickedVariants(), (std::vector<size_t>{1, 2}));
    }

    void aLaunchWithNoFileOpensOnStart() {
        window_->showOnScreen();
        QVERIFY(find<StartPage>()->isVisible());
    }

    void anExampleCardPromptsToSaveBeforeItOpens() {
        showTab("Training");
        type("batchSize", "64");
        click("startPage");
        answerWith(QMessageBox::Cancel);
        click("example:The saw-tooth");
        QCOMPARE(project().training.batchSize, 64);
        answerWith(QMessageBox::Discard);
        click("example:The saw-tooth");
        QTRY_COMPARE(project().title, "The saw-tooth");
    }

    void closingAsksAboutALiveRun() {
        openSmallProject();
        click("step");
        answerWith(QMessageBox::No);
        QVERIFY(!window_->close());
        answerWith(QMessageBox::Yes);
        window_->close();
        QTRY_VERIFY(!window_->isVisible());
    }

    void plotsShareTheirStepsAndADoubleClickFitsThem() {
        openSmallProject();
        runToTheEnd();
        QTRY_VERIFY(find<StepPlot>("skips")->stepRange().second > 30);
        const auto whole = find<StepPlot>("skips")->stepRange();
        QWidget* canvas = find("loss")->childAt(find("loss")->rect().center());
        QTest::mousePress(canvas, Qt::LeftButton);
        QTest::mouseMove(canvas, canvas->rect().center() - QPoint(60, 0));
        QTest::mouseRelease(canvas, Qt::LeftButton);
        QVERIFY(find<StepPlot>("skips")->stepRange().first > whole.first);
        QTest::mouseDClick(canvas, Qt::LeftButton);
        QCOMPARE(find<StepPlot>("skips")->stepRange(), whole);
    }

    void valuesThatAreNotFiniteAreMarked() {
        StepPlot plot("Loss", "Loss", StepPlot::Kind::Curve);
        plot.setSeries({{"run"}});
        for (int step = 1; const double value : {1.0F, NAN, INFINITY, 2.0F}) plot.add(0, step++, value);
        plot.redraw();
        QCOMPARE(plot.markCount(0), 2);
    }

    void aSecondRunShowsItsLearningRateWhenPaused() {
        openSmallProject();
        runToTheEnd();
        click("step");
        QTRY_VERIFY(!runs().empty() && runs()[0].totals.steps == 1);
        QCOMPARE(find<QLineEdit>("changedRate")->text().toFloat(), static_cast<float>(runs()[0].steps[0].learningRate));
        click("step");
        QCOMPARE(errorBarText(), "");
    }

    void aDoubleClickCopiesOrDeletesOneVariant() {
        openSmallProject();
        const size_t before = project().variants.size();
        doubleClick("copyVariant");
        QCOMPARE(project().variants.size(), before + 1);
        doubleClick("deleteVariant");
        QCOMPARE(project().variants.size(), before);
    }

    void aNameWithADotStillGetsItsSuffix() {
        openSmallProject();
        answerWithFile(*folder_ / "safe v1.2");
        press(Qt::Key_S, Qt::ControlModifier | Qt::ShiftModifier);
        QTRY_COMPARE(window_->document().path(), *folder_ / "safe v1.2.mantissa");
    }

    void aMessageIsNotCoveredByTheProgressBar() {
        RunStatusBar status;
        status.show();
        status.showMessage("Wrote it");
        status.showRuns({}, RunState::Running);
        QVERIFY(!status.findChild<QProgressBar*>()->isVisible());
        status.clearMessage();
        QVERIFY(status.findChild<QProgressBar*>()->isVisible());
    }

    void aNarrowTableShortensAValueBeforeItCutsOffItsExponent() {
        FormatTable table;
        table.show();
        const auto storedAt = [&](int width) {
            table.resize(width, 300);
            table.showNumber(3.3e-7, {kFloat16}, RoundingRule::standard(RoundingMode::Nearest));
            return table.findChild<QTableView*>()->model()->index(0, FormatTable::Stored).data().toString();
        };
        QCOMPARE(storedAt(600), "≈ 3.576e-07");
        QCOMPARE(storedAt(1200).toDouble(), 6 * 0x1p-24);
    }

    void aShortPlotStillHasAScale() {
        using enum StepPlot::Kind;
        for (const StepPlot::Kind kind : {Curve, Magnitude, Scale, Count, Samples}) {
            StepPlot plot("Loss", "Loss", kind);
            plot.resize(300, 110);
            plot.show();
            plot.setStepRange(0, 3);
            for (int growth = 0; growth < 55; ++growth) {
                plot.setSeries({{"run"}});
                plot.add(0, 1, 0.23 * std::pow(1.2, growth));
                plot.add(0, 2, 0.22);
                plot.redraw();
                QCOMPARE(plot.valueTickCount(), 2);
            }
        }
    }

    void numbersAreWrittenOneWayUnderEveryLocale() {
        const auto restore = qScopeGuard([original = QLocale()] { QLocale::setDefault(original); });
        QLocale::setDefault(QLocale::German);
        writeNumbersInEnglish();
        QCOMPARE(QString("%L1 %L2 %L3").arg(2700).arg(5.058).arg(1e-9), "2,700 5.058 1e-09");
        bool isNumber = true;
        QLocale().toDouble("2,5", &isNumber);
        QVERIFY(!isNumber);
    }

    void aPlotsTicksGroupThousandsAsTheWindowDoes() {
        const auto restore = qScopeGuard([original = QLocale()] { QLocale::setDefault(original); });
        const auto render = [](double lastStep) {
            StepPlot plot("Loss", "Loss", StepPlot::Kind::Curve);
            plot.resize(1000, 300);  // Wide enough for as many ticks either way.
            plot.setStepRange(0, lastStep);
            plot.redraw();
            return plot.grab().toImage();
        };
        QLocale::setDefault(QLocale::c());
        const QImage hundreds = render(500), thousands = render(5000);
        writeNumbersInEnglish();
        QCOMPARE(render(500), hundreds);
        QVERIFY(render(5000) != thousands);
    }

    void aWindowTooLargeForTheScreenFillsItUnlessItsGeometryWasSaved() {
        const auto opensMaximized = [&](const QSize& size) {
            MainWindow window(*folder_ / "other.sqlite");
            window.setMinimumSize(100, 100);
            window.resize(size);
            window.showOnScreen();
            return window.isMaximized();
        };
        const QSize screen = window_->screen()->availableSize();
        QVERIFY(opensMaximized({screen.width() / 2, screen.height()}));  // Its title bar would not fit.
        QVERIFY(!opensMaximized(screen / 2));
        window_->close();
        QVERIFY(!opensMaximized(screen * 2));
    }

    void everyPageFitsASmallScreenInBothThemes() {
        window_->resize(1280, 680);
        for (const bool dark : {true, false}) {
            press(Qt::Key_D, Qt::ControlModifier | Qt::ShiftModifier);
            for (const char* page : {"startPage", "modelPage", "dataPage", "trainPage", "predictPage", "comparePage",
                                     "advisePage", "numbersPage"}) {
                click(page);
                QApplication::processEvents();
                QCOMPARE(window_->size(), QSize(1280, 680));
                QCOMPARE(window_->grab().toImage().pixelColor(640, 600).lightness() < 128, dark);
            }
        }
    }
};

REGISTER_TEST_CLASS(WindowTest)
#include "window_test.moc"
