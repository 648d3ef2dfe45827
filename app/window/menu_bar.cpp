#include "app/window/menu_bar.h"

#include <QSettings>

#include "app/window/about_dialog.h"
#include "app/window/hub_command.h"
#include "app/window/lessons/lesson_controller.h"
#include "app/window/manual_dialog.h"
#include "app/window/pages.h"
#include "app/window/project_controller.h"
#include "app/window/project_files.h"
#include "app/window/stored_runs_controller.h"
#include "widgets/data/source_menu.h"
#include "widgets/model/layer_finder.h"
#include "widgets/theme.h"
#include "widgets/train/run_tool_bar.h"

namespace mantissa {
namespace {

template <class Command>
QAction* addCommand(QMenu* menu, const QString& text, const QKeySequence& shortcut, const Command& command) {
    QAction* action = menu->addAction(text, menu, command);
    action->setShortcut(shortcut);
    return action;
}

}  // namespace

void MenuBar::addFileMenu(ProjectController& project, ProjectFiles& files, StoredRunsController& runs,
                          const std::function<void(QMenu*)>& addModelCommands) {
    QMenu* menu = addMenu(tr("&File"));
    addCommand(menu, tr("&New"), QKeySequence::New, [&project] { project.newProject(); });
    auto* sources = new SourceMenu(tr("New from &Data"), window());
    menu->addMenu(sources);
    connect(sources, &SourceMenu::chosen, &project, &ProjectController::newProject);
    new HubCommand(menu, files, window());
    addCommand(menu, tr("&Open…"), QKeySequence::Open, [&files] { files.browse(); });
    addCommand(menu, tr("&Save"), QKeySequence::Save, [&files] { files.save(); });
    addCommand(menu, tr("Save &As…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S, [&files] { files.saveAs(); });
    menu->addSeparator();
    addModelCommands(menu);
    menu->addSeparator();
    addCommand(menu, tr("Open a S&tore or a Job's Log…"), {}, [&runs] { runs.browseForStore(); });
    QAction* exportRuns =
        addCommand(menu, tr("&Export the Shown Runs…"), Qt::CTRL | Qt::Key_E, [&runs] { runs.exportShownRuns(); });
    connect(menu, &QMenu::aboutToShow, &runs,
            [&runs, exportRuns] { exportRuns->setEnabled(!runs.runsToExport().empty()); });
    // Left disabled, its shortcut would not work once there are runs to export.
    connect(menu, &QMenu::aboutToHide, exportRuns, [exportRuns] { exportRuns->setEnabled(true); });
    menu->addSeparator();
    addCommand(menu, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { window()->close(); });
}

void MenuBar::addEditMenu(const QUndoStack& history, const Pages& pages, LayerFinder& finder) {
    QMenu* menu = addMenu(tr("&Edit"));
    menu->addActions({history.createUndoAction(window()), history.createRedoAction(window())});
    menu->actions()[0]->setShortcuts(QKeySequence::Undo);
    menu->actions()[1]->setShortcuts(QKeySequence::Redo);
    menu->addSeparator();
    addCommand(menu, tr("&Find a Layer…"), QKeySequence::Find, [&finder] { finder.open(); });
    menu->addActions(pages.model->commands().editing());
}

void MenuBar::addViewMenu(const Pages& pages, QAction* presentation) {
    QMenu* menu = addMenu(tr("&View"));
    menu->addActions(pages.toolBar()->actions());
    menu->addSeparator();
    menu->addActions(pages.model->commands().viewing());
    menu->addSeparator();
    QAction* dark = addCommand(menu, tr("&Dark Theme"), Qt::CTRL | Qt::SHIFT | Qt::Key_D, [] {
        applyTheme(!theme().dark);
        QSettings().setValue("dark", theme().dark);
    });
    dark->setCheckable(true);
    dark->setChecked(theme().dark);
    menu->addAction(presentation);
}

void MenuBar::addRunMenu(const RunToolBar& toolBar) {
    QMenu* runMenu = addMenu(tr("&Run"));
    runMenu->addActions({toolBar.run, toolBar.pause, toolBar.step, toolBar.stop});
    runMenu->addSeparator();
    runMenu->addActions({toolBar.twin, toolBar.backups});
}

void MenuBar::addLessonsMenu(const std::vector<StartCard>& bundled, LessonController& lessons, ProjectFiles& files) {
    QMenu* menu = addMenu(tr("&Lessons"));
    for (size_t i = 0; i < bundled.size(); ++i)
        addCommand(menu, '&' + bundled[i].title, {}, [&lessons, i] { lessons.openBundled(i); });
    menu->addSeparator();
    addCommand(menu, tr("&Open a Lesson…"), {}, [&files] { files.browse(); });
    QAction* exportLesson = addCommand(menu, tr("&Export This Lesson…"), {}, [&lessons] { lessons.exportLesson(); });
    connect(menu, &QMenu::aboutToShow, &lessons,
            [&lessons, exportLesson] { exportLesson->setEnabled(lessons.isLessonOpen()); });
}

void MenuBar::addHelpMenu(const StoredRuns& store) {
    QMenu* menu = addMenu(tr("&Help"));
    addCommand(menu, tr("&Manual"), Qt::Key_F1, [this] { showManual(window()); });
    QAction* about = addCommand(menu, tr("&About Mantissa"), {}, [this, &store] { showAbout(window(), store.path()); });
    about->setObjectName("about");
}

}  // namespace mantissa
