#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/backends.h"
#include "app/jobs/training_job.h"
#include "engine/data/data_fit.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/diagnostics/layer_report.h"
#include "engine/io/json.h"
#include "engine/io/keras/export/variant_code.h"
#include "engine/project/proposed_losses.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

using Paths = std::map<std::string, std::string>;

Value listOf(const Shape& shape) {
    return Value::List(shape.begin(), shape.end());
}

void printJson(const Variant& variant, const LayerReport& layer, const BackendInfo& backend, const Paths& paths) {
    Value::List variables;
    for (const VariableReport& variable : layer.variables) {
        variables.emplace_back(Config{{"name", variable.name},
                                      {"shape", listOf(variable.shape)},
                                      {"stored", variable.stored},
                                      {"read", variable.read},
                                      {"slots", variable.slots.empty() ? Value() : variable.slots}});
    }
    JsonFields fields{{"variant", variant.name},
                      {"layer", layer.name},
                      {"class", layer.className},
                      {"shape", batchShapeOf(withoutBatch(layer.output))},
                      {"output_dtype", layer.outputDtype}};
    if (layer.policy) {
        fields.insert(fields.end(), {{"policy", layer.policy->name()},
                                     {"variable_dtype", layer.policy->variable.name()},
                                     {"compute_dtype", layer.policy->compute.name()},
                                     {"casts_from", Value::List(layer.casts.begin(), layer.casts.end())},
                                     {"arithmetic", backend.describeArithmetic({{layer.name, *layer.policy}})},
                                     {"variables", variables}});
    }
    if (paths.contains(layer.name)) fields.emplace_back("gpu_path", paths.at(layer.name));
    std::cout << jsonLine(fields) << '\n';
}

void printTables(const std::vector<LayerReport>& layers, const BackendInfo& backend) {
    std::vector<Row> rows{{"Layer", "Class", "Output", "Policy", "Variables", "Computes", "Casts from", "Runs"}},
        variables{{"Variable", "Shape", "Stored", "Read as", "Slots"}};
    for (const LayerReport& layer : layers) {
        Row& row = rows.emplace_back(Row{layer.name, layer.className, describeBatched(layer.output)});
        if (!layer.policy) {
            row.insert(row.end(), {"-", "-", layer.outputDtype, "-", "-"});
            continue;
        }
        const Policy& policy = *layer.policy;
        const bool native = backend.emulated({{layer.name, policy}}).empty();
        row.insert(row.end(), {policy.name(), policy.variable.name(), policy.compute.name(),
                               layer.casts.empty() ? "-" : joined(layer.casts), native ? "native" : "emulated"});
        for (const auto& [name, shape, stored, read, slots] : layer.variables)
            variables.push_back(
                {layer.name + "/" + name, describe(shape), stored, read, slots.empty() ? "not trained" : slots});
    }
    printTable(rows);
    if (variables.size() == 1) return;
    std::cout << '\n';
    printTable(variables);
}

void printJson(const Variant& variant, const Hazard& hazard) {
    std::cout << jsonLine({{"variant", variant.name},
                           {"hazard", hazard.id},
                           {"severity", hazard.serious ? "warning" : "note"},
                           {"layers", Value::List(hazard.layers.begin(), hazard.layers.end())},
                           {"message", hazard.message},
                           {"fix", hazard.fix ? Value(hazard.fixTitle) : Value()}})
              << '\n';
}

void printHazards(const std::vector<Hazard>& hazards) {
    std::cout << (hazards.empty() ? "\nNo hazards.\n" : "\nHazards\n");
    for (const Hazard& hazard : hazards) {
        std::cout << "  " << (hazard.serious ? "warning" : "note") << " [" << hazard.id << "] " << hazard.message
                  << '\n';
        if (hazard.fix) std::cout << "    Fix: " << hazard.fixTitle << ".\n";
    }
}

/// Whether it has no loss of its own, and is not about to be trained with one that was proposed for it.
bool isForInference(const Project& project) {
    const std::vector<OutputLoss>& losses = project.training.losses;
    return losses.empty() || (project.data.empty() && std::ranges::count(project.notes, describeProposal(losses)) > 0);
}

