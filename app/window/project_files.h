#pragma once

#include <QWidget>

#include "app/window/disk_worker.h"
#include "app/window/document.h"

namespace mantissa {

/// The projects that come with the program. The first is the one that it opens on.
std::vector<Project> exampleProjects();

/// Opening and saving the document, with the questions that go with them.
class ProjectFiles : public QObject {
    Q_OBJECT

public:
    using Then = DiskWorker::Then;

    ProjectFiles(Document& document, DiskWorker& disk, QWidget* window)
        : document_(document), disk_(disk), window_(window) {}

    void browse();
    void open(const Path& path);
    /// `load` runs off the window's thread. `path` is the file that it reads, if there is one.
    void open(const std::function<Project()>& load, const Path& path = {});
    /// Takes over a project that has been read already.
    void adopt(const Project& project, const Path& path);

    void save(const Then& then = [] {});
    void saveAs(const Then& then = [] {});
    void chooseWeights();

    /// Makes an edit of text that is still being typed.
    void finishTyping() const;
    /// Goes on to `then` once unsaved edits have been saved or given up.
    void afterSettlingEdits(const Then& then);

    static QStringList recentFiles();
    void remember(const Path& path);

Q_SIGNALS:
    void lessonChosen(const mantissa::Path& path);
    void recentFilesChanged(const QStringList& paths);

private:
    void saveTo(const Path& path, const Then& then);

    Document& document_;
    DiskWorker& disk_;
    QWidget* window_;
};

/// Asks for a file to write, adding `suffix` where none is typed. Empty if the user gives up.
Path askWhereToSave(QWidget* window, const QString& title, const QString& filter, const QString& suggestion,
                    const QString& suffix);

}  // namespace mantissa
