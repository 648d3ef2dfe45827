#include "app/window/analysis_controller.h"

#include "engine/data/proposal.h"
#include "engine/data/text/corpus.h"
#include "engine/data/trained_coding.h"

namespace mantissa {
namespace {

constexpr double kDefaultValidationSplit = 0.2;

/// Holds out a validation split if the source has no validation data of its own.
DataSurvey surveyNewSource(DataSpec spec, const Cancelled& cancelled) {
    DataSurvey survey = surveyData(spec, cancelled);
    if (!survey.problem.empty() || survey.validationRows > 0) return survey;
    spec.validationSplit = kDefaultValidationSplit;
    DataSurvey split = surveyData(spec, cancelled);
    return split.problem.empty() ? std::move(split) : std::move(survey);
}

}  // namespace

AnalysisController::AnalysisController(Document& document, EditorState& editor)
    : document_(document), editor_(editor), backend_(backendStatuses().front().info) {
    connect(&document, &Document::replaced, this, [this] {
        surveyedSpec_.reset();
        proposal_.reset();
        editor_.startOver();
    });
    connect(&document, &Document::changed, this, &AnalysisController::refresh);
    connect(&editor, &EditorState::editRequested, this, &AnalysisController::edit);
    connect(&readJob_, &BackgroundJob::failed, this, &AnalysisController::abortReading);
}

void AnalysisController::setBackend(const BackendChoice& choice) {
    for (const BackendStatus& status : backendStatuses()) {
        if (status.info.name == choice.name) backend_ = status.info;
    }
    refresh();
}

void AnalysisController::chooseData(const DataSpec& source, bool proposeModel) {
    DataSpec spec = source;
    DataSpec current = document_.project().data;
    const DataKind kind = kindOf(spec);
    if (kind == DataKind::Text) {
        spec.validationSplit = spec.generator ? 0 : kDefaultValidationSplit;
        if (!proposeModel && (current.task == textTaskOf(spec) || current.vocabulary))
            spec = withTextSettings(spec, current);
    } else if (kind == DataKind::Table) {
        spec.validationSplit = kDefaultValidationSplit;
        spec.standardize = document_.project().weights->empty();  // Trained weights expect the values as they are.
    }
    // Trained weights that do not name their classes were trained on the project's own folder.
    if (!current.hasCoding() && !document_.project().weights->empty() && dataKnowledge_.survey &&
        dataKnowledge_.survey->kind == DataKind::Images)
        current.classes = dataKnowledge_.survey->classes;
    if (!proposeModel && current.hasCoding() && kind != DataKind::Text) {
        whyRefused([&] { spec = withSource(current, source); });  // The survey will report any error.
        if (kind == DataKind::Table)
            spec.validationSplit = current.empty() ? kDefaultValidationSplit : current.validationSplit;
    }
    if (proposeModel) proposal_ = document_.project();
    sourceIsNew_ = true;
    edit({tr("Data"), [&](Project& edited) { edited.data = spec; }});
    sourceIsNew_ = false;
}

void AnalysisController::edit(const ProjectEdit& edit) {
    const DataSpec before = document_.project().data;
    document_.edit(edit);
    if (document_.project().data != before) dataEditRevision_ = document_.revision();
}

void AnalysisController::reloadData() {
    surveyedSpec_.reset();
    refresh();
}

void AnalysisController::stopReading() {
    if (readJob_.isBusy())
        abortReading("the data has not been read, as you cancelled that. Press Read Again to go on.");
}

void AnalysisController::abortReading(const std::string& reason) {
    readJob_.cancel();
    if (!dataKnowledge_.survey)
        dataKnowledge_.survey =
            std::make_shared<DataSurvey>(DataSurvey{.spec = document_.project().data, .problem = reason});
    dataKnowledge_.fit = std::make_shared<DataFit>(DataFit{reason});
    refresh();
}

void AnalysisController::refresh() {
    const Project& project = document_.project();
    if (surveyedSpec_ != project.data) startSurvey();
    auto analysis = std::make_shared<ProjectAnalysis>(analyzeProject(project, dataKnowledge_, backend_));
    const std::optional<std::string> key = fitKeyOf(project, analysis->variants.front().model);
    if (dataKnowledge_.survey && key != fitKey_) {
        fitKey_ = key;
        key ? startFit() : readJob_.cancel();
        if (std::exchange(dataKnowledge_.fit, nullptr)) findProblems(*analysis, dataKnowledge_, backend_);
    }
    editor_.setStudy(std::move(analysis), readJob_.isBusy());
}

void AnalysisController::startSurvey() {
    const DataSpec spec = *(surveyedSpec_ = document_.project().data);
    dataKnowledge_ = {};
    fitKey_.reset();
    if (spec.empty()) return readJob_.cancel();
    readJob_.start([this, spec, isNew = sourceIsNew_](const Cancelled& cancelled) {
        return [this, spec, survey = isNew ? surveyNewSource(spec, cancelled) : surveyData(spec, cancelled)] {
            onSurveyDone(spec, survey);
        };
    });
}

void AnalysisController::onSurveyDone(const DataSpec& requested, const DataSurvey& survey) {
    const Project& project = document_.project();
    const bool isLastEdit = dataEditRevision_ == document_.revision();
    if (!isLastEdit && survey.spec.validationSplit != requested.validationSplit) return reloadData();
    dataKnowledge_.survey = std::make_shared<DataSurvey>(survey);
    if (!survey.problem.empty()) return refresh();

    const bool followsData = proposal_ && project.weights->empty() && proposal_->graph == project.graph &&
                             proposal_->training.losses == project.training.losses;
    const std::optional<Project> earlier = std::exchange(proposal_, proposeProject(survey));
    if (isLastEdit) {
        // The survey's guesses are not saved for a user's own model, whose names may match other arrays.
        DataSpec resolved = followsData || project.graph.nodes.empty() ? survey.spec : requested;
        resolved.validationSplit = survey.spec.validationSplit;
        surveyedSpec_ = resolved;
        document_.amend([&](Project& edited) {
            edited.data = resolved;
            if (!followsData) return;
            if (edited.title == earlier->title) edited.title = proposal_->title;
            if (edited.training == earlier->training) edited.training = proposal_->training;
            const std::map<std::string, Offset> offsets = edited.offsets;
            adoptProposal(edited, survey);
            if (edited.graph.nodes == earlier->graph.nodes) edited.offsets = offsets;
        });
    }
    refresh();
}

void AnalysisController::startFit() {
    readJob_.start([this, project = document_.project()](const Cancelled& cancelled) {
        return [this, fit = std::make_shared<const DataFit>(fitData(project, cancelled))] {
            dataKnowledge_.fit = fit;
            refresh();
        };
    });
}

}  // namespace mantissa
