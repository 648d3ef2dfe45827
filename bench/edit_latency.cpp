// Measures how long an edit of a model with 250 layers takes to appear. Usage: edit_latency [REPEATS]

#include <QApplication>
#include <QElapsedTimer>
#include <QTest>

#include "app/window/main_window.h"
#include "bench/window_bench.h"
#include "engine/data/starter_model.h"

namespace {

using namespace mantissa;

constexpr int kLayers = 250;

/// Returns a project of residual convolution blocks, with three variants.
Project deepProject() {
    Project project = emptyProject();
    project.variants.push_back({"float32"});
    Graph& graph = project.graph;
    const Config convolution{{"filters", 16}, {"kernel_size", 3}, {"padding", "same"}};
    Source last = graph.add({"input", "InputLayer", {{"batch_shape", Value::List{nullptr, 16, 16, 3}}}});
    last = graph.add({"stem", "Conv2D", convolution}, {last});
    for (int block = 1; std::ssize(graph.layers) < kLayers - 3; ++block) {
        const auto add = [&](const char* name, const char* className, std::vector<Source> inputs,
                             const Config& config = {}) {
            return graph.add({fmt::format("block{}_{}", block, name), className, config}, std::move(inputs));
        };
        const Source branch =
            add("relu", "ReLU", {add("norm", "BatchNormalization", {add("conv", "Conv2D", {last}, convolution)})});
        last = add("add", "Add", {last, add("project", "Conv2D", {branch}, convolution)});
    }
    last = graph.add({"pool", "GlobalAveragePooling2D"}, {last});
    last = graph.add({"hidden", "Dense", {{"units", 32}}}, {last});
    graph.outputs = {{"logits", graph.add({"logits", "Dense", {{"units", 10}}}, {last})}};
    project.training.losses = {{"logits", {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}};
    project.weights = std::make_shared<const Weights>(initialWeights(lower(graph, {}).variables, {}, 0));
    project.weightsPath = "imported.npz";
    return project;
}

void measure(MainWindow& window, const char* view, int repeats) {
    EditorState& editor = window.editor();
    const GraphEdits edits(editor);
    const auto change = [&](const std::function<void(Project&)>& apply) { Q_EMIT editor.editRequested({"", apply}); };
    const std::vector<std::pair<const char*, std::function<void()>>> actions{
        {"add a layer", [&] { edits.addAtSelection("Dropout", false); }},
        {"delete a layer", [&] { edits.remove(); }},
        {"change a setting",
         [&] { change([](Project& p) { p.graph.findLayer("block25_conv")->config["filters"] = 24; }); }},
        {"change a policy", [&] { change([](Project& p) { p.variants[0].policies.set("block25_conv", Policy{}); }); }}};
    std::vector<double> undoTimes;
    for (const auto& [name, action] : actions) {
        std::vector<double> times;
        for (int i = 0; i < repeats; ++i) {
            editor.select({"block25_conv"});
            QTest::qWait(5);
            times.push_back(millisecondsToShow(action));
            undoTimes.push_back(millisecondsToShow([&] { window.document().history().undo(); }));
        }
        reportTimes(view, name, times);
    }
    reportTimes(view, "undo", undoTimes);
}

}  // namespace

int main(int argc, char** argv) {
    return runWindowBench(argc, argv, [&](MainWindow& window) {
        const int repeats = argc > 1 ? std::max(1, std::stoi(argv[1])) : 30;
        window.files().setProject(deepProject(), {});
        auto* canvas = window.findChild<GraphCanvas*>();
        measure(window, "folded", repeats);
        canvas->foldAll(false);
        measure(window, "unfolded", repeats);
        canvas->zoomToFit();
        measure(window, "all in view", repeats);
        window.findChild<QTabBar*>("views")->setCurrentIndex(1);
        measure(window, "table", repeats);

        QElapsedTimer clock;
        clock.start();
        window.editor().setDryRunEnabled(true);
        if (!QTest::qWaitFor([&] { return !window.editor().dryRun().ranges.empty(); }, 60'000))
            refuse("trying gave no ranges.");
        reportTimes("table", "try one batch", {static_cast<double>(clock.elapsed())});
    });
}
