#pragma once

#include <QMenu>
#include <QStatusBar>

#include "app/window/latest_training.h"
#include "app/window/project_files.h"
#include "engine/io/keras/export/variant_code.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Hands the variant that is shown to Keras or PyTorch: as a file, or as code on the clipboard.
class KerasCommands : public QObject {
    Q_OBJECT

public:
    /// Adds its commands to `menu`, which owns it.
    KerasCommands(QMenu* menu, EditorState& editor, ProjectFiles& files, DiskWorker& disk, QStatusBar& status,
                  const LatestTraining& training);

private:
    void exportModel();
    void report(const Path& path, const ChosenModel& model, const std::vector<std::string>& notes);
    void copyCode(Framework framework);

    EditorState& editor_;
    ProjectFiles& files_;
    DiskWorker& disk_;
    QStatusBar& status_;
    const LatestTraining& training_;
};

}  // namespace mantissa
