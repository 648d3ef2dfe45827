// Building and changing models in the window, by mouse and keyboard alone.

#include <QListWidget>

#include "engine/io/project/project_file.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"

using namespace mantissa;
using namespace mantissa::testing;

class EditorWindowTest : public WindowDriver {
    Q_OBJECT

    GraphCanvas* canvas() { return find<GraphCanvas>(); }
    const NodeBox& box(const std::string& node) { return *canvas()->diagram().boxOf(node); }
    QPoint titleOf(const std::string& node) {
        return canvas()->mapFromScene(box(node).rect.topLeft() + QPointF(40, 12));
    }
    QPoint outputPortOf(const std::string& node) { return canvas()->mapFromScene(box(node).outputPort()); }

    const Link& linkInto(const std::string& node) {
        return *std::ranges::find(canvas()->diagram().links, Wire{node}, &Link::wire);
    }

    QPoint onWireInto(const std::string& node, double along = 0.5) {
        return canvas()->mapFromScene(linkInto(node).path.pointAtPercent(along));
    }

    QString inputsOf(const std::string& node) {
        std::vector<std::string> names;
        for (const Source& source : project().graph.findNode(node)->sources()) names.push_back(source.node);
        return qs(joined(names));
    }

    void fit() { click("fitGraph"); }

    void select(const std::string& node, Qt::KeyboardModifiers keys = {}) {
        fit();
        QTest::mouseClick(canvas()->viewport(), Qt::LeftButton, keys, titleOf(node));
    }

    static void drag(QWidget* widget, QPoint from, QPoint to) {
        QTest::mousePress(widget, Qt::LeftButton, {}, from);
        QTest::mouseMove(widget, (from + to) / 2);
        QTest::mouseMove(widget, to);
        QTest::mouseRelease(widget, Qt::LeftButton, {}, to);
    }

    void dragOnCanvas(QPoint from, QPoint to) { drag(canvas()->viewport(), from, to); }

    void dragFromPalette(const QString& className, QPoint to) {
        auto* list = find<QListWidget>("palette");
        const QListWidgetItem* item = list->findItems(className, Qt::MatchExactly).at(0);
        list->scrollToItem(item);
        drag(list->viewport(), list->visualItemRect(item).center(),
             list->viewport()->mapFromGlobal(canvas()->viewport()->mapToGlobal(to)));
    }

    void write(const QString& text) {
        for (const char letter : text.toStdString()) QTest::keyClick(window_->focusWidget(), letter);
    }

    void addByKeyboard(const QString& search, Qt::KeyboardModifiers keys = {}) {
        press(Qt::Key_A, {});
        write(search);
        press(Qt::Key_Return, keys);
    }

    void buildABranchingModel() {
        addByKeyboard("input");
        addByKeyboard("dense");
        type("units", "32");
        choose("activation", "relu");
        select("input");
        addByKeyboard("dense", Qt::ShiftModifier);
        press(Qt::Key_Return, {});  // Into the inspector, whose first field is the name.
        write("side\t32");
        press(Qt::Key_Escape, {});

        fit();
        dragFromPalette("Concatenate", {60, canvas()->viewport()->height() - 40});
        for (const char* source : {"dense", "side"}) {
            fit();
            dragOnCanvas(outputPortOf(source), titleOf("concatenate"));
        }
        fit();
        dragFromPalette("ReLU", onWireInto("concatenate"));
        select("concatenate");
        addByKeyboard("dense");
        type("units", "3");
        select("dense_2");
        press(Qt::Key_F2, {});
        write("logits");
        press(Qt::Key_Return, {});
    }

private Q_SLOTS:
    void aBranchingModelIsBuiltTrainedUndoneAndRedone() {
        press(Qt::Key_N);
        const Project empty = project();
        QVERIFY(empty.graph.nodes.empty());
        click("dataPage");
        chooseFromButton("chooseData", "Spirals");
        awaitData();
        click("modelPage");
        press(Qt::Key_A);  // Selects, to delete it, the model that was proposed for the data.
        press(Qt::Key_Delete, {});
        QVERIFY(project().graph.nodes.empty());

        buildABranchingModel();
        QCOMPARE(inputsOf("dense") + "; " + inputsOf("side") + "; " + inputsOf("relu") + "; " +
                     inputsOf("concatenate") + "; " + inputsOf("logits"),
                 "input; input; dense; relu, side; concatenate");
        QCOMPARE(project().graph.outputs, (std::vector<Output>{{"logits", {"logits"}}}));
        press(Qt::Key_P, {});
        chooseInMenu("float32");
        QCOMPARE(project().variants[0].policies.overrides, (std::map<std::string, Policy>{{"logits", {}}}));
        QVERIFY(linkInto("logits").cast == std::pair(std::optional(kBfloat16), kFloat32) && !linkInto("relu").cast);
        awaitData();
        VERIFY_CONTAINS(label("problemTally"), "ready to run");

        runToTheEnd();
        QCOMPARE(runs().at(0).totals.status, RunStatus::Finished);
        QVERIFY(runs()[0].steps.back().loss < 0.75 * runs()[0].steps.front().loss);

        const Project built = project();
        const int edits = window_->document().history().count();
        for (int i = 0; i < edits; ++i) press(Qt::Key_Z);
        QVERIFY(project() == empty && !window_->isWindowModified());
        for (int i = 0; i < edits; ++i) press(Qt::Key_Z, Qt::ControlModifier | Qt::ShiftModifier);
        QVERIFY(project() == built);
        awaitData();
        QVERIFY(project() == built);
    }

