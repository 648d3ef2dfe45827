#pragma once

#include <QMenu>
#include <QStatusBar>

#include "app/window/project_files.h"
#include "app/window/trained_weights_tracker.h"
#include "engine/io/keras/export/python_snippet.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// The File menu's commands that export the shown variant as a Keras model, or copy it as Keras or PyTorch code.
class KerasCommands : public QObject {
    Q_OBJECT

public:
    /// Adds the commands to `menu`, which takes ownership of this object.
    KerasCommands(QMenu* menu, EditorState& editor, ProjectFiles& files, DiskWorker& disk, QStatusBar& status,
                  const TrainedWeightsTracker& weightsTracker);

private:
    void exportModel();
    void showExportResult(const Path& path, const ChosenModel& model, const std::vector<std::string>& notes);
    void copyCode(CodeTarget target);

    EditorState& editor_;
    ProjectFiles& files_;
    DiskWorker& disk_;
    QStatusBar& status_;
    const TrainedWeightsTracker& weightsTracker_;
};

}  // namespace mantissa
