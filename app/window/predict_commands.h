#pragma once

#include <QMenu>

#include "app/window/progress_dialog_job.h"
#include "app/window/trained_weights_tracker.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// The File menu's Predict commands. They run the shown variant on every row of a data source that the user picks, and
/// write the predictions to a CSV or .npz file.
class PredictCommands : public QObject {
    Q_OBJECT

public:
    PredictCommands(EditorState& editor, const TrainedWeightsTracker& weightsTracker,
                    std::function<BackendChoice()> backend, QWidget* window);

    void addTo(QMenu* menu);

Q_SIGNALS:
    void failed(const QString& message);

private:
    void predictFrom(Path (*askForData)(QWidget*));
    void start(const std::function<ChosenModel()>& loadModel, const Path& data, const Path& out);

    EditorState& editor_;
    const TrainedWeightsTracker& weightsTracker_;
    std::function<BackendChoice()> backend_;
    QWidget* window_;
    ProgressDialogJob job_{window_};
};

}  // namespace mantissa