    void shapesAndCountsFollowEachKeystrokeAndUndoAsOne() {
        openSmallProject();
        select("conv");
        auto* filters = find<QLineEdit>("filters");
        filters->setFocus();
        filters->selectAll();
        const QString before = label("totals");
        write("1");
        QCOMPARE(box("conv").shape, "4×4×1");
        write("6");
        QCOMPARE(box("pool").shape, "2×2×16");
        VERIFY_CONTAINS(label("totals"), "419 parameters");
        write("x");
        QCOMPARE(label("totals"), before);
        press(Qt::Key_Return, {});
        VERIFY_CONTAINS(filters->parent()->findChild<ProblemBar*>()->message(), "'16x' is not a number");
        press(Qt::Key_Backspace, {});
        QCOMPARE(window_->document().history().count(), 1);
        press(Qt::Key_Z);
        QVERIFY(filters->text() == "4" && !window_->isWindowModified());
    }

    void wiresAreMovedRemovedAndMadeByKeyboard() {
        openSmallProject();
        fit();
        dragOnCanvas(onWireInto("pool", 0.4), titleOf("conv"));
        QCOMPARE(inputsOf("pool"), "conv");
        VERIFY_CONTAINS(problemListText(), "'relu': it feeds nothing");
        select("pool");
        press(Qt::Key_W, {});
        press(Qt::Key_Delete, {});
        QVERIFY(inputsOf("pool").isEmpty() && box("pool").severity == Severity::Error);

        select("relu");
        press(Qt::Key_C, {});
        select("pool");
        QCOMPARE(inputsOf("pool"), "relu");
        fit();
        dragOnCanvas(outputPortOf("head"), titleOf("conv"));
        VERIFY_CONTAINS(errorBarText(), "would make a loop");
        QCOMPARE(inputsOf("conv"), "x");
    }

    void severalLayersTakeAPolicyAndArePastedWithIt() {
        openSmallProject();
        select("conv");
        press(Qt::Key_Down, Qt::ShiftModifier);
        select("relu", Qt::ControlModifier);
        click("layerPolicy");
        chooseInMenu("mixed_float16");
        QCOMPARE(project().variants[0].policies.overrides.size(), 3U);
        canvas()->setFocus();
        press(Qt::Key_C);
        press(Qt::Key_V);
        QCOMPARE(inputsOf("conv_2") + inputsOf("norm_2") + inputsOf("relu_2"), "conv_2norm_2");
        QCOMPARE(project().variants[0].policies.of("norm_2"), kMixedFloat16);
        QCOMPARE(window_->editor().selection(), (NodeNames{"conv_2", "norm_2", "relu_2"}));

        press(Qt::Key_S);  // Saves the half-built model.
        QTRY_VERIFY(!window_->isWindowModified());
        QVERIFY(openModel(*folder_ / "small.mantissa").graph == project().graph);
        click("run");
        VERIFY_CONTAINS(errorBarText(), "conv_2");
        QVERIFY(canvas()->isVisible());
        press(Qt::Key_Z);
        QCOMPARE(errorBarText(), "");
    }

    void aNameThatIsBeingTypedIsSaved() {
        openSmallProject();
        select("conv");
        press(Qt::Key_Return, {});
        write("first");
        press(Qt::Key_S);
        QTRY_VERIFY(openModel(*folder_ / "small.mantissa").graph.findLayer("first") != nullptr);
    }

    void aFoldedBlockActsAsOneBox() {
        Project nested = smallProject(folder_->path());
        for (const std::string layer : {"conv", "norm"}) GraphEditor(nested).rename(layer, "stem/" + layer);
        window_->files().setProject(nested, {});
        press(Qt::Key_BracketLeft, {});
        select("stem/conv");
        addByKeyboard("dropout");
        QCOMPARE(inputsOf("dropout"), "stem/norm");
        select("stem/conv");
        press(Qt::Key_D);
        QCOMPARE(inputsOf("stem_2/norm"), "stem_2/conv");
    }

