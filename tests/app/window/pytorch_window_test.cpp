// An exported PyTorch model in the window: its blocks, its data, its runs and the way back.

#include "engine/io/safetensors.h"
#include "engine/project/editing/graph_layout.h"
#include "engine/project/editing/module_blocks.h"
#include "tests/support/assertions.h"
#include "tests/support/pytorch_files.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/model/graph/diagram.h"

using namespace mantissa;
using namespace mantissa::testing;

class PyTorchWindowTest : public WindowDriver {
    Q_OBJECT

    Diagram diagramWith(const FoldState& folding) {
        return makeDiagram(window_->editor().analysis(), window_->editor().blocks(), 0, folding, {});
    }

    void openDecoder() {
        open(pyTorchFixture("2.13/decoder.pt2"));
        QTRY_COMPARE(project().title, "decoder");
    }

private Q_SLOTS:
    void modulesFoldAsTheyAreNested() {
        openDecoder();
        const std::vector<Block>& blocks = window_->editor().blocks();
        const auto list = std::ranges::find(blocks, "layers", &Block::title);
        QVERIFY(list != blocks.end());
        QCOMPARE(list->kind, "5 × Layer");
        QCOMPARE(std::ranges::count(blocks, "Layer", &Block::kind), 5);

        FoldState folding;
        for (const Block& block : blocks) folding.chosen[block.name] = block.kind == "Layer";
        const Diagram diagram = diagramWith(folding);
        const auto angles = std::ranges::find(diagram.boxes, "angles", &NodeBox::title);
        QVERIFY(angles != diagram.boxes.end());
        QCOMPARE(angles->kind, "also into 4 more");
        QCOMPARE(std::ranges::count(diagram.links, angles - diagram.boxes.begin(), &Link::from), 1);
        QCOMPARE(std::ranges::count(diagram.boxes, "layers.3", &NodeBox::title), 1);

        window_->editor().select({"model.head"});
        QVERIFY(!window_->findChild<QAction*>("copy")->isEnabled());
        Project copy = project();
        VERIFY_CONTAINS(refusalOf([&] { GraphEditor(copy).rename("labels", "y"); }), "export it again");
    }

    void aDecoderCanBeKeptBelowItsEncoder() {
        const BoxPairs links{{0, 1}, {1, 2}, {3, 4}, {2, 5}, {4, 5}};
        QCOMPARE(layOutGraph(6, links, {}, 1, 1).boxes[4].row, 1);
        const GraphLayout ordered = layOutGraph(6, links, {{2, 4}}, 1, 1);
        QCOMPARE(ordered.boxes[4].row, 3);
        QCOMPARE(ordered.bends.size(), links.size());
    }

    void itTrainsOnNamedInputsAndLeavesAsAStateDict() {
        openDecoder();
        drop(pyTorchFixture("2.13/decoder.safetensors"));
        awaitData();
        QCOMPARE(window_->editor().dataSummary()->namedInputs.size(), 3U);
        QCOMPARE(window_->editor().analysis().data.fit->problem, "");
        trigger("trainsTwin");
        runToTheEnd();
        QCOMPARE(runs().at(0).totals.status, RunStatus::Finished);
        QVERIFY(!runs().at(0).info.hasTwin);

        const Path exported = *folder_ / "trained.safetensors";
        answerWithFile(exported);
        trigger("exportKeras");
        QTRY_VERIFY(std::filesystem::exists(exported));
        const Array head =
                        loadSafetensors(exported, [](const std::string& name) { return name == "model.head.weight"; })
                            .at(0)
                            .array,
                    &before = project().weights->at("model.embed/weight");
        QCOMPARE(head.shape, before.shape);
        QVERIFY(head.at(0) != before.at(0));
    }
};

REGISTER_TEST_CLASS(PyTorchWindowTest)
#include "pytorch_window_test.moc"
