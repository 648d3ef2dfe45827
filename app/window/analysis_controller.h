#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "app/window/document.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Keeps the editor's ProjectAnalysis up to date: the model is analysed at once, and the data in the background.
/// It also forwards the editor's edits to the document, because an edit of the data source is amended once the data
/// has been read.
class AnalysisController : public QObject {
    Q_OBJECT

public:
    AnalysisController(Document& document, EditorState& editor);

    void setBackend(const BackendChoice& choice);
    /// Changes the project's data source. With `proposeModel`, a model is also proposed for the data.
    void chooseData(const DataSpec& source, bool proposeModel);
    void reloadData();
    void stopReading();

private:
    void edit(const ProjectEdit& edit);
    void refresh();
    void startDataSummary();
    void onDataSummaryDone(const DataSpec& requested, const DataSummary& dataSummary);
    /// Checks in the background that the data matches the model's inputs and losses.
    void startCompatibilityCheck();
    void abortReading(const std::string& reason);

    Document& document_;
    EditorState& editor_;
    BackendInfo backend_;

    DataInfo dataInfo_;
    /// The data that the current or pending DataSummary describes.
    std::optional<DataSpec> summarizedSpec_;
    /// The compatibilityCacheKey() of the current or pending check.
    std::optional<std::string> compatibilityKey_;
    int64_t dataEditRevision_ = 0;  // The document's revision after the last edit of the data.
    bool sourceIsNew_ = false;
    /// The project last proposed for the data. Until the user edits that model, it follows changes to the data.
    std::optional<Project> proposal_;
    BackgroundJob readJob_;
};

}  // namespace mantissa
