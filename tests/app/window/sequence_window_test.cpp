// Building sequence models in the window, and decoding with them.

#include "engine/io/project/project_file.h"
#include "engine/model/catalogue.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

class SequenceWindowTest : public WindowDriver {
    Q_OBJECT

    QString answers() { return find<QTextEdit>("answers")->toPlainText(); }
    const Diagram& diagram() { return find<GraphCanvas>()->diagram(); }
    bool isModelValid() { return lower(project().graph, {}).diagnostics.empty(); }

    void saveAndOpen(const Project& saved) {
        saveProject(saved, *folder_ / "model.mantissa");
        window_->document().history().setClean();
        click("startPage");
        open(*folder_ / "model.mantissa");
        QTRY_VERIFY(find<ModelPage>()->isVisible());
    }

    void openModel(const Graph& graph) { saveAndOpen({.graph = graph, .variants = {{"bfloat16", {kMixedBfloat16}}}}); }

    void inspect(const std::string& layer) {
        window_->editor().selectLayers({layer});
        showTab("Layer");
    }

    void addByKeyboard(const char* search) {
        find<GraphCanvas>()->setFocus();
        press(Qt::Key_A, {});
        QTest::keyClicks(window_->focusWidget(), search);
        press(Qt::Key_Return, {});
    }

private Q_SLOTS:
    void aRunsVariantsAndTwinTranslateWhatIsTyped() {
        drop(folder_->write("pairs.txt", "one\tun\ntwo\tdeux\nten\t<b>dix\nnew\tneuf\n"));
        QTRY_VERIFY(project().graph.findLayer("decoder") != nullptr);
        Q_EMIT window_->editor().editRequested({"", [](Project& edited) { edited.data.validationSplit = 0; }});
        click("decodePage");
        QTRY_VERIFY(label("weightsOrigin").contains("untrained"));
        click("variant:float16");
        runToTheEnd();

        click("decodePage");
        type("prompt", "ten");
        QTRY_VERIFY2(answers().count("<b>dix") == 3, qPrintable(answers()));
        QCOMPARE(answers().count("The same as the twin."), 2);
        QCOMPARE(find<StepPlot>("stateErrors")->pointCount(1), 7);
        choose("tracedLayer", "encoder");
        QCOMPARE(find<StepPlot>("stateErrors")->pointCount(1), 3);
        find<QSlider>("decodeStep")->triggerAction(QSlider::SliderToMinimum);
        QVERIFY(find("candidates")->accessibleDescription().startsWith("< under bfloat16: 0.9"));
        type("prompt", "six");
        QTRY_VERIFY(find<ProblemBar>("decodeProblem")->message().contains("not trained with these characters"));

        chooseFromButton("keepWeights", "float16");
        QVERIFY(project().weights->contains("decoder/recurrent_kernel") && project().data.vocabulary);
        std::filesystem::remove(*folder_ / "pairs.txt");
        saveAndOpen(project());
        click("decodePage");
        type("prompt", "two");
        QTRY_COMPARE(answers().count("deux"), 3);
        VERIFY_CONTAINS(label("weightsOrigin"), "the project's weights");
    }

    void theFirstDifferenceIsMarked() {
        Project tied{
            .graph = chain({kDynamicSize}, {{"logits", "Embedding", {{"input_dim", 3}, {"output_dim", 3}}}}, "int32"),
            .variants = {{"bfloat16", {kMixedBfloat16}}}};
        tied.data.vocabulary = {U"", U" ab", 0, 4};
        // After an a, bfloat16 cannot tell the scores of a and b apart.
        tied.weights = sharedWeights({{"logits/embeddings", arrayOf({3, 3}, {0, 9, 0, 0, 1, 1.001, 9, 0, 0})}});
        saveAndOpen(tied);
        click("decodePage");
        type("prompt", "b");
        QTRY_VERIFY(answers().contains(
            "At character 3 it gives 'a' 0.4223 and 'b' 0.4223; the twin gives 'a' 0.4221 and 'b' 0.4226."));
        QTRY_COMPARE(find<QSlider>("decodeStep")->value(), 2);
        QTextCursor cursor(find<QTextEdit>("answers")->document());
        cursor.setPosition(static_cast<int>(answers().indexOf("b aaa")) + 4);
        QVERIFY(cursor.charFormat().fontUnderline());
        cursor.movePosition(QTextCursor::Right);
        QVERIFY(!cursor.charFormat().fontUnderline());
    }

    void transformerBlocksArriveFoldedAndFit() {
        openModel(chain({kDynamicSize, 24}, {{"first", "Dense", {{"units", 24}}}, {"last", "Dense", {{"units", 5}}}}));
        window_->editor().selectLayers({"first"});
        addByKeyboard("transformer");
        addByKeyboard("transformer");
        QVERIFY(isModelValid());
        QCOMPARE(diagram().boxes.size(), 5U);
        QCOMPARE(diagram().boxOf("transformer_2/attention")->title, "transformer_2");
        QVERIFY(project().graph.findNode("last")->sources() == std::vector<Source>{{"transformer_2/sum_2"}});
        QVERIFY(project().graph.findNode("transformer/sum_1")->sources() ==
                (std::vector<Source>{{"transformer/attention"}, {"transformer/input"}}));
        QCOMPARE(project().graph.findLayer("transformer/expand")->config.at("units"), 96);
        press(Qt::Key_Z);
        QCOMPARE(project().graph.nodes.size(), 11U);
    }

    void statesAreWiredByADragOrInTheInspector() {
        Graph graph = chain({4, 2}, {{"decoder", "LSTM", {{"units", 3}}}});
        graph.add({"encoder", "LSTM", {{"units", 3}, {"return_state", true}}}, {{"x"}});
        openModel(graph);
        const auto states = [&] { return Node(*project().graph.findNode("decoder")).ports[kStatePort]; };
        GraphEdits(window_->editor()).connect("encoder", "decoder");
        QVERIFY(states() == (std::vector<Source>{{"encoder", 1}, {"encoder", 2}}) && isModelValid());
        inspect("decoder");
        choose("port:initial_state:1", "None");
        VERIFY_CONTAINS(problemListText(), "needs two");
        choose("port:initial_state:1", "encoder, output 2");
        QVERIFY(states() == (std::vector<Source>{{"encoder", 1}, {"encoder", 1}}) && isModelValid());
        inspect("encoder");
        choose("port:initial_state:0", "decoder");
        VERIFY_CONTAINS(errorBarText(), "loop");
        QCOMPARE(find<QComboBox>("port:initial_state:0")->currentText(), "None");
    }

    void aWrappedLayerIsEditedInPlace() {
        openModel(chain({4, 2}, {{"both", "Bidirectional", layerSpec("Bidirectional").initialConfig()}}));
        const auto inner = [&](const char* key) {
            return ClassConfig::from(project().graph.findLayer("both")->config.at(key));
        };
        inspect("both");
        type("layer.units", "5");
        choose("layer", "GRU");
        type("layer.kernel_L2", "0.5");
        QCOMPARE(inner("layer").className, std::string("GRU"));
        QVERIFY(inner("layer").config.at("units") == Value(5) && inner("layer").config.contains("kernel_regularizer"));
        choose("backward_layer", "SimpleRNN");
        QVERIFY(inner("backward_layer").config.at("go_backwards") == Value(true) && isModelValid());
        choose("backward_layer", "the same");
        QVERIFY(!project().graph.findLayer("both")->config.contains("backward_layer"));
    }
};

REGISTER_TEST_CLASS(SequenceWindowTest)
#include "sequence_window_test.moc"
