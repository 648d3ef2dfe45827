#include "engine/editing/study.h"

#include <algorithm>

#include "engine/analysis/hazards.h"
#include "engine/data/proposal.h"
#include "engine/editing/fitting.h"
#include "engine/editing/graph_editor.h"
#include "engine/files/carried_optimizer.h"
#include "engine/model/catalogue.h"
#include "engine/model/initializers.h"
#include "engine/training/early_stopping.h"

namespace mantissa {
namespace {

/// A wrong setting for which there is no editor: one that is unknown, or that Mantissa lacks.
std::optional<std::string> strayKey(const Fields& fields, const Config& config) {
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
    explicit ProblemFinder(Study& study)
        : study_(study), project_(study.project), model_(study.variants.front().model) {}

    void run(const BackendInfo& backend) {
        if (!project_.graph.nodes.empty()) {
            findInGraph();
            findLooseEnds();
            findInWeights();
            findInRecipe();
        }
        findInData();
        for (size_t i = 0; i < project_.variants.size(); ++i) findInVariant(i, backend);
        for (const std::string& note : project_.notes) add({Severity::Note, note});
        std::ranges::stable_sort(study_.problems, {}, &Problem::severity);
    }

private:
    Problem& add(Problem problem) { return study_.problems.emplace_back(std::move(problem)); }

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
            } else if (const auto key = strayKey(spec->fields, layer->config)) {
                problem.fixTitle = "Remove " + *key;
                problem.fix = [name = layer->name, key = *key](Project& edited) {
                    edited.graph.findLayer(name)->config.erase(key);
                };
            }
        }
        std::set<std::pair<std::string, size_t>> sound;
        for (const Variable& variable : model_.variables) {
            if (project_.weights->contains(variable.name) ||
                (variable.initializer.is<std::string>() &&
                 sound.contains({variable.initializer.as<std::string>(), variable.type.shape.size()})))
                continue;
            const auto fault = whyRefused(
                [&] { initialValues(variable.initializer, Shape(variable.type.shape.size(), 1), RandomKey()); });
            if (fault) add({Severity::Error, text("the weight '", variable.name, "': ", *fault), {variable.layer}});
            if (!fault && variable.initializer.is<std::string>())
                sound.emplace(variable.initializer.as<std::string>(), variable.type.shape.size());
        }
    }

    void findLooseEnds() {
        const Graph& graph = project_.graph;
        const std::vector<std::vector<size_t>> readers = graph.readers();
        std::set<std::string> outputs;
        for (const Output& output : graph.outputs) outputs.insert(output.source.node);
        for (size_t i = 0; i < readers.size(); ++i) {
            const Node& node = graph.nodes[i];
            if (!readers[i].empty() || outputs.contains(node.name) || model_.results[i].empty()) continue;
            Problem& problem =
                add({Severity::Warning,
                     text("layer '", node.name, "': it feeds nothing and is no output, so it plays no part."),
                     {node.layer}});
            if (node.ports.empty()) continue;
            problem.fixTitle = "Make it an output";
            problem.fix = [name = node.name, survey = study_.data.survey](Project& edited) {
                (survey ? GraphEditor(edited, lossFor(*survey)) : GraphEditor(edited)).setOutput(name, true);
            };
        }
    }

    void findInWeights() {
        if (project_.weights->empty() || !model_.diagnostics.empty()) return;
        std::optional<std::string> notice;
        if (const auto fault = whyRefused([&] { notice = checkWeights(project_, model_.variables); })) {
            add({Severity::Error, *fault, {}, "Keep only the weights that fit", [](Project& edited) {
                     edited.dropMisfitWeights();
                     if (whyRefused([&] { noticesOf(edited); })) edited.dropAllWeights();
                 }});
        }
        if (notice) add({Severity::Note, *notice});
        if (const auto carried = describeCarriedOptimizer(project_))
            add({Severity::Note, *carried, {}, "Start the optimizer afresh", [](Project& edited) {
                     edited.optimizerState.reset();
                 }});
    }

    void findInRecipe() {
        const Recipe& recipe = project_.recipe;
        if (project_.graph.outputs.empty()) return;
        if (recipe.losses.empty()) {
            const Configured loss = study_.data.survey ? lossFor(*study_.data.survey) : Configured{"MeanSquaredError"};
            add({Severity::Error,
                 "no output has a loss. Choose one under Training.",
                 {},
                 "Use " + loss.className,
                 [loss](Project& edited) { edited.recipe.losses = {{edited.graph.outputs.front().name, loss}}; }});
            return;
        }
        if (const auto fault = whyRefused([&] { checkRecipe(project_); })) {
            Problem& problem = add({Severity::Error, *fault});
            std::optional<std::string> key;
            whyRefused([&] { key = strayKey(optimizerFields(recipe.optimizer.className), recipe.optimizer.config); });
            if (!key) return;
            problem.fixTitle = "Remove " + *key;
            problem.fix = [key = *key](Project& edited) { edited.recipe.optimizer.config.erase(key); };
        } else if (lacksValidationToStopBy()) {
            add({Severity::Error, kNothingToStopBy, {}, "Turn early stopping off", [](Project& edited) {
                     edited.recipe.earlyStopping.reset();
                 }});
        }
    }

    bool lacksValidationToStopBy() const {
        const DataSurvey* const survey = study_.data.survey.get();
        const Recipe& recipe = project_.recipe;
        return recipe.earlyStopping && survey != nullptr && survey->problem.empty() && survey->validationRows == 0 &&
               EarlyStopping(*recipe.earlyStopping, makeTask(project_.graph, recipe).objectives).needsValidation();
    }

    void findInData() {
        const auto& [survey, fit] = study_.data;
        if (project_.data.empty()) {
            if (!project_.graph.nodes.empty())
                add({Severity::Error, "the model has no data. Choose some on the Data page."});
            return;
        }
        const std::string fault = fit ? fit->problem : survey ? survey->problem : "";
        const bool canFit = survey && survey->problem.empty() && fit && model_.diagnostics.empty();
        const Layer* const scaling = canFit ? misfitScaling(project_, *survey) : nullptr;
        if (fault.empty() && scaling == nullptr) return;
        Problem& problem = add({Severity::Error, fault});
        if (fault.empty()) {
            problem = {Severity::Warning,
                       text("layer '", scaling->name,
                            "': its scale and offset are far from what the targets need, which run from ",
                            describe(survey->targets), '.'),
                       {scaling->name}};
        }
        if (!canFit) return;
        const auto fix = [known = survey, inputToo = !fit->sample](Project& edited) {
            fitEnds(edited, *known, inputToo);
        };
        Project fitted = project_;
        if (whyRefused([&] { fix(fitted); }) || fitted == project_) return;
        problem.fixTitle = "Fit the model to the data";
        problem.fix = fix;
    }

    void findInVariant(size_t index, const BackendInfo& backend) {
        const LoweredModel& model = study_.variants[index].model;
        for (const Diagnostic& mismatch : model.mismatches)
            add({Severity::Error, mismatch.describe(), {mismatch.layer}}).variant = index;
        const DataRanges ranges = study_.data.fit ? study_.data.fit->ranges : DataRanges{};
        for (const Hazard& hazard : findHazards({project_.graph, model, *project_.weights, project_.recipe,
                                                 project_.variants[index], ranges, backend})) {
            Problem& problem = add({hazard.serious ? Severity::Warning : Severity::Note,
                                    hazard.message,
                                    hazard.layers,
                                    hazard.fixTitle,
                                    {},
                                    index});
            if (!hazard.fix) continue;
            problem.fix = [index, fix = hazard.fix](Project& edited) {
                fix({edited.variants.at(index), edited.recipe, edited.data.standardize});
            };
        }
    }

    Study& study_;
    const Project& project_;
    const LoweredModel& model_;
};

}  // namespace

Study studyProject(Project project, DataKnowledge data, const BackendInfo& backend) {
    Study study{std::move(project), {}, {}, 0, {}};
    OptimizerRule optimizer;
    whyRefused([&] { optimizer = optimizerRule(study.project.recipe.optimizer); });
    for (const Variant& variant : study.project.variants) {
        VariantStudy& own = study.variants.emplace_back(
            VariantStudy{lower(study.project.graph, variant.policies, {.training = true}), {}, {}});
        own.layers = reportLayers(study.project.graph, own.model);
        own.memory = memoryUse(own.model, optimizer, variant.policies.update, study.project.recipe.batchSize);
    }
    for (const Variable& variable : study.variants.front().model.variables) study.parameters += variable.type.size();
    findProblems(study, std::move(data), backend);
    return study;
}

void findProblems(Study& study, DataKnowledge data, const BackendInfo& backend) {
    study.data = std::move(data);
    study.problems.clear();
    ProblemFinder(study).run(backend);
}

}  // namespace mantissa
