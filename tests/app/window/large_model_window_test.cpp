// Finding one's way in a model of many layers, by mouse and keyboard.

#include <QAbstractItemModelTester>

#include "bench/large_project.h"
#include "engine/io/project/project_file.h"
#include "engine/project/editing/block_finder.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/model/graph/minimap.h"

using namespace mantissa;
using namespace mantissa::testing;

class LargeModelWindowTest : public WindowDriver {
    Q_OBJECT

    GraphCanvas* canvas() { return find<GraphCanvas>(); }
    LayerTree* tree() { return find<LayerTree>(); }

    void openLarge() {
        // These would walk through every row after each change.
        qDeleteAll(window_->findChildren<QAbstractItemModelTester*>());
        saveProject(largeProject(), *folder_ / "large.mantissa");
        open(*folder_ / "large.mantissa");
        QTRY_COMPARE_WITH_TIMEOUT(project().graph.layers.size(), 3003U, 60'000);
    }

    /// The layers are created in another order than they run in. "b/loud" has the least headroom.
    void openNested() {
        openVaried([](Project& varied) {
            varied.graph = chain({6, 6, 1}, {{"flat", "Flatten"},
                                             {"a/dense", "Dense", {{"units", 8}}},
                                             {"a/relu", "ReLU"},
                                             {"b/dense", "Dense", {{"units", 8}}},
                                             {"b/loud", "Rescaling", {{"scale", 1000}}},
                                             {"b/quiet", "Rescaling", {{"scale", 0.001}}},
                                             {"head", "Dense", {{"units", 3}}}});
            std::ranges::reverse(varied.graph.layers);
            varied.variants[0].lossScale.initial = 1;
        });
    }

    void search(const QString& text) {
        press(Qt::Key_F);
        QVERIFY(find("findText")->hasFocus());
        QTest::keyClicks(find("findText"), text);
    }

    bool isInView(const std::string& layer) {
        const NodeBox* const box = canvas()->diagram().boxOf(layer);
        return canvas()->isVisible() && box != nullptr && !box->isBlock &&
               canvas()->viewport()->rect().contains(canvas()->mapFromScene(box->rect).boundingRect());
    }

    QStringList treeRows(const QModelIndex& parent = {}) {
        QStringList names;
        for (int row = 0; row < tree()->layers().rowCount(parent); ++row)
            names << tree()->layers().index(row, 0, parent).data().toString();
        return names;
    }

private Q_SLOTS:
    void aPlantedFaultAmongThreeThousandLayersIsFoundAndFixedInFiveActions() {
        openLarge();
        press(Qt::Key_F5, {});  // 1
        awaitIdle();
        QTRY_VERIFY(onCard(0, "verdictLayer")->text().contains(kPlantedFault));
        QCOMPARE(tree()->layers().pathAt(tree()->currentIndex()), kPlantedFault);
        QVERIFY(tree()->viewport()->rect().contains(tree()->visualRect(tree()->currentIndex()).center()));
        VERIFY_CONTAINS(canvas()->diagram().boxOf(kPlantedFault)->mark.value_or(LayerMark{}).text, kPlantedFault);

        click(onCard<QPushButton>(0, "showLayer"));  // 2
        QTRY_VERIFY(isInView(kPlantedFault));
        QCOMPARE(canvas()->currentBox()->mark.value_or(LayerMark{}).text, "Forward overflow (float16)");
        click("trainPage");                         // 3
        click(onCard<QPushButton>(0, "nextStep"));  // 4
        QTRY_VERIFY_WITH_TIMEOUT(runs().size() == 1 && runs()[0].totals.status == RunStatus::Finished, 300'000);
        QCOMPARE(runs()[0].totals.skippedSteps, 0);
        QTRY_VERIFY(onCard<QPushButton>(0, "nextStep")->text() == "Keep as a Variant" &&
                    window_->runState() == RunState::Idle);
        QTest::qWait(QApplication::doubleClickInterval());
        click(onCard<QPushButton>(0, "nextStep"));  // 5
        const Policies& kept = project().variants.front().policies;
        QVERIFY(kept.of(kPlantedFault) == Policy{} && kept.overrides.size() <= 2);
    }

    void searchWorksFromAnyPageAndTheMinimapMovesTheView() {
        openLarge();
        click("numbersPage");
        search("layer12?/*/UP");
        QCOMPARE(label("foundCount"), "10 of 3,003 layers");
        press(Qt::Key_Down, {});
        press(Qt::Key_Return, {});
        QTRY_VERIFY(isInView("model/layer121/mlp/up") && !find("finder")->isVisible());

        auto* minimap = find<Minimap>();
        QVERIFY(minimap->isVisible());
        const QRectF last = canvas()->diagram().boxOf("logits")->rect;
        QTest::mouseClick(minimap, Qt::LeftButton, {}, minimap->mapFromScene(last.center()).toPoint());
        QVERIFY(isInView("logits"));

        search("no such layer");
        QVERIFY(label("foundCount").startsWith("0 of") && !find("policyForFound")->isEnabled());
        press(Qt::Key_Escape, {});
        QVERIFY(!find("finder")->isVisible());
    }

    void aPolicyIsSetForAPatternOrAClassInOneUndoableStep() {
        openNested();
        const auto overridden = [this] {
            std::vector<std::string> names;
            for (const auto& entry : project().variants[0].policies.overrides) names.push_back(entry.first);
            return joined(names);
        };
        search("b/*");
        press(Qt::Key_Return);
        chooseInMenu("float32");
        QCOMPARE(overridden(), "b/dense, b/loud, b/quiet");
        press(Qt::Key_Z);
        search("Rescaling");
        click("policyForFound");
        chooseInMenu("float32");
        QCOMPARE(overridden(), "b/loud, b/quiet");
        press(Qt::Key_Z);

        search("head");
        press(Qt::Key_Return, {});
        canvas()->setFocus();
        press(Qt::Key_P, Qt::ShiftModifier);
        chooseInMenu("float32");
        QCOMPARE(overridden(), "a/dense, b/dense, head");
    }

    void theLayerTableIsInRunningOrderAndSortsAndFilters() {
        openNested();
        showTab("Table");
        const auto name = [this](int row) { return cell("layers", row, LayerTableModel::Name); };
        QCOMPARE(name(2) + ' ' + name(8), "flat head");
        auto* table = find<QTableView>("layers");
        for (int clicks = 0; clicks < 2; ++clicks) clickHeader(table->horizontalHeader(), LayerTableModel::Parameters);
        QCOMPARE(name(1), "a/dense");
        type("tableFilter", "Dense");
        QCOMPARE(table->model()->rowCount(), 4);
        table->setFocus();
        for (int presses = 0; presses < 2; ++presses) press(Qt::Key_1, Qt::AltModifier);
        QCOMPARE(name(1), "head");
        clickCell("layers", 1, LayerTableModel::FirstVariant);
        chooseInMenu("float32");
        QCOMPARE(project().variants[0].policies.overrides, (std::map<std::string, Policy>{{"head", {}}}));
    }

    void theTreeFoldsSortsAndFiltersWithItsHeatMap() {
        openNested();
        runToTheEnd();
        LayerTreeModel& layers = tree()->layers();
        QTRY_COMPARE(treeRows().size(), 4);
        clickHeader(tree()->header(), LayerTreeModel::Name);
        QCOMPARE(treeRows(), (QStringList{"flat", "a (2)", "b (3)", "head"}));
        clickHeader(tree()->header(), LayerTreeModel::Headroom);
        const QModelIndex group = layers.index(0, 0, {}), loud = layers.indexOf("b/loud");
        QVERIFY(loud.parent() == group && loud.row() == 0);
        QCOMPARE(group.siblingAtColumn(LayerTreeModel::Headroom).data(),
                 loud.siblingAtColumn(LayerTreeModel::Headroom).data());
        for (size_t probe = 0; probe < layers.steps().size(); ++probe) {
            float worst = -1;
            for (int row = 0; row < 3; ++row)
                worst = std::max(worst, layers.historyAt(loud.siblingAtRow(row))[probe].level);
            QCOMPARE(layers.historyAt(group)[probe].level, worst);
        }

        clickItem(tree(), group);
        QCOMPARE(window_->editor().selectedLayers().size(), 1U);
        tree()->setFocus();
        press(Qt::Key_Right, {});
        QVERIFY(tree()->isExpanded(group));
        press(Qt::Key_3, Qt::AltModifier);
        double last = INFINITY;
        for (int row = 0; row < 4; ++row) {
            const double error = layers.index(row, LayerTreeModel::Error, {}).data().toString().remove('%').toDouble();
            QVERIFY(error <= std::exchange(last, error));
        }
        QVERIFY(tree()->isExpanded(layers.indexOf("b/loud").parent()));
        type("layerFilter", "dense");
        QCOMPARE(treeRows().join(' ').count("/dense"), 2);
        QCOMPARE(treeRows().size(), 2);
    }

    void theHeatMapZoomsWithThePlots() {
        openNested();
        runToTheEnd();
        const auto span = [this] {
            const auto [first, last] = find<StepPlot>("loss")->stepRange();
            return last - first;
        };
        QTRY_VERIFY(span() > 30);
        const double whole = span();
        const QPoint cell = tree()->cellCenter(1, "head");
        QWheelEvent wheel(cell, tree()->viewport()->mapToGlobal(cell), {}, {0, 480}, {}, Qt::ControlModifier,
                          Qt::NoScrollPhase, false);
        QApplication::sendEvent(tree()->viewport(), &wheel);
        QVERIFY(span() < 0.6 * whole);
        QVERIFY(std::abs(tree()->cellCenter(1, "head").x() - cell.x()) <= 8);
        QTest::mouseDClick(tree()->viewport(), Qt::LeftButton, {}, cell);
        QCOMPARE(span(), whole);
    }

    void namesAreDividedIntoPaths() {
        QCOMPARE(joined(pathsAbove("base/block2a_conv")), "base, base/block2a");
        QCOMPARE(joined(pathsAbove("model.layers.3.mlp")), "model, model.layers, model.layers.3");
        QVERIFY(pathsAbove("head").empty());
    }
};

REGISTER_TEST_CLASS(LargeModelWindowTest)
#include "large_model_window_test.moc"
