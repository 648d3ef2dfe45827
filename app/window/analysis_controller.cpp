#include "app/window/analysis_controller.h"

#include "engine/data/fitted_preprocessing.h"
#include "engine/data/starter_model.h"
#include "engine/data/text/corpus.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

constexpr double kDefaultValidationSplit = 0.2;

/// Returns the inputs of a PyTorch model that has several, or that needs no targets.
std::vector<std::string> namedInputsOf(const Graph& graph) {
    std::vector<std::string> inputs;
    for (const Layer& layer : graph.layers) {
        if (layer.className == kInputClass) inputs.push_back(layer.name);
    }
    return hasModules(graph) && (inputs.size() > 1 || hasOwnLoss(graph)) ? inputs : std::vector<std::string>{};
}

DataSummary summarizeFor(const std::vector<std::string>& inputs, const DataSpec& spec, const Cancelled& cancelled) {
    std::optional<DataSummary> named = summarizeNamedInputs(spec, inputs);
    return named ? std::move(*named) : summarizeData(spec, cancelled);
}

/// Holds out a validation split if the source has no validation data of its own.
DataSummary summarizeNewSource(const std::vector<std::string>& inputs, DataSpec spec, const Cancelled& cancelled) {
    DataSummary dataSummary = summarizeFor(inputs, spec, cancelled);
    if (!dataSummary.problem.empty() || dataSummary.validationRows > 0) return dataSummary;
    spec.validationSplit = kDefaultValidationSplit;
    DataSummary split = summarizeFor(inputs, spec, cancelled);
    return split.problem.empty() ? std::move(split) : std::move(dataSummary);
}

}  // namespace

AnalysisController::AnalysisController(Document& document, EditorState& editor)
    : document_(document), editor_(editor), backend_(backendStatuses().front().info) {
    connect(&document, &Document::replaced, this, [this] {
        summarizedSpec_.reset();
        proposal_.reset();
        editor_.resetForNewProject();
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
    const DataKind kind = dataKindOf(spec);
    if (kind == DataKind::Text) {
        spec.validationSplit = spec.generator ? 0 : kDefaultValidationSplit;
        if (!proposeModel && (current.task == textTaskOf(spec) || current.vocabulary))
            spec = withTextSettings(spec, current);
    } else if (kind == DataKind::Table) {
        spec.validationSplit = kDefaultValidationSplit;
        spec.standardize = document_.project().weights->empty();  // Trained weights expect the values as they are.
    }
    // Trained weights that do not name their classes were trained on the project's own folder.
    if (!current.hasPreprocessing() && !document_.project().weights->empty() && dataInfo_.dataSummary &&
        dataInfo_.dataSummary->kind == DataKind::Images)
        current.classes = dataInfo_.dataSummary->classes;
    if (!proposeModel && current.hasPreprocessing() && kind != DataKind::Text) {
        whyRefused([&] { spec = withNewDataSource(current, source); });  // The summary will report any error.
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
    summarizedSpec_.reset();
    refresh();
}

void AnalysisController::stopReading() {
    if (readJob_.isBusy())
        abortReading("the data has not been read, as you cancelled that. Press Read Again to go on.");
}

void AnalysisController::abortReading(const std::string& reason) {
    readJob_.cancel();
    if (!dataInfo_.dataSummary)
        dataInfo_.dataSummary =
            std::make_shared<DataSummary>(DataSummary{.spec = document_.project().data, .problem = reason});
    dataInfo_.fit = std::make_shared<DataCompatibility>(DataCompatibility{reason});
    refresh();
}

void AnalysisController::refresh() {
    const Project& project = document_.project();
    if (summarizedSpec_ != project.data) startDataSummary();
    auto analysis = std::make_shared<ProjectAnalysis>(analyzeProject(project, dataInfo_, backend_));
    const std::optional<std::string> key = compatibilityCacheKey(project, analysis->variants.front().model);
    if (dataInfo_.dataSummary && key != compatibilityKey_) {
        compatibilityKey_ = key;
        key ? startCompatibilityCheck() : readJob_.cancel();
        if (std::exchange(dataInfo_.fit, nullptr)) findProblems(*analysis, dataInfo_, backend_);
    }
    editor_.setAnalysis(std::move(analysis), readJob_.isBusy());
}

void AnalysisController::startDataSummary() {
    const DataSpec spec = *(summarizedSpec_ = document_.project().data);
    dataInfo_ = {};
    compatibilityKey_.reset();
    if (spec.empty()) return readJob_.cancel();
    readJob_.start([this, spec, isNew = sourceIsNew_,
                    inputs = namedInputsOf(document_.project().graph)](const Cancelled& cancelled) {
        return [this, spec,
                dataSummary = isNew ? summarizeNewSource(inputs, spec, cancelled)
                                    : summarizeFor(inputs, spec, cancelled)] { onDataSummaryDone(spec, dataSummary); };
    });
}

void AnalysisController::onDataSummaryDone(const DataSpec& requested, const DataSummary& dataSummary) {
    const Project& project = document_.project();
    const bool isLastEdit = dataEditRevision_ == document_.revision();
    if (!isLastEdit && dataSummary.spec.validationSplit != requested.validationSplit) return reloadData();
    dataInfo_.dataSummary = std::make_shared<DataSummary>(dataSummary);
    if (!dataSummary.problem.empty()) return refresh();

    const bool followsData = proposal_ && project.weights->empty() && proposal_->graph == project.graph &&
                             proposal_->training.losses == project.training.losses;
    const std::optional<Project> earlier = std::exchange(
        proposal_, dataSummary.namedInputs.empty() ? std::optional(makeStarterProject(dataSummary)) : std::nullopt);
    if (isLastEdit) {
        // The summary's guesses are not saved for a user's own model, whose names may match other arrays.
        DataSpec resolved = followsData || project.graph.nodes.empty() ? dataSummary.spec : requested;
        resolved.validationSplit = dataSummary.spec.validationSplit;
        summarizedSpec_ = resolved;
        document_.amend([&](Project& edited) {
            edited.data = resolved;
            if (!followsData) return;
            if (edited.title == earlier->title) edited.title = proposal_->title;
            if (edited.training == earlier->training) edited.training = proposal_->training;
            const std::map<std::string, NodeOffset> offsets = edited.offsets;
            applyStarterModel(edited, dataSummary);
            if (edited.graph.nodes == earlier->graph.nodes) edited.offsets = offsets;
        });
    }
    refresh();
}

void AnalysisController::startCompatibilityCheck() {
    readJob_.start([this, project = document_.project()](const Cancelled& cancelled) {
        return [this, fit = std::make_shared<const DataCompatibility>(checkDataCompatibility(project, cancelled))] {
            dataInfo_.fit = fit;
            refresh();
        };
    });
}

}  // namespace mantissa
