#pragma once

#include "app/jobs/training_job.h"
#include "app/window/background_job.h"
#include "widgets/decode/decode_page.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Runs the text model on what is typed on the Decode page, with the weights of the last run if there is one, and
/// otherwise with the project's.
class DecodeController : public QObject {
    Q_OBJECT

public:
    DecodeController(EditorState& editor, DecodePage& page, std::function<BackendChoice()> backend);

    /// A run of the open project is starting.
    void onRunRequested();
    void setTrainedModel(const std::shared_ptr<const TrainedText>& trained);

private:
    /// The project to decode with, including its vocabulary. Empty unless it is a text model.
    std::optional<Project> textProject() const;
    void refresh();
    void keepWeights(size_t variant);

    EditorState& editor_;
    DecodePage& page_;
    std::function<BackendChoice()> backend_;
    /// The model that the run started from. Empty once another project is open.
    std::optional<Graph> graphAtRunStart_;
    std::shared_ptr<const TrainedText> trained_;
    QTimer debounceTimer_;
    BackgroundJob job_;
};

}  // namespace mantissa
