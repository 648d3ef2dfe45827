// The Compare page and the table of stored runs, by mouse and keyboard.

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"
#include "widgets/compare/run_tree.h"

using namespace mantissa;
using namespace mantissa::testing;

class CompareWindowTest : public WindowDriver {
    Q_OBJECT

    RunTree* tree() { return find<RunTree>(); }
    int rowCount(const QString& table) { return find<QTableView>(table)->model()->rowCount(); }

    /// `rows` has the row at each level of the tree of runs.
    QModelIndex rowAt(std::initializer_list<int> rows, int column = 0) {
        QModelIndex index;
        for (const int row : rows) index = tree()->model()->index(row, 0, index);
        return index.siblingAtColumn(column);
    }

    /// Trains a float16 variant that overflows and a healthy bfloat16 one, and waits for their comparison.
    void compareOneOfEach() {
        openOverflowing([](Project& varied) {
            varied.variants[1].policies = {kMixedBfloat16, {{"up", kMixedFloat16}}};
            varied.variants[0].policies = {kMixedBfloat16, {{"head", {}}}};
            varied.training.epochs = 40;
        });
        click("variant:bf16");
        runToTheEnd();
        press(Qt::Key_6);
        QTRY_COMPARE(find<GapChart>()->rows().size(), 2U);
    }

private Q_SLOTS:
    void aSweepIsComparedInBandsWithAVerdict() {
        openVaried();
        click("comparePage");
        type("sweepKey", "speed");
        type("sweepValues", "1");
        click("sweep");
        QTRY_VERIFY(label("sweepFault").contains("not a setting"));
        type("sweepKey", "policy");
        type("sweepValues", "float32, e8m1");
        click("sweep");
        QTRY_COMPARE_WITH_TIMEOUT(rowCount("comparedFigures"), 3, 60'000);
        QCOMPARE(cell("comparedFigures", 0, 2), "no different");
        VERIFY_CONTAINS(label("verdicts"), "95% interval");
        QCOMPARE(find<StepPlot>("comparedLoss")->bandCount(1), 30);
        QCOMPARE(cell("comparedSettings", 0, 2), "e8m1");
        QCOMPARE(cell("comparedLayers", 0, 0), "conv");
        showTab("Time");
        click("measureTime");
        QTRY_COMPARE_WITH_TIMEOUT(rowCount("comparedTimes"), 8, 60'000);

        QCOMPARE(tree()->ticked().size(), 6U);
        answerWithFile(*folder_ / "sweep");
        click("exportCompared");
        QTRY_VERIFY_WITH_TIMEOUT(window_->statusBar()->currentMessage().endsWith("sweep.html"), 60'000);
        VERIFY_CONTAINS(qs(contentsOf(*folder_ / "sweep.html")), "95% interval");
        click("untickRuns");
        QVERIFY(!find("exportCompared")->isEnabled());
        clickItem(tree(), rowAt({0, 0, 0}));
        QTRY_VERIFY(label("verdicts").contains("Unsafe"));
        click("untickRuns");
        clickItem(tree(), rowAt({0, 1, 2}));
        QTRY_VERIFY2(label("verdicts").contains("within the tolerance of 2%"), qPrintable(label("verdicts")));
        type("comparedTolerance", "50");
        QTRY_VERIFY(label("verdicts").contains("within the tolerance of 50%"));
    }

    void runsAreGroupedByProjectAndVariantAndCanBeFilteredSortedAndTicked() {
        openVaried();
        click("variant:bf16");
        click("comparePage");
        click("sweep");
        QTRY_COMPARE_WITH_TIMEOUT(find<GapChart>()->rows().size(), 2U, 60'000);
        QCOMPARE(rowAt({0}).data(), "Small");
        QCOMPARE(tree()->model()->rowCount(rowAt({0})), 2);
        QCOMPARE(rowAt({0, 0}).data(), "bf16");
        QCOMPARE(rowAt({0, 0, 0}, RunTree::Seed).data(), "2");
        QVERIFY(QStringList({"safe", "inconclusive"}).contains(rowAt({0, 0, 0}, RunTree::Safety).data().toString()));
        clickHeader(tree()->header(), RunTree::Seed);
        QCOMPARE(rowAt({0, 0, 0}, RunTree::Seed).data(), "0");

        click("untickRuns");
        type("runFilter", "fp16");
        QCOMPARE(tree()->model()->rowCount(rowAt({0})), 1);
        clickItem(tree(), rowAt({0}));
        QCOMPARE(tree()->ticked(), (std::vector<int64_t>{1, 3, 5}));
        tree()->setFocus();
        press(Qt::Key_Space, {});
        QVERIFY(tree()->ticked().empty());
    }

    void eachGapIsDrawnAgainstTheToleranceAndLeadsToItsLayer() {
        compareOneOfEach();
        auto* gaps = find<GapChart>();
        const GapChart::Row& healthy = gaps->rows()[0];
        QCOMPARE(healthy.verdict.safety, Safety::Safe);
        QCOMPARE(gaps->rows()[1].verdict.safety, Safety::Unsafe);
        QCOMPARE(healthy.policy, "mixed_bfloat16 with 1 override");
        const PairedFigure loss = healthy.verdict.loss.value_or(PairedFigure{});
        const QPoint marker(qRound(gaps->xForGap((loss.own - loss.twin) / loss.allowed)),
                            gaps->rowRect(0).center().y());
        QVERIFY(marker.x() < gaps->xForGap(1));
        QCOMPARE(gaps->grab().toImage().pixelColor(marker).rgb(), healthy.style.color().rgb());

        QTest::mouseClick(gaps, Qt::LeftButton, {}, gaps->rowRect(1).center());
        QVERIFY(find("graph")->isVisible());
        QCOMPARE(window_->editor().selectedLayers(), std::vector<std::string>{"up"});
        window_->editor().select({});
        press(Qt::Key_6);
        gaps->setFocus();
        for (const Qt::Key key : {Qt::Key_Up, Qt::Key_Down, Qt::Key_Return}) press(key, {});
        QCOMPARE(window_->editor().selectedLayers(), std::vector<std::string>{"up"});
    }

    void theLayersThatDifferAreMarkedOnTheGraph() {
        compareOneOfEach();
        showTab("Differences");
        QTRY_COMPARE(label("differingLayers"), "The policy differs in 2 of 4 layers");
        const auto* graph = find<GraphView>("differenceGraph");
        QStringList marks;
        for (const NodeBox& box : graph->diagram().boxes) {
            if (box.mark) marks << box.title + ": " + box.mark->text;
        }
        QCOMPARE(marks, (QStringList{"up: mixed_float16 in “bf16”", "head: mixed_bfloat16 in “bf16”"}));
        QCOMPARE(graph->currentBox()->title, "up");
        click("nextDifference");
        QCOMPARE(graph->currentBox()->title, "head");
        choose("secondVariant", "fp16");
        QCOMPARE(label("differingLayers"), "The policy differs in 0 of 4 layers");
    }

    void aSweepOverANumberPlotsTheMetricAgainstIt() {
        openSmallProject();
        click("comparePage");
        type("sweepKey", "mantissa_bits");
        type("sweepValues", "7, 1, 3");
        click("sweep");
        auto* chart = find<SweepChart>();
        QTRY_VERIFY_WITH_TIMEOUT(chart->isVisible() && rowCount("comparedFigures") == 4, 60'000);
        QCOMPARE(chart->title(), "Accuracy against mantissa_bits");
        QString values;
        for (const QString& line : QString::fromStdString(chart->csv()).split('\n')) {
            if (line.startsWith("8 exponent bits")) values += line.section(',', 1, 1);
        }
        QCOMPARE(values, "111333777");
        // The values take an ordered scale, whatever order they were typed in.
        const std::vector<GapChart::Row>& rows = find<GapChart>()->rows();
        QVERIFY(rows.at(0).style.position == 1.0 && rows.at(1).style.position == 0.0 &&
                rows.at(2).style.position == 0.5);
    }

    void theStoredRunsSortFilterAndShowTheirVerdicts() {
        compareOneOfEach();
        click("startPage");
        QTRY_COMPARE(rowCount("runs"), 2);
        QCOMPARE(cell("runs", 0, RunTableModel::Judged), "unsafe");
        clickHeader(find<QTableView>("runs")->horizontalHeader(), RunTableModel::Id);
        QCOMPARE(cell("runs", 0, RunTableModel::Judged), "safe");
        type("storedRunFilter", "unsafe");
        QCOMPARE(rowCount("runs"), 1);
        clickCell("runs", 0, RunTableModel::Title);
        click("showRuns");
        QTRY_VERIFY(runs().size() == 1 && runs()[0].info.id == 2);
    }
};

REGISTER_TEST_CLASS(CompareWindowTest)
#include "compare_window_test.moc"
