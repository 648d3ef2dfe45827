#include "app/window/document.h"

#include "engine/project/editing/graph_editor.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

/// The only undo command: it swaps the project with a stored version. Weights are shared, so a version is small.
class Document::SwapCommand final : public QUndoCommand {
public:
    SwapCommand(Document& document, Project other, const ProjectEdit& edit, bool mergesWithLast)
        : QUndoCommand(edit.description),
          document_(document),
          other_(std::move(other)),
          mergeId_(edit.mergeId),
          mergesWithLast_(mergesWithLast) {}

    const Project& other() const { return other_; }
    int64_t mergeId() const { return mergeId_; }

    void redo() override {
        std::swap(document_.project_, other_);
        ++document_.revision_;
        Q_EMIT document_.changed();
    }

    void undo() override { redo(); }
    int id() const override { return 0; }

    bool mergeWith(const QUndoCommand* next) override {
        if (!static_cast<const SwapCommand*>(next)->mergesWithLast_) return false;
        setObsolete(other_ == document_.project_);
        return true;
    }

private:
    Document& document_;
    Project other_;
    int64_t mergeId_;
    bool mergesWithLast_;
};

void Document::replace(Project project, Path path) {
    project_ = std::move(project);
    path_ = std::move(path);
    history_.clear();
    ++revision_;
    ++generation_;
    Q_EMIT replaced();
    Q_EMIT changed();
}

void Document::edit(const ProjectEdit& edit) {
    const auto* last = static_cast<const SwapCommand*>(history_.command(history_.index() - 1));
    const bool continues = edit.mergeId != 0 && last != nullptr && last->mergeId() == edit.mergeId;
    // Each edit of a burst applies to the project as it was before the burst. So retyping "128" units by way of "12"
    // does not lose the layer's weights.
    push(continues ? last->other() : project_, edit, continues);
}

void Document::amend(const std::function<void(Project&)>& apply) {
    push(project_, {history_.undoText(), apply}, true);
}

void Document::push(const Project& from, const ProjectEdit& edit, bool mergesWithLast) {
    Project edited = from;
    try {
        edit.apply(edited);
    } catch (const InputError& error) {
        Q_EMIT refused(asSentence(error.what()));
        return;
    }
    reconcileAfterEdit(from, edited);
    if (edited != project_) history_.push(new SwapCommand(*this, std::move(edited), edit, mergesWithLast));
}

void Document::markSaved(const Project& saved, Path path) {
    path_ = std::move(path);
    saved == project_ ? history_.setClean() : history_.resetClean();
}

}  // namespace mantissa
