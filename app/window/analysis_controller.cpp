#include "app/window/analysis_controller.h"

#include "engine/data/text/corpus.h"

#include "engine/data/proposal.h"
#include "engine/data/trained_coding.h"

namespace mantissa {
namespace {

constexpr double kUsualSplit = 0.2;

/// A new source that brings no test set of its own has a part held out.
DataSurvey surveyNewSource(DataSpec spec, const Cancelled& cancelled) {
    DataSurvey survey = surveyData(spec, cancelled);
    if (!survey.problem.empty() || survey.validationRows > 0) return survey;
    spec.validationSplit = kUsualSplit;
    DataSurvey split = surveyData(spec, cancelled);
    return split.problem.empty() ? std::move(split) : std::move(survey);
}

}  // namespace

AnalysisController::AnalysisController(Document& document, EditorState& editor)
    : document_(document), editor_(editor), backend_(backendStatuses().front().info) {
    connect(&document, &Document::replaced, this, [this] {
        surveyed_.reset();
        proposal_.reset();
        editor_.startOver();
    });
    connect(&document, &Document::changed, this, &AnalysisController::refresh);
    connect(&editor, &EditorState::editRequested, this, &AnalysisController::edit);
    connect(&reader_, &BackgroundJob::failed, this, &AnalysisController::giveUp);
}

void AnalysisController::setBackend(const BackendChoice& choice) {
    for (const BackendStatus& status : backendStatuses()) {
        if (status.info.name == choice.name) backend_ = status.info;
    }
    refresh();
}

void AnalysisController::chooseData(const DataSpec& source, bool proposes) {
    DataSpec spec = source;
    DataSpec own = document_.project().data;
    const DataKind kind = kindOf(spec);
    if (kind == DataKind::Text) {
        spec.validationSplit = spec.generator ? 0 : kUsualSplit;
        if (!proposes && (own.task == textTaskOf(spec) || own.vocabulary)) spec = withTextSettings(spec, own);
    } else if (kind == DataKind::Table) {
        spec.validationSplit = kUsualSplit;
        spec.standardize = document_.project().weights->empty();  // Trained weights expect the values as they are.
    }
    // Trained weights that do not name their classes were trained on the project's own folder.
    if (!own.hasCoding() && !document_.project().weights->empty() && known_.survey &&
        known_.survey->kind == DataKind::Images)
        own.classes = known_.survey->classes;
    if (!proposes && own.hasCoding() && kind != DataKind::Text) {
        whyRefused([&] { spec = withSource(own, source); });  // The survey will say what is wrong with it.
        if (kind == DataKind::Table) spec.validationSplit = own.empty() ? kUsualSplit : own.validationSplit;
    }
    if (proposes) proposal_ = document_.project();
    sourceIsNew_ = true;
    edit({tr("Data"), [&](Project& edited) { edited.data = spec; }});
    sourceIsNew_ = false;
}

void AnalysisController::edit(const ProjectEdit& edit) {
    const DataSpec before = document_.project().data;
    document_.edit(edit);
    if (document_.project().data != before) dataEdit_ = document_.revision();
}

void AnalysisController::readAgain() {
    surveyed_.reset();
    refresh();
}

void AnalysisController::stopReading() {
    if (reader_.isBusy()) giveUp("the data has not been read, as you cancelled that. Press Read Again to go on.");
}

void AnalysisController::giveUp(const std::string& reason) {
    reader_.cancel();
    if (!known_.survey)
        known_.survey = std::make_shared<DataSurvey>(DataSurvey{.spec = document_.project().data, .problem = reason});
    known_.fit = std::make_shared<DataFit>(DataFit{reason});
    refresh();
}

void AnalysisController::refresh() {
    const Project& project = document_.project();
    if (surveyed_ != project.data) startSurvey();
    auto analysis = std::make_shared<ProjectAnalysis>(analyzeProject(project, known_, backend_));
    const std::optional<std::string> key = fitKeyOf(project, analysis->variants.front().model);
    if (known_.survey && key != fitKey_) {
        fitKey_ = key;
        key ? startFit() : reader_.cancel();
        if (std::exchange(known_.fit, nullptr)) findProblems(*analysis, known_, backend_);
    }
    editor_.setStudy(std::move(analysis), reader_.isBusy());
}

void AnalysisController::startSurvey() {
    const DataSpec spec = *(surveyed_ = document_.project().data);
    known_ = {};
    fitKey_.reset();
    if (spec.empty()) return reader_.cancel();
    reader_.start([this, spec, isNew = sourceIsNew_](const Cancelled& cancelled) {
        return [this, spec, survey = isNew ? surveyNewSource(spec, cancelled) : surveyData(spec, cancelled)] {
            takeSurvey(spec, survey);
        };
    });
}

void AnalysisController::takeSurvey(const DataSpec& asked, const DataSurvey& survey) {
    const Project& project = document_.project();
    const bool isLastEdit = dataEdit_ == document_.revision();
    if (!isLastEdit && survey.spec.validationSplit != asked.validationSplit) return readAgain();
    known_.survey = std::make_shared<DataSurvey>(survey);
    if (!survey.problem.empty()) return refresh();

    const bool follows = proposal_ && project.weights->empty() && proposal_->graph == project.graph &&
                         proposal_->training.losses == project.training.losses;
    const std::optional<Project> earlier = std::exchange(proposal_, proposeProject(survey));
    if (isLastEdit) {
        // Guesses are not written down for a model of the user's own, whose names may find other arrays.
        DataSpec settled = follows || project.graph.nodes.empty() ? survey.spec : asked;
        settled.validationSplit = survey.spec.validationSplit;
        surveyed_ = settled;
        document_.amend([&](Project& edited) {
            edited.data = settled;
            if (!follows) return;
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
    reader_.start([this, project = document_.project()](const Cancelled& cancelled) {
        return [this, fit = std::make_shared<const DataFit>(fitData(project, cancelled))] {
            known_.fit = fit;
            refresh();
        };
    });
}

}  // namespace mantissa