/// Does all that `train` does before its first step, or without data as much of that as needs none.
void prepareTraining(const Project& project, const Options& options) {
    if (project.data.empty()) {
        return within(options.model, [&] {
            lowerSound(project.graph, {}, {.training = true});
            checkTrainingConfig(project);
        });
    }
    within(options.model, [&] { checkTrainable(project); });
    // Every back end refuses the same, and the CPU's need not be admitted first.
    const TrainingJob job({.project = project, .store = {}, .backend = {"cpu", options.threads}, .twin = false},
                          TrainingJob::Recording::No);
}

/// Weights that do not fit, or cannot be drawn, stop inference too.
void requireWeights(const Project& project, const LoweredModel& model) {
    checkWeights(project, model.variables);
    startingWeights(model.variables, *project.weights, project.training.seed);
}

/// What `train` would say of a model that is meant to be trained. Of any other, only data that it was given must fit.
std::optional<std::string> refusalOf(const Project& project, const DataFit& fit, const Options& options) {
    // A project's own data may be on another machine, which is no fault of the model's.
    std::error_code ignored;
    if (!options.data && !project.data.path.empty() && !std::filesystem::exists(project.data.path, ignored)) {
        std::cerr << "mantissa: the data is not checked: " << fit.problem << '\n';
        Project bare = project;
        bare.data = {};
        return refusalOf(bare, {}, options);
    }
    std::optional<std::string> refusal = whyRefused([&] { prepareTraining(project, options); });
    if (!isForInference(project)) return refusal;
    if (!fit.problem.empty() && options.data) return fit.problem;
    if (!fit.problem.empty()) std::cerr << "mantissa: the data is not fully checked: " << fit.problem << '\n';
    if (refusal) std::cerr << "mantissa: this model predicts, but cannot be trained: " << *refusal << '\n';
    return std::nullopt;
}

int printCode(const Project& project, const std::string& name, const Options& options) {
    const Framework framework = within("--code", [&] { return kFrameworks.parse(name); });
    for (size_t i = 0; const Variant& variant : project.variants) {
        const std::string code = within(options.model, [&] { return variantCode(project, variant, framework); });
        if (options.json) {
            std::cout << jsonLine({{"variant", variant.name}, {"framework", name}, {"code", code}}) << '\n';
        } else {
            std::cout << (i++ > 0 ? "\n\n" : "") << code;
        }
    }
    return 0;
}

}  // namespace

int check(const Options& options) {
    const Project project = requestedProject(options);
    if (options.code) return printCode(project, *options.code, options);
    const BackendInfo backend = makeUncheckedBackend({options.backend, options.threads})->info();
    std::vector<LoweredModel> models;
    for (const Variant& variant : project.variants)
        within(options.model,
               [&] { models.emplace_back(lower(project.graph, variant.policies)).requireDeclaredDtypes(); });
    within(options.model, [&] { requireWeights(project, models.front()); });
    const DataFit fit = project.data.empty() ? DataFit{} : fitData(project);
    const std::optional<std::string> refusal = refusalOf(project, fit, options);
    if (!refusal) {  // Else they may be of a second try without the targets, and would call those unused.
        printNotices(fit.notices);
    }
    printNotices(project);

    for (size_t i = 0; i < models.size(); ++i) {
        const Variant& variant = project.variants[i];
        const std::vector<LayerReport> layers = reportLayers(project.graph, models[i]);
        const std::vector<Hazard> hazards =
            findHazards({project.graph, models[i], *project.weights, project.training, variant, fit.ranges, backend});
        const Paths paths = recurrentPathsOf(project.graph, variant.policies);
        if (options.json) {
            for (const LayerReport& layer : layers) printJson(variant, layer, backend, paths);
            for (const Hazard& hazard : hazards) printJson(variant, hazard);
            continue;
        }
        const LossScaler scaler(variant.lossScale, hasNarrowRange(models[i].policies));
        std::cout << (i > 0 ? "\n" : "") << project.title << " under " << variant.policies.describe() << ", on "
                  << backend.name << ". Loss scaling is " << kLossScaleModes.of(scaler.mode()) << ".\n\n";
        printTables(layers, backend);
        if (!paths.empty()) std::cout << "\nOn a GPU\n";
        for (const auto& [layer, path] : paths) std::cout << "  " << layer << " takes " << path << ".\n";
        printHazards(hazards);
    }
    // Last, since the list of layers is of use even then.
    std::cout.flush();
    if (refusal) throw InputError(*refusal);
    return 0;
}

}  // namespace mantissa::cli
