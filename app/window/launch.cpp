#include "app/window/launch.h"

#include <QApplication>
#include <QSettings>
#include <iostream>

#include "app/window/main_window.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/watched/job_log.h"
#include "widgets/common/number_text.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr const char* kNoDisplay =
    "there is no display to open the window on. Every command works without one: see `mantissa --help`.";

/// Qt aborts when it cannot reach a display. This message handler exits with an explanation instead.
void exitOnFatalMessage(QtMsgType type, const QMessageLogContext&, const QString&) {
    if (type != QtFatalMsg) return;
    std::cerr << "mantissa: " << kNoDisplay << '\n';
    std::_Exit(1);
}

}  // namespace

int launchWindow(char* programName, const Path& file, const Path& store, const std::string& run) {
    const bool isStore = isStoreFile(file), isLog = !file.empty() && isJobLog(file);
    // An invalid file is refused before the window opens.
    if (isStore) std::ignore = Store(file, Store::Access::Existing);
    const int64_t shownRun = run.empty() ? 0 : Store(isStore ? file : store, Store::Access::Existing).find(run);
    const std::optional<Lesson> lesson = isLessonFile(file) ? std::optional(openLesson(file)) : std::nullopt;
    const std::optional<Project> project =
        file.empty() || isStore || isLog || lesson ? std::nullopt : std::optional(openModel(file));

    int argc = 1;
    std::array<char*, 2> argv{programName, nullptr};
    const QtMessageHandler defaultHandler = qInstallMessageHandler(exitOnFatalMessage);
    const QApplication application(argc, argv.data());
    qInstallMessageHandler(defaultHandler);
    writeNumbersInEnglish();
    QApplication::setOrganizationName("mantissa");
    QApplication::setApplicationName("mantissa");
    QApplication::setDesktopFileName("mantissa");
    const bool desktopIsDark = QApplication::palette().window().color().lightness() < 128;
    applyTheme(QSettings().value("dark", desktopIsDark).toBool());

    MainWindow window(isStore && shownRun != 0 ? file : store);
    if (project) window.files().setProject(*project, file);
    if ((isStore && shownRun == 0) || isLog) window.openRuns(file);
    if (shownRun != 0) window.showRun(shownRun);
    if (lesson) window.beginLesson(*lesson);
    window.showOnScreen();
    return QApplication::exec();
}

}  // namespace mantissa
