#pragma once

#include "app/jobs/training_job.h"
#include "app/window/background_job.h"
#include "widgets/decode/decode_page.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Answers what is typed on the Decode page, with the weights of the project's last run or else with its own.
class DecodeController : public QObject {
    Q_OBJECT

public:
    DecodeController(EditorState& editor, DecodePage& page, std::function<BackendChoice()> backend);

    /// A run of the open project is starting.
    void awaitRun();
    void takeTrained(const std::shared_ptr<const TrainedText>& trained);

private:
    /// With its vocabulary. Empty unless it is for text.
    std::optional<Project> textProject() const;
    void refresh();
    void keep(size_t variant);

    EditorState& editor_;
    DecodePage& page_;
    std::function<BackendChoice()> backend_;
    /// The model that the run started from. Empty once another project is open.
    std::optional<Graph> startedFrom_;
    std::shared_ptr<const TrainedText> trained_;
    QTimer pause_;
    BackgroundJob job_;
};

}  // namespace mantissa
