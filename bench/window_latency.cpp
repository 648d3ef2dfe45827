// Measures how long the window takes to respond, while idle and while it trains, and how much it slows the training.
// Usage: window_latency [SECONDS [PROJECT]]

#include <QElapsedTimer>

#include "bench/window_bench.h"
#include "engine/io/project/project_file.h"
#include "engine/support/timing.h"

namespace {

using namespace mantissa;
using namespace std::chrono_literals;

void click(const MainWindow& window, const QString& name) {
    QTest::mouseClick(window.findChild<QWidget*>(name), Qt::LeftButton);
}

/// Another thread stands in for the user. Each of its events is timed until the window has handled and painted it.
void measure(MainWindow& window, const char* phase, int seconds) {
    std::vector<double> events, pageChanges;
    QEventLoop loop;
    const auto timed = [&](const std::function<void()>& action) {
        QElapsedTimer clock;
        clock.start();
        QMetaObject::invokeMethod(
            &window,
            [&] {
                action();
                QCoreApplication::sendPostedEvents(&window, QEvent::UpdateRequest);
            },
            Qt::BlockingQueuedConnection);
        return static_cast<double>(clock.nsecsElapsed()) / 1e6;
    };
    const std::jthread user([&] {
        for (int second = 0; second < seconds; ++second) {
            for (const auto end = std::chrono::steady_clock::now() + 1s; std::chrono::steady_clock::now() < end;) {
                std::this_thread::sleep_for(7ms);
                events.push_back(timed([] {}));
            }
            for (const char* page : {second % 2 == 0 ? "modelPage" : "startPage", "trainPage"})
                pageChanges.push_back(timed([&] { click(window, page); }));
        }
        QMetaObject::invokeMethod(&loop, &QEventLoop::quit);
    });
    loop.exec();
    reportTimes(phase, "any event", events);
    reportTimes(phase, "change of page", pageChanges);
}

/// Reports the step time with the plots visible divided by that with the window hidden, alternating between the two.
void measurePlotOverhead(MainWindow& window, int rounds) {
    const auto stepsPerSecond = [&](bool shown) {
        const auto stepsAfter = [&](std::chrono::milliseconds wait) {
            QEventLoop loop;
            QTimer::singleShot(wait, &loop, &QEventLoop::quit);
            loop.exec();
            return window.findChild<TrainPage*>()->runs().front().steps.size();
        };
        window.setVisible(shown);
        const size_t first = stepsAfter(500ms), last = stepsAfter(2s);
        const auto& steps = window.findChild<TrainPage*>()->runs().front().steps;
        double milliseconds = 0;
        for (size_t step = first; step < last; ++step) milliseconds += steps[step].milliseconds;
        return 1e3 * static_cast<double>(last - first) / milliseconds;
    };
    std::vector<double> ratios;
    ratios.reserve(rounds);
    for (int round = 0; round < rounds; ++round) {
        const double hidden = stepsPerSecond(false), shown = stepsPerSecond(true);
        if (hidden > 0 && shown > 0) ratios.push_back(hidden / shown);  // No step ends during a long validation.
    }
    std::cout << jsonLine({{"phase", "training"}, {"count", std::ssize(ratios)}, {"shown_over_hidden", median(ratios)}})
              << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    return runWindowBench(argc, argv, [&](MainWindow& window) {
        if (argc > 2) window.files().setProject(openModel(argv[2]), {});
        measure(window, "idle", 4);
        for (QCheckBox* variant : window.findChild<RunToolBar*>()->findChildren<QCheckBox*>())
            variant->setChecked(true);
        click(window, "run");
        const int seconds = argc > 1 ? std::max(1, std::stoi(argv[1])) : 60;
        measure(window, "training", seconds);
        measurePlotOverhead(window, std::max(1, seconds / 2));
        if (window.runState() != RunState::Running) refuse("the run ended before the measurement did.");
    });
}
