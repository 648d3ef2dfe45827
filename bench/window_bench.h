#pragma once

#include <QApplication>
#include <QElapsedTimer>
#include <QSettings>
#include <QTemporaryDir>
#include <QTest>
#include <iostream>

#include "app/window/main_window.h"
#include "app/window/qt_paths.h"
#include "engine/io/json.h"
#include "widgets/theme.h"

namespace mantissa {

/// Prints the median, the 99th percentile and the maximum as a line of JSON.
inline void reportTimes(const char* phase, const char* action, std::vector<double> milliseconds) {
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

/// Returns how long the action takes until its effect has been painted.
inline double millisecondsToShow(const std::function<void()>& action) {
    QElapsedTimer clock;
    clock.start();
    action();
    for (int round = 0; round < 2; ++round) QApplication::processEvents();  // Layout, and then painting.
    return static_cast<double>(clock.nsecsElapsed()) / 1e6;
}

/// Calls `measure` on a window with temporary settings and a temporary store. Returns the exit status.
inline int runWindowBench(int argc, char** argv, const std::function<void(MainWindow&)>& measure) try {
    const QApplication application(argc, argv);
    const QTemporaryDir folder;
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, folder.path());
    qputenv("XDG_DATA_HOME", folder.path().toUtf8());
    applyTheme(false);
    MainWindow window(toPath(folder.filePath("runs.sqlite")));
    window.show();
    if (!QTest::qWaitForWindowExposed(&window)) refuse("the window did not appear.");
    measure(window);
    return 0;
} catch (const std::exception& error) {
    std::cerr << argv[0] << ": " << error.what() << '\n';
    return 1;
}

}  // namespace mantissa
