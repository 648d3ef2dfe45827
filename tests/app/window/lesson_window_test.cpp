// Lessons in the side panel, and presentation mode.

#include <QPlainTextEdit>
#include <fstream>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

using namespace mantissa;
using namespace mantissa::testing;

class LessonWindowTest : public WindowDriver {
    Q_OBJECT

    LessonPanel& panel() { return *find<LessonPanel>(); }

    void choose(const QString& title) {
        click("startPage");
        showTab("Lessons");
        click("lesson:" + title);
        QTRY_VERIFY(title.endsWith(qs(panel().lesson().title)) && panel().isVisible());
    }

    void openCustomLesson(const std::string& steps) {
        std::ofstream(*folder_ / "own.lesson")
            << R"({"mantissa_lesson": 1, "title": "Own", "project": "small.mantissa", "steps": [)" << steps << "]}";
        drop(*folder_ / "own.lesson");
        QTRY_VERIFY(panel().isVisible());
    }

    void runAction() {
        click("lessonAction");
        QTRY_VERIFY_WITH_TIMEOUT(!panel().busyStep(), 300'000);
        QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
    }

    bool spotlights(const QString& name) {
        const QWidget* card = find("spotlight")->parentWidget();
        return card->isVisible() && (card == find(name) || card->isAncestorOf(find(name)));
    }

private Q_SLOTS:
    void aPredictionComesFirstAndIsExportedWithThePage() {
        choose("1. Range against precision");
        QVERIFY(spotlights("number") && !find("lessonAction")->isEnabled());
        click("choice:bfloat16");
        runAction();
        QCOMPARE(find<QLineEdit>("number")->text(), "1/3");
        QCOMPARE(label("lessonAnswer"), "The answer: float16");
        QVERIFY(!find("choice:float16")->isEnabled());
        for (int i = 0; i < 4; ++i) click("lessonNext");
        QApplication::processEvents();
        QTest::keyClicks(find("writtenAnswer"), "<b>Range");
        click("showAnswer");
        VERIFY_CONTAINS(label("lessonAnswer"), "One answer: A rounding error");
        answerWith(QMessageBox::Cancel);
        click("closeLesson");
        QVERIFY(panel().isVisible());

        type("learner", "A learner");
        answerWithFile(*folder_ / "work.html");
        click("exportLesson");
        QTRY_VERIFY(!panel().hasUnsavedAnswers());
        const QString page = qs(contentsOf(*folder_ / "work.html"));
        for (const char* part : {"By A learner", "bfloat16  (predicted)", "&lt;b&gt;Range", "This step was not done."})
            VERIFY_CONTAINS(page, part);
        click("closeLesson");
        QVERIFY(!panel().isVisible() && window_->findChild<QWidget*>("spotlight") == nullptr);
    }

    void everyStepHasItsExpectedOutcome_data() {
        QTest::addColumn<QString>("title");
        for (const char* title : {"5. One layer overflows", "8. Pixels and coordinates"}) QTest::newRow(title) << title;
    }
    void everyStepHasItsExpectedOutcome() {
        QFETCH(QString, title);
        choose(title);
        for (const LessonStep& step : panel().lesson().steps) {
            if (!step.action) continue;
            if (step.question) click("choice:" + qs(step.question->answer));
            runAction();
            for (const char* noteName : {"lessonSurprise", "lessonProblem"}) {
                if (window_->findChild<QWidget*>(noteName) != nullptr) QFAIL(qPrintable(label(noteName)));
            }
            click("lessonNext");
        }
        QVERIFY(!window_->document().isModified() && !find("lessonNext")->isEnabled());
    }

    void eachPartCanBePointedAt() {
        std::vector<std::string> steps;
        steps.reserve(kWatchTargets.entries.size());
        for (const auto& [part, name] : kWatchTargets.entries)
            steps.push_back(fmt::format(R"({{"title": "A", "watch": "{}"}})", name));
        openCustomLesson(joined(steps));
        for (size_t i = 0; i < steps.size(); ++i) {
            if (i > 0) click("lessonNext");
            QVERIFY2(window_->findChild<QWidget*>("spotlight") != nullptr, steps[i].c_str());
        }
    }

    void theWatchedPlotIsEnlargedUntilTheLessonCloses() {
        openCustomLesson(R"({"title": "A", "watch": "scale"}, {"title": "B", "watch": "graph"})");
        const auto area = [this](const char* name) { return find(name)->width() * find(name)->height(); };
        QTRY_VERIFY(area("scale") > 2 * area("loss"));
        click("lessonNext");
        click("closeLesson");
        click("trainPage");
        QTRY_VERIFY(find("loss")->isVisible() && !find("scale")->isVisible());
    }

    void theLearnersEditsCountAndAreNotHiddenByTheText() {
        openCustomLesson(R"({"title": "A", "do": {"sweep": "bf16", "seeds": 2}, "result": "{bf16.steps} steps",
                    "expect": [{"that": "bf16.steps", "is": 30}]})");
        runAction();
        QCOMPARE(label("lessonResult"), "30 steps");
        window_->document().edit({"Shorten", [](Project& edited) { edited.training.steps = 4; }});
        runAction();
        VERIFY_CONTAINS(label("lessonSurprise"), "bf16.steps was 4");
    }

