#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "app/window/document.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Keeps the editor's study of the document up to date: the model at once, and the data as it is read. It also passes
/// the editor's edits to the document, since a change of data is only complete once that has been read.
class AnalysisController : public QObject {
    Q_OBJECT

public:
    AnalysisController(Document& document, EditorState& editor);

    void setBackend(const BackendChoice& choice);
    /// Gives the project other data. With `proposes`, a model is made for it.
    void chooseData(const DataSpec& source, bool proposes);
    void readAgain();
    void stopReading();

private:
    void edit(const ProjectEdit& edit);
    void refresh();
    void startSurvey();
    void takeSurvey(const DataSpec& asked, const DataSurvey& survey);
    void startFit();
    void giveUp(const std::string& reason);

    Document& document_;
    EditorState& editor_;
    BackendInfo backend_;

    DataKnowledge known_;
    std::optional<DataSpec> surveyed_;  // What the survey is of, or will be.
    std::optional<std::string> fitKey_;
    int64_t dataEdit_ = 0;  // The revision that the last change of data made.
    bool sourceIsNew_ = false;
    /// What the data last called for. While the model is still that, it follows the data.
    std::optional<Project> proposal_;
    BackgroundJob reader_;
};

}  // namespace mantissa
