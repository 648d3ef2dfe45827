#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// While the editor asks for it, runs one batch through the model after each edit.
class DryRunController : public QObject {
    Q_OBJECT

public:
    DryRunController(EditorState& editor, std::function<BackendChoice()> backend);

private:
    void refresh();

    EditorState& editor_;
    std::function<BackendChoice()> backend_;
    /// The last rows that fitted, which serve on while the model is half built.
    std::shared_ptr<const DataFit> fit_;
    DataSpec fitted_;
    BackgroundJob job_;
};

}  // namespace mantissa
