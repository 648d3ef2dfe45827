#pragma once

#include <QUndoStack>

#include "widgets/project_edit.h"

namespace mantissa {

/// The open project, and its undo stack.
class Document : public QObject {
    Q_OBJECT

public:
    const Project& project() const { return project_; }
    /// Empty until the project has been saved as a project.
    const Path& path() const { return path_; }
    bool isModified() const { return !history_.isClean(); }
    QUndoStack& history() { return history_; }
    /// Incremented by every change.
    int64_t revision() const { return revision_; }
    /// Incremented only when the project is replaced by another.
    int64_t generation() const { return generation_; }

    void replace(Project project, Path path);
    /// An edit that changes nothing adds no undo step. One that throws InputError has no effect, and emits refused().
    void edit(const ProjectEdit& edit);
    /// Adds to the last edit, so that one step undoes both.
    void amend(const std::function<void(Project&)>& apply);
    /// `saved` is the version that was written. If the project has been edited since, it stays modified.
    void markSaved(const Project& saved, Path path);

Q_SIGNALS:
    /// After any change, a replacement included.
    void changed();
    void replaced();
    void refused(const QString& message);

private:
    class SwapCommand;

    void push(const Project& from, const ProjectEdit& edit, bool mergesWithLast);

    Project project_;
    Path path_;
    QUndoStack history_;
    int64_t revision_ = 0;
    int64_t generation_ = 0;
};

}  // namespace mantissa
