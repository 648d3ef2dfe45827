#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// While the editor has dry runs switched on, runs a forward pass on one batch after each edit.
class DryRunController : public QObject {
    Q_OBJECT

public:
    DryRunController(EditorState& editor, std::function<BackendChoice()> backend);

private:
    void refresh();

    EditorState& editor_;
    std::function<BackendChoice()> backend_;
    /// The last sample batch that fitted the model, and its source. It stays in use while the model is half built.
    std::shared_ptr<const DataCompatibility> lastMatch_;
    DataSpec lastMatchSource_;
    BackgroundJob job_;
};

}  // namespace mantissa