    void aStoppedStepCanBeDoneAgain() {
        openCustomLesson(R"({"title": "A", "do": {"train": "bf16"}, "result": "{bf16.status}"})");
        window_->document().edit(
            {"Lengthen", [](Project& edited) { edited.training.epochs = edited.training.steps = 1'000'000; }});
        click("lessonAction");
        QTRY_VERIFY(!runs().empty() && !runs()[0].steps.empty());
        QVERIFY(!find("lessonAction")->isEnabled());
        click("stop");
        QTRY_VERIFY(!panel().busyStep());
        VERIFY_CONTAINS(label("lessonProblem"), "try again");
        window_->document().history().undo();
        runAction();
        QCOMPARE(label("lessonResult"), "finished");
    }

    void theWindowsOwnRunAndFixButtonsDoTheSteps() {
        choose("5. One layer overflows");
        awaitData();
        VERIFY_CONTAINS(problemListText(), "The targets of amount reach");
        click("lessonNext");
        runToTheEnd();
        QTRY_VERIFY(panel().work().steps[1].outcome.has_value());
        QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
        VERIFY_CONTAINS(label("lessonResult"), "the layer 'amount'");
        QVERIFY(find("lessonAction")->isEnabled());
        for (const Problem& problem : window_->editor().analysis().problems) {
            Project edited = project();
            if (problem.fix) problem.fix(edited);
            QVERIFY(edited.variants[0].policies.overrides.size() <= 1);  // No button offers to widen two layers.
        }
        click(onCard<QPushButton>(0, "nextStep"));
        QTRY_VERIFY_WITH_TIMEOUT(panel().work().steps[2].outcome.has_value(), 300'000);
        QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
        VERIFY_CONTAINS(label("lessonResult"), "Only 'amount' is now float32");
    }

    void aSumIsSetUpAsTheStepAsksButNotYetAddedUp() {
        choose("4. Why master weights are float32");
        QVERIFY(spotlights("sumAddend"));
        QCOMPARE(find<QLineEdit>("sumAddend")->text(), "0.001");
        QVERIFY(!label("sumVerdict").contains("stalls"));
        click("choice:At 1");
        runAction();
        QTRY_VERIFY(label("sumVerdict").contains("stalls at 1 "));
    }

    void aPresentedLessonShowsItsStepAndItsPlotAndTurnsByKeyboard() {
        openCustomLesson(R"({"title": "A", "watch": "scale"}, {"title": "B", "watch": "loss"})");
        press(Qt::Key_F11, {});
        QTRY_VERIFY(find("enlarged")->isAncestorOf(find("scale")));
        for (const char* part : {"startPage", "stage"}) QVERIFY(!find(part)->isVisible());
        press(Qt::Key_PageDown, {});
        QVERIFY(panel().currentStep() == 1 && find("enlarged")->isAncestorOf(find("loss")));
        press(Qt::Key_PageUp, {});
        QCOMPARE(panel().currentStep(), 0U);
        press(Qt::Key_Escape, {});
        QVERIFY(!window_->isFullScreen() && panel().isVisible() && find("startPage")->isVisible());
        QVERIFY(window_->findChild<QWidget*>("enlarged") == nullptr);
    }

    void sidePanelsGrowWithTheFontOnALargeScreen() {
        const auto restore = qScopeGuard([] { setPresentationScale(1, 1); });
        const int original = find("settings")->width();
        setPresentationScale(2, 2);
        QTRY_COMPARE(find("settings")->width(), 2 * original);
        setPresentationScale(1.2, 1);
        QTRY_COMPARE(find("settings")->width(), original);
    }

    void presentationEnlargesTheFontAndChangesNoResult() {
        openSmallProject();
        window_->document().edit({"Shorten", [](Project& edited) { edited.training.steps = 3; }});
        runToTheEnd();
        const double loss = runs()[0].steps.back().loss, size = QApplication::font().pointSizeF();
        const auto* formats = find<QTableView>("formats");
        const QSize cell(formats->columnWidth(0), formats->rowHeight(0));
        press(Qt::Key_F11, {});
        QVERIFY(window_->isFullScreen() && QApplication::font().pointSizeF() > size);
        QTRY_VERIFY(formats->columnWidth(0) > cell.width() && formats->rowHeight(0) > cell.height());
        QVERIFY(formats->maximumHeight() >
                formats->verticalHeader()->length() + formats->horizontalHeader()->sizeHint().height());
        runToTheEnd();
        QCOMPARE(runs()[0].steps.back().loss, loss);
        press(Qt::Key_F11, {});
        QVERIFY(!window_->isFullScreen() && QApplication::font().pointSizeF() == size);
    }
};

REGISTER_TEST_CLASS(LessonWindowTest)
#include "lesson_window_test.moc"
