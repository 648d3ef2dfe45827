#include "engine/project/editing/project_analysis.h"

#include <algorithm>

#include "engine/data/starter_model.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/model/catalogue.h"
#include "engine/model/initializers.h"
#include "engine/model/modules.h"
#include "engine/model/tied_weights.h"
#include "engine/project/editing/fit_model_to_data.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/saved_optimizer_state.h"
#include "engine/training/early_stopping.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {
namespace {

/// Returns the key of an invalid setting that the inspector has no editor for, since it is unknown or unsupported.
std::optional<std::string> findUneditableKey(const Fields& fields, const Config& config) {
    for (const auto& [key, value] : config) {
        const auto field = std::ranges::find(fields, key, &Field::key);
        if (field != fields.end() && !field->help.empty()) continue;
        const Fields own = field == fields.end() ? Fields{} : Fields{*field};
        const Config alone{{key, value}};
        if (whyRefused([&] { std::ignore = Settings(own, alone); })) return key;
    }
    return std::nullopt;
}

class ProblemFinder {
public:
    explicit ProblemFinder(ProjectAnalysis& analysis)
        : analysis_(analysis), project_(analysis.project), model_(analysis.variants.front().model) {}

    void run(const BackendInfo& backend) {
        if (!project_.graph.nodes.empty()) {
            findInGraph();
            findUnusedNodes();
            findInWeights();
            findInTrainingConfig();
        }
        findInData();
        for (size_t i = 0; i < project_.variants.size(); ++i) findInVariant(i, backend);
        for (const std::string& note : project_.notes) add({Severity::Note, note});
        std::ranges::stable_sort(analysis_.problems, {}, &Problem::severity);
    }

private:
    Problem& add(Problem problem) { return analysis_.problems.emplace_back(std::move(problem)); }

    void findInGraph() {
        for (const Diagnostic& diagnostic : model_.diagnostics) {
            Problem& problem = add({Severity::Error, diagnostic.describe()});
            const Layer* const layer = project_.graph.findLayer(diagnostic.layer);
            if (layer == nullptr) continue;
            problem.layers = {layer->name};
            const LayerSpec* const spec = findLayerSpec(layer->className);
            if (spec == nullptr) {
                problem.fixTitle = "Remove the layer";
                problem.fix = [name = layer->name](Project& edited) {
                    NodeNames calls;
                    for (const Node& node : edited.graph.nodes) {
                        if (node.layer == name) calls.insert(node.name);
                    }
                    GraphEditor(edited).remove(calls);
                };
            } else if (const auto key = findUneditableKey(spec->fields, layer->config)) {
                problem.fixTitle = "Remove " + *key;
                problem.fix = [name = layer->name, key = *key](Project& edited) {
                    edited.graph.findLayer(name)->config.erase(key);
                };
            }
        }
        std::set<std::pair<std::string, size_t>> validInitializers;
        for (const Variable& variable : model_.variables) {
            if (project_.weights->contains(variable.name) ||
                (variable.initializer.is<std::string>() &&
                 validInitializers.contains({variable.initializer.as<std::string>(), variable.type.shape.size()})))
                continue;
            const auto error = whyRefused(
                [&] { initialValues(variable.initializer, Shape(variable.type.shape.size(), 1), RandomKey()); });
            if (error)
                add({Severity::Error, fmt::format("the weight '{}': {}", variable.name, *error), {variable.layer}});
            if (!error && variable.initializer.is<std::string>())
                validInitializers.emplace(variable.initializer.as<std::string>(), variable.type.shape.size());
        }
    }

    void findUnusedNodes() {
        const Graph& graph = project_.graph;
        const std::vector<std::vector<size_t>> consumers = graph.consumers();
        std::set<std::string> outputs;
        for (const Output& output : graph.outputs) outputs.insert(output.source.node);
        for (size_t i = 0; i < consumers.size(); ++i) {
            const Node& node = graph.nodes[i];
            if (!consumers[i].empty() || outputs.contains(node.name) || model_.results[i].empty()) continue;
            if (isTiedTo(graph, node.layer) || node.code) continue;  // A module's node may only update a buffer.
            Problem& problem =
                add({Severity::Warning,
                     fmt::format("layer '{}': it feeds nothing and is no output, so it plays no part.", node.name),
                     {node.layer}});
            if (node.ports.empty()) continue;
            problem.fixTitle = "Make it an output";
            problem.fix = [name = node.name, dataSummary = analysis_.data.dataSummary](Project& edited) {
                (dataSummary ? GraphEditor(edited, suggestedLoss(*dataSummary)) : GraphEditor(edited))
                    .setOutput(name, true);
            };
        }
    }

    void findInWeights() {
        if (project_.weights->empty() || !model_.diagnostics.empty()) return;
        std::optional<std::string> notice;
        if (const auto error = whyRefused([&] { notice = checkWeights(project_, model_.variables); })) {
            add({Severity::Error, *error, {}, "Keep only the weights that fit", [](Project& edited) {
                     edited.dropMismatchedWeights();
                     if (whyRefused([&] { projectNotices(edited); })) edited.dropAllWeights();
                 }});
        }
        if (notice) add({Severity::Note, *notice});
        if (const auto resumed = describeResumedOptimizer(project_))
            add({Severity::Note, *resumed, {}, "Start the optimizer afresh", [](Project& edited) {
                     edited.optimizerState.reset();
                 }});
    }

