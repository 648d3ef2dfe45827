#include "app/window/launch.h"

#include <QApplication>
#include <QSettings>
#include <iostream>

#include "app/window/main_window.h"
#include "engine/io/project/project_file.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr const char* kNoDisplay =
    "there is no display to open the window on. Every command works without one: see `mantissa --help`.";

/// Qt aborts when it cannot reach a display.
void exitPolitely(QtMsgType type, const QMessageLogContext&, const QString&) {
    if (type != QtFatalMsg) return;
    std::cerr << "mantissa: " << kNoDisplay << '\n';
    std::_Exit(1);
}

}  // namespace

int launchWindow(char* programName, const Path& model, const Path& store) {
    const bool isStore = isStoreFile(model);
    if (isStore)
        std::ignore = Store(model, Store::Access::Existing);  // A wrong file is refused before there is a window.
    const std::optional<Lesson> lesson = isLessonFile(model) ? std::optional(openLesson(model)) : std::nullopt;
    const std::optional<Project> project =
        model.empty() || isStore || lesson ? std::nullopt : std::optional(openModel(model));

    int argc = 1;
    std::array<char*, 2> argv{programName, nullptr};
    const QtMessageHandler usualHandler = qInstallMessageHandler(exitPolitely);
    const QApplication application(argc, argv.data());
    qInstallMessageHandler(usualHandler);
    writeNumbersInEnglish();
    QApplication::setOrganizationName("mantissa");
    QApplication::setApplicationName("mantissa");
    QApplication::setDesktopFileName("mantissa");
    const bool desktopIsDark = QApplication::palette().window().color().lightness() < 128;
    applyTheme(QSettings().value("dark", desktopIsDark).toBool());

    MainWindow window(store);
    if (project) window.files().adopt(*project, model);
    if (isStore) window.openStore(model);
    if (lesson) window.beginLesson(*lesson);
    window.showOnScreen();
    return QApplication::exec();
}

}  // namespace mantissa
