// Measures how long the preview of efficientnet-augment, eight samples of 224 x 224, takes to follow a slider that is
// dragged. Usage: preview_latency [MOVES]

#include <QElapsedTimer>

#include "bench/window_bench.h"

namespace {

using namespace mantissa;

/// Moves the slider every `interval` milliseconds, and times each move until it, or a later one, has been painted.
std::vector<double> drag(PreviewPanel& panel, QSlider& slider, int moves, int interval) {
    QElapsedTimer clock;
    clock.start();
    const auto now = [&] { return static_cast<double>(clock.nsecsElapsed()) / 1e6; };
    std::vector<std::pair<Graph, double>> unpainted;
    std::vector<double> times;
    QTimer moveTimer;
    moveTimer.setTimerType(Qt::PreciseTimer);
    int movesMade = 0;
    QObject::connect(&moveTimer, &QTimer::timeout, [&] {
        const double start = now();
        slider.setValue(10 + ++movesMade % 180);
        unpainted.emplace_back(panel.request().pipeline, start);
        if (movesMade == moves) moveTimer.stop();
    });
    slider.setSliderDown(true);
    moveTimer.start(interval);
    while (std::ssize(times) < moves) {
        QApplication::processEvents(QEventLoop::WaitForMoreEvents);
        if (!panel.grid().preview()) refuse("the preview failed.");
        const auto shown =
            std::ranges::find(unpainted, panel.grid().preview()->request.pipeline, &std::pair<Graph, double>::first);
        if (shown == unpainted.end()) continue;
        QApplication::sendPostedEvents(nullptr, QEvent::UpdateRequest);
        for (auto move = unpainted.begin(); move <= shown; ++move) times.push_back(now() - move->second);
        unpainted.erase(unpainted.begin(), shown + 1);
    }
    slider.setSliderDown(false);
    return times;
}

}  // namespace

int main(int argc, char** argv) {
    return runWindowBench(argc, argv, [&](MainWindow& window) {
        const int moves = argc > 1 ? std::max(1, std::stoi(argv[1])) : 150;
        for (const Project& example : exampleProjects()) {
            if (example.graph.name == "efficientnet_augment") window.files().setProject(example, {});
        }
        QTest::mouseClick(window.findChild<QWidget*>("dataPage"), Qt::LeftButton);
        window.findChild<QTabBar*>("dataViews")->setCurrentIndex(1);
        PreviewPanel& panel = *window.findChild<PreviewPanel*>();
        for (const char* name : {"zoom.height_factor", "rotate.factor"}) {
            for (const int interval : {200, 16}) {
                const auto isReady = [&] {
                    return panel.grid().preview() && panel.grid().preview()->hasLevels() &&
                           !window.editor().isReadingData();
                };
                if (!QTest::qWaitFor(isReady, 60'000)) refuse("no preview came.");
                reportTimes(
                    name, interval == 16 ? "a steady drag" : "single moves",
                    drag(panel, *window.findChild<QSlider*>(name), interval == 16 ? moves : moves / 5 + 1, interval));
            }
        }
    });
}
