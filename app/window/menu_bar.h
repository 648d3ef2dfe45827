#pragma once

#include <QMenuBar>
#include <QUndoStack>
#include <functional>

#include "widgets/start/start_page.h"

namespace mantissa {

class LayerFinder;
class LessonController;
class Pages;
class ProjectController;
class ProjectFiles;
class RunToolBar;
class StoredRuns;
class StoredRunsController;

/// The window's menus and their shortcuts. Each menu is given only the objects that its commands act on, and the menus
/// appear in the order in which they are added.
class MenuBar : public QMenuBar {
    Q_OBJECT

public:
    using QMenuBar::QMenuBar;

    /// `addModelCommands` fills the section for exporting the model and predicting with it.
    void addFileMenu(ProjectController& project, ProjectFiles& files, StoredRunsController& runs,
                     const std::function<void(QMenu*)>& addModelCommands);
    void addEditMenu(const QUndoStack& history, const Pages& pages, LayerFinder& finder);
    void addViewMenu(const Pages& pages, QAction* presentation);
    void addRunMenu(const RunToolBar& toolBar);
    void addLessonsMenu(const std::vector<StartCard>& bundled, LessonController& lessons, ProjectFiles& files);
    void addHelpMenu(const StoredRuns& store);
};

}  // namespace mantissa
