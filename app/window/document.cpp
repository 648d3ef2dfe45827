#include "app/window/document.h"

#include "engine/project/editing/graph_editor.h"
#include "widgets/parts.h"

namespace mantissa {

/// Holds the other version of the project. Weights are shared, so a version is small.
class Document::Swap final : public QUndoCommand {
public:
    Swap(Document& document, Project other, const ProjectEdit& edit, bool joinsLast)
        : QUndoCommand(edit.description),
          document_(document),
          other_(std::move(other)),
          burst_(edit.burst),
          joinsLast_(joinsLast) {}

    const Project& other() const { return other_; }
    int64_t burst() const { return burst_; }

    void redo() override {
        std::swap(document_.project_, other_);
        ++document_.revision_;
        Q_EMIT document_.changed();
    }

    void undo() override { redo(); }
    int id() const override { return 0; }

    bool mergeWith(const QUndoCommand* next) override {
        if (!static_cast<const Swap*>(next)->joinsLast_) return false;
        setObsolete(other_ == document_.project_);
        return true;
    }

private:
    Document& document_;
    Project other_;
    int64_t burst_;
    bool joinsLast_;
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
    const auto* last = static_cast<const Swap*>(history_.command(history_.index() - 1));
    const bool continues = edit.burst != 0 && last != nullptr && last->burst() == edit.burst;
    // Starting again from before the burst, "12" on the way back to "128" costs no weights.
    push(continues ? last->other() : project_, edit, continues);
}

void Document::amend(const std::function<void(Project&)>& apply) {
    push(project_, {history_.undoText(), apply}, true);
}

void Document::push(const Project& from, const ProjectEdit& edit, bool joinsLast) {
    Project edited = from;
    try {
        edit.apply(edited);
    } catch (const InputError& error) {
        Q_EMIT refused(asSentence(error.what()));
        return;
    }
    settleEdit(from, edited);
    if (edited != project_) history_.push(new Swap(*this, std::move(edited), edit, joinsLast));
}

void Document::markSaved(const Project& saved, Path path) {
    path_ = std::move(path);
    saved == project_ ? history_.setClean() : history_.resetClean();
}

}  // namespace mantissa