    void findInTrainingConfig() {
        const TrainingConfig& training = project_.training;
        if (project_.graph.outputs.empty()) return;
        if (training.losses.empty()) {
            const ClassConfig loss = analysis_.data.dataSummary ? suggestedLoss(*analysis_.data.dataSummary)
                                                                : ClassConfig{"MeanSquaredError"};
            add({Severity::Error,
                 "no output has a loss. Choose one under Training.",
                 {},
                 "Use " + loss.className,
                 [loss](Project& edited) { edited.training.losses = {{edited.graph.outputs.front().name, loss}}; }});
            return;
        }
        if (const auto error = whyRefused([&] { checkTrainingConfig(project_); })) {
            Problem& problem = add({Severity::Error, *error});
            std::optional<std::string> key;
            whyRefused([&] {
                key = findUneditableKey(optimizerFields(training.optimizer.className), training.optimizer.config);
            });
            if (!key) return;
            problem.fixTitle = "Remove " + *key;
            problem.fix = [key = *key](Project& edited) { edited.training.optimizer.config.erase(key); };
        } else if (earlyStoppingLacksValidation()) {
            add({Severity::Error, kNoValidationDataMessage, {}, "Turn early stopping off", [](Project& edited) {
                     edited.training.earlyStopping.reset();
                 }});
        }
    }

    bool earlyStoppingLacksValidation() const {
        const DataSummary* const dataSummary = analysis_.data.dataSummary.get();
        const TrainingConfig& training = project_.training;
        return training.earlyStopping && dataSummary != nullptr && dataSummary->problem.empty() &&
               dataSummary->validationRows == 0 &&
               EarlyStopping(*training.earlyStopping, makeTask(project_.graph, training).objectives).needsValidation();
    }

    void findInData() {
        const auto& [dataSummary, fit] = analysis_.data;
        if (project_.data.empty()) {
            if (!project_.graph.nodes.empty())
                add({Severity::Error, "the model has no data. Choose some on the Data page."});
            return;
        }
        const std::string error = fit ? fit->problem : dataSummary ? dataSummary->problem : "";
        const bool canFit = dataSummary && dataSummary->problem.empty() && fit && model_.diagnostics.empty() &&
                            !hasModules(project_.graph);
        const Layer* const scaling = canFit ? findMismatchedRescaling(project_, *dataSummary) : nullptr;
        if (error.empty() && scaling == nullptr) return;
        Problem& problem = add({Severity::Error, error});
        if (error.empty()) {
            problem = {
                Severity::Warning,
                fmt::format("layer '{}': its scale and offset are far from what the targets need, which run from {}.",
                            scaling->name, describe(dataSummary->targets)),
                {scaling->name}};
        }
        if (!canFit) return;
        const auto fix = [known = dataSummary, alsoFitInput = !fit->sample](Project& edited) {
            fitModelToData(edited, *known, alsoFitInput);
        };
        Project fitted = project_;
        if (whyRefused([&] { fix(fitted); }) || fitted == project_) return;
        problem.fixTitle = "Fit the model to the data";
        problem.fix = fix;
    }

    void findInVariant(size_t index, const BackendInfo& backend) {
        const LoweredModel& model = analysis_.variants[index].model;
        for (const Diagnostic& mismatch : model.dtypeMismatches)
            add({Severity::Error, mismatch.describe(), {mismatch.layer}}).variant = index;
        const DataRanges ranges = analysis_.data.fit ? analysis_.data.fit->ranges : DataRanges{};
        for (const Hazard& hazard : findHazards({project_.graph, model, *project_.weights, project_.training,
                                                 project_.variants[index], ranges, backend})) {
            Problem& problem = add({hazard.serious ? Severity::Warning : Severity::Note,
                                    hazard.message,
                                    hazard.layers,
                                    hazard.fixTitle,
                                    {},
                                    index});
            if (!hazard.fix) continue;
            problem.fix = [index, fix = hazard.fix](Project& edited) {
                fix({edited.variants.at(index), edited.training, edited.data.standardize});
            };
        }
    }

    ProjectAnalysis& analysis_;
    const Project& project_;
    const LoweredModel& model_;
};

}  // namespace

ProjectAnalysis analyzeProject(Project project, DataInfo data, const BackendInfo& backend) {
    ProjectAnalysis analysis{std::move(project), {}, {}, 0, {}};
    OptimizerRule optimizer;
    whyRefused([&] { optimizer = optimizerRule(analysis.project.training.optimizer); });
    for (const Variant& variant : analysis.project.variants) {
        VariantAnalysis& lowered = analysis.variants.emplace_back(
            VariantAnalysis{lower(analysis.project.graph, variant.policies, {.training = true}), {}, {}});
        lowered.layers = reportLayers(analysis.project.graph, lowered.model);
        lowered.memory =
            memoryUse(lowered.model, optimizer, variant.policies.update, analysis.project.training.batchSize);
    }
    for (const Variable& variable : analysis.variants.front().model.variables)
        analysis.parameters += variable.type.size();
    findProblems(analysis, std::move(data), backend);
    return analysis;
}

void findProblems(ProjectAnalysis& analysis, DataInfo data, const BackendInfo& backend) {
    analysis.data = std::move(data);
    analysis.problems.clear();
    ProblemFinder(analysis).run(backend);
}

}  // namespace mantissa
