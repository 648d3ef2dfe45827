#pragma once

#include <QMenu>

#include "app/window/latest_training.h"
#include "app/window/progress_dialog_job.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Has the variant that is shown answer every row of some data, into a table or an archive.
class PredictCommands : public QObject {
    Q_OBJECT

public:
    PredictCommands(EditorState& editor, const LatestTraining& training, std::function<BackendChoice()> backend,
                    QWidget* window);

    void addTo(QMenu* menu);

Q_SIGNALS:
    void failed(const QString& message);

private:
    void predictFrom(Path (*askForData)(QWidget*));
    void start(const std::function<ChosenModel()>& load, const Path& data, const Path& out);

    EditorState& editor_;
    const LatestTraining& training_;
    std::function<BackendChoice()> backend_;
    QWidget* window_;
    ProgressDialogJob job_{window_};
};

}  // namespace mantissa
