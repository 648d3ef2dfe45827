// How long the window takes to answer, while idle and then while it trains. Usage: window_latency [SECONDS [PROJECT]]

#include <QApplication>
#include <QElapsedTimer>
#include <QSettings>
#include <QTemporaryDir>
#include <QTest>
#include <iostream>

#include "app/window/main_window.h"
#include "engine/files/json.h"
#include "engine/files/project_file.h"
#include "widgets/theme.h"

namespace {

using namespace mantissa;
using namespace std::chrono_literals;

void click(const MainWindow& window, const QString& name) {
    QTest::mouseClick(window.findChild<QWidget*>(name), Qt::LeftButton);
}

void report(const char* phase, const char* action, std::vector<double> milliseconds) {
    std::ranges::sort(milliseconds);
    const auto at = [&](size_t percent) {
        return std::round(10 * milliseconds[(milliseconds.size() - 1) * percent / 100]) / 10;
    };
    std::cout << jsonLine({{"phase", phase},
                           {"action", action},
                           {"count", std::ssize(milliseconds)},
                           {"median_ms", at(50)},
                           {"p99_ms", at(99)},
                           {"worst_ms", at(100)}})
              << '\n';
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
    report(phase, "any event", events);
    report(phase, "change of page", pageChanges);
}

}  // namespace

int main(int argc, char** argv) try {
    const QApplication application(argc, argv);
    const QTemporaryDir folder;
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, folder.path());
    applyTheme(false);
    MainWindow window(toPath(folder.filePath("runs.sqlite")));
    if (argc > 2) window.files().adopt(openModel(argv[2]), {});
    window.show();
    if (!QTest::qWaitForWindowExposed(&window)) refuse("the window did not appear.");

    measure(window, "idle", 4);
    for (QCheckBox* variant : window.findChildren<QCheckBox*>()) variant->setChecked(true);
    click(window, "run");
    measure(window, "training", argc > 1 ? std::max(1, std::stoi(argv[1])) : 60);
    if (window.runState() != RunState::Running) refuse("the run ended before the measurement did.");
    return 0;
} catch (const std::exception& error) {
    std::cerr << "window_latency: " << error.what() << '\n';
    return 1;
}