    void looseLayersStayWhereTheyWereDropped() {
        press(Qt::Key_N);
        dragFromPalette("InputLayer", {190, 60});
        dragFromPalette("Dense", {220, 160});
        dragFromPalette("ReLU", {300, 280});
        const QPoint input = titleOf("input"), loose = titleOf("relu");
        dragOnCanvas(outputPortOf("input"), titleOf("dense"));
        QCOMPARE(inputsOf("dense"), "input");
        QVERIFY((titleOf("input") - input).manhattanLength() <= 2 && (titleOf("relu") - loose).manhattanLength() <= 2);
    }

    void repeatedBlocksFoldAndUnfold() {
        Project deep = smallProject(folder_->path());
        deep.graph = chain({6}, {});
        for (int i = 0; i < 120; ++i) {
            const Source dense =
                deep.graph.add({fmt::format("dense_{}", i), "Dense", {{"units", 6}}}, {{deep.graph.nodes.back().name}});
            deep.graph.outputs = {{"head", deep.graph.add({fmt::format("relu_{}", i), "ReLU"}, {dense})}};
        }
        window_->files().setProject(deep, {});
        QCOMPARE(canvas()->diagram().boxes.size(), 2U);
        QCOMPARE(box("relu_7").title, "120 × Dense, ReLU");
        select("relu_7");
        press(Qt::Key_Space, {});
        QCOMPARE(canvas()->diagram().boxes.size(), 241U);
        press(Qt::Key_BracketLeft, {});
        QCOMPARE(canvas()->diagram().boxes.size(), 2U);
    }

    void variantsAreAddedCopiedRenamedAndDeleted() {
        openSmallProject();
        click("addVariant");
        chooseInMenu("bfloat16");
        QCOMPARE(find<RunToolBar>()->tickedVariants(), (std::vector<size_t>{0, 3}));
        click("variant:bfloat16");
        click("copyVariant");
        QCOMPARE(find<RunToolBar>()->tickedVariants(), (std::vector<size_t>{0, 4}));
        type("variant_name", "fp16");
        VERIFY_CONTAINS(find("variant_name")->parent()->findChild<ProblemBar*>()->message(), "name of its own");
        type("variant_name", "pure");
        choose("shownVariant", "bfloat16");
        click("deleteVariant");
        QVERIFY(project().variants.size() == 4 &&
                project().variant("pure").policies.global == Policy::parse("bfloat16"));
        QCOMPARE(find<RunToolBar>()->tickedVariants(), (std::vector<size_t>{0, 3}));
        // 107 numbers of 4 bytes.
        VERIFY_CONTAINS(find("memory")->accessibleDescription(), "fp32: weights 428 B");
    }

    void aVariantNamedAfterItsPolicyFollowsIt() {
        openSmallProject();
        const auto nameAfterChoosing = [this](const QString& policy) {
            click("modelPolicy");
            chooseInMenu(policy);
            return window_->editor().variant().name;
        };
        QCOMPARE(nameAfterChoosing("mixed_float16"), "bf16");
        type("variant_name", "float16");
        QCOMPARE(nameAfterChoosing("mixed_float16"), "float16");
        QCOMPARE(nameAfterChoosing("tf32"), "tf32");
        click("addVariant");
        chooseInMenu("mxfp8");
        QCOMPARE(nameAfterChoosing("tf32"), "mxfp8");
    }

    void aFrameworkIsChosenUndoneAndPassedOn() {
        openSmallProject();
        const auto shown = [this] { return window_->editor().variant().policies.framework; };
        choose("framework", "Keras");
        QCOMPARE(shown(), Framework::Keras);
        QCOMPARE(project().variants[1].policies.framework, Framework::Ideal);
        click("addVariant");
        chooseInMenu("bfloat16");
        QCOMPARE(project().variants.at(3).policies.framework, Framework::Keras);
        for (int edit = 0; edit < 2; ++edit) press(Qt::Key_Z);
        QCOMPARE(project().variants.size(), 3U);
        QCOMPARE(project().variants[0].policies.framework, Framework::Ideal);
    }

    void theLossAndAnInitialiserAreEdited() {
        openSmallProject();
        showTab("Training");
        choose("lossClass", "CategoricalCrossentropy");
        type("label_smoothing", "0.1");
        type("loss_weight", "2");
        type("rate_changes", "3: 0,5; 6: 0.1");
        QVERIFY(
            project().training.losses[0] ==
            (OutputLoss{"head", {"CategoricalCrossentropy", {{"from_logits", true}, {"label_smoothing", 0.1}}}, 2}));
        QVERIFY(project().training.rateChanges == (std::vector<RateChange>{{3, 0.5}, {6, 0.1}}));
        select("head");
        choose("bias_initializer", "Constant");
        type("bias_initializer.value", "3");
        QCOMPARE(valuesOf(initialWeights(lower(project().graph, {}).variables, {}, 0).at("head/bias")),
                 (std::vector<double>{3, 3, 3}));
    }

