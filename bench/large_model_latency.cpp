// Measures how long searching, folding and sorting take to appear in a model of 3,003 layers.
// Usage: large_model_latency [REPEATS]

#include <QHeaderView>
#include <QScrollBar>
#include <QTabBar>

#include "bench/large_project.h"
#include "bench/window_bench.h"
#include "widgets/model/graph/graph_canvas.h"

namespace {

using namespace mantissa;

/// Each action is given the number of the repeat.
using Actions = std::vector<std::pair<const char*, std::function<void(int)>>>;

void measure(const char* view, int repeats, const Actions& actions) {
    for (const auto& [name, action] : actions) {
        std::vector<double> times;
        for (int i = 0; i < repeats; ++i) {
            QTest::qWait(5);
            times.push_back(millisecondsToShow([&action = action, i] { action(i); }));
        }
        reportTimes(view, name, times);
    }
}

QString queryFor(int repeat) {
    const QStringList queries{"l", "layer2", "gain", "Dense", "*layer1?/mlp/*", ""};
    return queries[repeat % queries.size()];
}

void sortBy(QHeaderView* header, int repeat) {
    header->setSortIndicator(repeat / 2 % header->count(), repeat % 2 == 0 ? Qt::AscendingOrder : Qt::DescendingOrder);
}

void measureModelPage(MainWindow& window, int repeats) {
    auto* const canvas = window.findChild<GraphCanvas*>();
    auto* const finder = window.findChild<LayerFinder*>();
    auto* const text = window.findChild<QLineEdit*>("findText");
    const auto blockOf = [](int repeat) { return fmt::format("model/layer{}/mlp/up", 7 * repeat % 300); };
    finder->open();
    measure("finder", repeats, {{"search", [&](int i) { text->setText(queryFor(i)); }}});
    finder->hide();
    measure("graph", repeats,
            {{"go to a layer", [&](int i) { window.editor().selectLayers({blockOf(i)}); }},
             {"fold or unfold a block", [&](int) { canvas->toggleFold(); }},
             {"fold or unfold all", [&](int i) { canvas->foldAll(i % 2 == 0); }},
             {"scroll, all unfolded",
              [&](int) { canvas->verticalScrollBar()->triggerAction(QScrollBar::SliderPageStepAdd); }}});
    window.findChild<QTabBar*>("views")->setCurrentIndex(1);
    measure("table", repeats,
            {{"sort", [&](int i) { sortBy(window.findChild<QTableView*>("layers")->horizontalHeader(), i); }},
             {"filter", [&](int i) { window.findChild<QLineEdit*>("tableFilter")->setText(queryFor(i)); }}});
}

void measureTrainPage(MainWindow& window, int repeats) {
    QTest::mouseClick(window.findChild<QWidget*>("run"), Qt::LeftButton);
    if (!QTest::qWaitFor([&] { return window.runState() == RunState::Idle; }, 600'000)) refuse("the run did not end.");
    auto* const tree = window.findChild<LayerTree*>();
    if (tree->layers().steps().empty()) refuse("the run has no probes.");
    measure("tree", repeats,
            {{"fold or unfold all", [&](int i) { i % 2 == 0 ? tree->collapseAll() : tree->expandAll(); }},
             {"sort, all unfolded", [&](int i) { sortBy(tree->header(), i); }},
             {"filter", [&](int i) { window.findChild<QLineEdit*>("layerFilter")->setText(queryFor(i)); }}});
}

}  // namespace

int main(int argc, char** argv) {
    return runWindowBench(argc, argv, [&](MainWindow& window) {
        const int repeats = argc > 1 ? 2 * std::max(1, std::stoi(argv[1]) / 2) : 30;
        Project project = largeProject();
        project.variants = {project.variants.back()};
        project.training.probeEvery = 1;
        window.files().setProject(project, {});
        if (!QTest::qWaitFor([&] { return !window.editor().isReadingData(); }, 60'000))
            refuse("the data was not read.");
        measureModelPage(window, repeats);
        measureTrainPage(window, repeats);
    });
}
