#pragma once

#include <QWidget>

#include "app/window/disk_worker.h"
#include "app/window/document.h"

namespace mantissa {

/// Returns the bundled example projects. The window opens with the first.
std::vector<Project> exampleProjects();

/// Opens and saves the document, shows the file dialogs and prompts for that, and keeps the list of recent files.
class ProjectFiles : public QObject {
    Q_OBJECT

public:
    using Callback = DiskWorker::Callback;

    ProjectFiles(Document& document, DiskWorker& disk, QWidget* window)
        : document_(document), disk_(disk), window_(window) {}

    /// Shows the Open dialog, and opens the chosen project, model or lesson.
    void browse();
    void open(const Path& path);
    /// `load` is called off the GUI thread. `path` is the file that it reads, if there is one.
    void open(const std::function<Project()>& load, const Path& path = {});
    /// Replaces the document with a project that has already been loaded, without prompting to save.
    void setProject(const Project& project, const Path& path);

    /// save() and saveAs() call `onDone` only if the project was written.
    void save(const Callback& onDone = [] {});
    void saveAs(const Callback& onDone = [] {});
    /// Asks for a file of weights, and loads them into the open project as an undoable edit.
    void chooseWeights();

    /// Applies any text that is still being typed, by taking the focus from its field for a moment.
    void commitTypedText() const;
    /// Prompts to save any unsaved edits. Calls `onDone` once they are saved or discarded, and not if the user cancels.
    void promptToSaveThen(const Callback& onDone);

    static QStringList recentFiles();
    void addToRecentFiles(const Path& path);

Q_SIGNALS:
    void lessonChosen(const mantissa::Path& path);
    void recentFilesChanged(const QStringList& paths);

private:
    void saveTo(const Path& path, const Callback& onDone);

    Document& document_;
    DiskWorker& disk_;
    QWidget* window_;
};

/// Shows a Save dialog, and adds `suffix` if none is typed. Returns an empty path if the user cancels.
Path askWhereToSave(QWidget* window, const QString& title, const QString& filter, const QString& suggestion,
                    const QString& suffix);

}  // namespace mantissa