    void importedWeightsStayWhereverTheyFit() {
        open(oracleCase("adam") / "model.keras");
        QTRY_VERIFY(!project().weights->empty());
        const Weights imported = *project().weights;
        const std::string last = project().graph.layers.back().name;
        select(last);
        type("name", "renamed");
        QCOMPARE(valuesOf(project().weights->at("renamed/kernel")), valuesOf(imported.at(last + "/kernel")));
        type("units", "77");
        QCOMPARE(project().weights->size(), imported.size() - 2);
        answerWithFile(*folder_ / "kept.mantissa");
        press(Qt::Key_S);
        QTRY_VERIFY(!window_->isWindowModified());
        const Project saved = openModel(*folder_ / "kept.mantissa");
        QCOMPARE(saved.weights->size(), imported.size() - 2);
        for (const auto& [name, array] : *saved.weights) QCOMPARE(valuesOf(array), valuesOf(imported.at(name)));
        press(Qt::Key_Z);
        QCOMPARE(project().weights->size(), imported.size());

        showTab("Project");
        answerWithFile(*folder_ / "data.npz");
        click("loadWeights");
        QTRY_VERIFY(errorBarText().contains("none of this model's weights"));
        click("forgetWeights");
        QVERIFY(project().weights->empty());
    }

    void aHazardIsFixedWithOneClick() {
        openSmallProject();
        choose("shownVariant", "fp16");
        choose("scaleMode", "Off");
        VERIFY_CONTAINS(problemListText(), "without loss scaling");
        click("fix:Scale the loss dynamically");
        QCOMPARE(project().variants[1].lossScale.mode, LossScaleMode::Dynamic);
        QVERIFY(!problemListText().contains("without loss scaling"));
    }

    void aDryRunShowsEachLayersRange() {
        openSmallProject();
        awaitData();
        click("try");
        const DryRun& dryRun = window_->editor().dryRun();
        QTRY_COMPARE(dryRun.ranges.size(), 8U);
        VERIFY_CONTAINS(dryRun.caption, "one batch of the data");
        QVERIFY(dryRun.ranges.at("norm").lowest < 0 && dryRun.ranges.at("relu").lowest == 0);
        select("relu");
        type("max_value", "0.5");
        QTRY_VERIFY(dryRun.ranges.contains("pool") && dryRun.ranges.at("pool").highest == 0.5);
    }

    void editingDuringARunDoesNotDisturbIt() {
        openSmallProject();
        runToTheEnd();
        const std::string undisturbed = find<StepPlot>("loss")->csv();
        click("step");
        click("modelPage");
        click("try");
        select("conv");
        type("filters", "9");
        showTab("Precision");
        click("deleteVariant");
        runToTheEnd();
        QCOMPARE(find<StepPlot>("loss")->csv(), undisturbed);
    }

    void unsavedEditsSurviveACrash() {
        open(oracleCase("adam") / "model.keras");
        QTRY_VERIFY(!project().weights->empty());
        addByKeyboard("dropout");
        const Project edited = project();
        // A crash leaves whatever is on disk at that moment, with no live process holding its lock.
        const Path unsaved = *folder_ / "home/mantissa/unsaved";
        const auto copyOnDisk = [&] {
            std::error_code ignored;
            for (const auto& entry : std::filesystem::directory_iterator(unsaved, ignored)) {
                if (contentsOf(entry.path() / "project.mantissa").find("Dropout") != std::string::npos)
                    return entry.path();
            }
            return Path();
        };
        QTRY_VERIFY(!copyOnDisk().empty());
        QVERIFY(MainWindow(*folder_ / "other.sqlite").findChild<QWidget*>("restoreEdits")->parentWidget()->isHidden());
        std::filesystem::copy(copyOnDisk(), unsaved / "crashed");
        window_.reset();

        openWindow();
        click("restoreEdits");
        QTRY_VERIFY(project().graph == edited.graph);
        QVERIFY(window_->isWindowModified() && project().weights->size() == edited.weights->size());
        QTRY_VERIFY(!std::filesystem::exists(unsaved / "crashed"));
        window_.reset();
        QVERIFY(std::filesystem::is_empty(unsaved));
    }
};

REGISTER_TEST_CLASS(EditorWindowTest)
#include "editor_window_test.moc"
