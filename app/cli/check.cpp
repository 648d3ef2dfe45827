#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/backends.h"
#include "engine/analysis/hazards.h"
#include "engine/analysis/layer_report.h"
#include "engine/data/data_fit.h"
#include "engine/files/export/variant_code.h"
#include "engine/files/json.h"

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

/// Data that the command line names must fit. A project's own may be elsewhere, and then goes unchecked.
DataRanges rangesOf(const Project& project, const Options& options) {
    if (project.data.empty()) return {};
    const DataFit fit = fitData(project);
    if (!fit.problem.empty() && options.data) refuse(fit.problem);
    if (!fit.problem.empty()) std::cerr << "mantissa: the data is not fully checked: " << fit.problem << '\n';
    for (const std::string& notice : fit.notices) std::cerr << "mantissa: " << notice << '\n';
    return fit.ranges;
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
    const DataRanges ranges = rangesOf(project, options);
    for (const Diagnostic& fault : lower(project.graph, {}, {.training = true}).diagnostics)
        std::cerr << "mantissa: this model predicts, but cannot be trained: " << fault.describe() << '\n';
    printNotices(project);

    for (size_t i = 0; i < models.size(); ++i) {
        const Variant& variant = project.variants[i];
        const std::vector<LayerReport> layers = reportLayers(project.graph, models[i]);
        const std::vector<Hazard> hazards =
            findHazards({project.graph, models[i], *project.weights, project.recipe, variant, ranges, backend});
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
    return 0;
}

}  // namespace mantissa::cli
