#include <algorithm>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/error_message.h"
#include "app/cli/notices.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/options/save_options.h"
#include "app/cli/print_text.h"
#include "app/cli/save_model.h"
#include "app/jobs/backends.h"
#include "app/jobs/training_job.h"
#include "engine/data/data_compatibility.h"
#include "engine/diagnostics/dry_run.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/diagnostics/layer_report.h"
#include "engine/io/file_formats.h"
#include "engine/io/json.h"
#include "engine/io/keras/export/python_snippet.h"
#include "engine/project/framework_notes.h"
#include "engine/project/proposed_losses.h"
#include "engine/runs/store/store.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct CheckOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false, ranges = false;
    std::optional<std::string> code;
    SaveOptions save;
    PrecisionOptions precision;

    void declare(ArgumentParser& parser) {
        model.declare(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        parser.option("--code", "FRAMEWORK", &code, "Print the variant's policies as code instead: keras or pytorch");
        parser.flag("--ranges", &ranges, "Also run one batch of the data, and give the range of each layer's output")
            .excludes("--code");
        save.declare(parser)
            .excludes("--code")
            .excludes("--ranges")
            .help("Write the model with these options instead, as train --save would");
        precision.declare(parser);
    }
};

/// How a GPU would run each recurrent layer, by layer name.
using GpuPaths = std::map<std::string, std::string>;
using LayerRanges = std::map<std::string, ValueRange>;

Value shapeToJson(const Shape& shape) {
    return Value::List(shape.begin(), shape.end());
}

void printLayerJson(const Variant& variant, const LayerReport& layer, const BackendInfo& backend, const GpuPaths& paths,
                    const LayerRanges& ranges) {
    Value::List variables;
    for (const VariableReport& variable : layer.variables) {
        variables.emplace_back(Config{{"name", variable.name},
                                      {"shape", shapeToJson(variable.shape)},
                                      {"stored", variable.stored},
                                      {"read", variable.read},
                                      {"slots", variable.slots.empty() ? Value() : variable.slots}});
    }
    JsonFields fields{{"variant", variant.name},
                      {"framework", kFrameworks.of(variant.policies.framework)},
                      {"layer", layer.name},
                      {"class", layer.className},
                      {"shape", batchShapeOf(withoutBatch(layer.output))},
                      {"output_dtype", layer.outputDtype}};
    if (layer.policy) {
        fields.insert(fields.end(), {{"policy", layer.policy->name()},
                                     {"variable_dtype", layer.policy->variable.name()},
                                     {"compute_dtype", layer.policy->compute.name()},
                                     {"casts_from", Value::List(layer.casts.begin(), layer.casts.end())},
                                     {"arithmetic", backend.arithmetic({{layer.name, *layer.policy}}).describe()},
                                     {"variables", variables}});
    }
    if (const auto range = ranges.find(layer.name); range != ranges.end())
        fields.insert(fields.end(), {{"lowest", range->second.lowest},
                                     {"highest", range->second.highest},
                                     {"not_finite", range->second.notFinite}});
    if (paths.contains(layer.name)) fields.emplace_back("gpu_path", paths.at(layer.name));
    std::cout << jsonLine(fields) << '\n';
}

void printLayerTables(const std::vector<LayerReport>& layers, const BackendInfo& backend) {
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

void printRanges(const std::vector<LayerReport>& layers, const LayerRanges& ranges) {
    std::vector<Row> rows{{"Layer", "Range of its output"}};
    for (const LayerReport& layer : layers) {
        if (const auto range = ranges.find(layer.name); range != ranges.end())
            rows.push_back({layer.name, describe(range->second) +
                                            (range->second.notFinite == 0
                                                 ? ""
                                                 : fmt::format(", and {} not finite", range->second.notFinite))});
    }
    std::cout << '\n';
    printTable(rows);
}

LayerRanges measureRanges(const Project& project, const Variant& variant, const DataCompatibility& data,
                          const BackendChoice& backend) {
    if (project.data.empty()) refuse(Remedy::ChooseData, "--ranges needs data.");
    if (!data.sample)
        refuse("--ranges: {}",
               data.problem.empty() ? "it needs the model's input sizes to be those of the data." : data.problem);
    const Task task{project.graph, {}, {}, static_cast<uint64_t>(project.training.seed)};
    return rangesByLayer(project.graph,
                         dryRunBatch(task, variant.policies, *project.weights, data.sample, *makeBackend(backend)));
}

void printHazardJson(const Variant& variant, const Hazard& hazard) {
    std::cout << jsonLine({{"variant", variant.name},
                           {"framework", kFrameworks.of(variant.policies.framework)},
                           {"hazard", kHazardKinds.of(hazard.kind)},
                           {"severity", hazard.serious ? "warning" : "note"},
                           {"layers", Value::List(hazard.layers.begin(), hazard.layers.end())},
                           {"message", hazard.message},
                           {"fix", hazard.fix ? Value(hazard.fixTitle) : Value()}})
              << '\n';
}

void printHazards(const std::vector<Hazard>& hazards) {
    std::cout << (hazards.empty() ? "\nNo hazards.\n" : "\nHazards\n");
    for (const Hazard& hazard : hazards) {
        printParagraph(fmt::format("{} [{}] {}", hazard.serious ? "warning" : "note", kHazardKinds.of(hazard.kind),
                                   hazard.message),
                       2);
        if (hazard.fix) printParagraph("Fix: " + hazard.fixTitle + '.', 4);
    }
}

/// Whether the project has no loss, or has only a proposed loss and no data to train on.
bool isInferenceOnly(const Project& project) {
    const std::vector<OutputLoss>& losses = project.training.losses;
    return losses.empty() || (project.data.empty() && std::ranges::count(project.notes, describeProposal(losses)) > 0);
}

/// Does everything that `train` does before its first step. Without data, it makes only the checks that need none.
void prepareTraining(const Project& project, const CheckOptions& options) {
    if (project.data.empty()) {
        return within(options.model.path, [&] {
            lowerChecked(project.graph, {}, {.training = true});
            checkTrainingConfig(project);
        });
    }
    within(options.model.path, [&] { checkTrainable(project); });
    // Every back end rejects the same models, and the CPU back end needs no self-test first.
    const TrainingJob job({.project = project, .store = {}, .backend = {"cpu", options.backend.threads}, .twin = false},
                          TrainingJob::Recording::No);
}

/// Weights that do not match the model, or cannot be initialised, prevent inference as well as training.
void requireWeights(const Project& project, const LoweredModel& model) {
    checkWeights(project, model.variables);
    initialWeights(model.variables, *project.weights, project.training.seed);
}

/// The error that `train` would report, if any. For an inference-only model, the only error is --data that does not
/// match it.
std::optional<std::string> findTrainingError(const Project& project, const DataCompatibility& compatibility,
                                             const CheckOptions& options) {
    // A project's own data may be on another machine, which is not an error in the model.
    std::error_code ignored;
    if (!options.model.data.path && !project.data.path.empty() &&
        !std::filesystem::exists(project.data.path, ignored)) {
        std::cerr << "mantissa: the data is not checked: " << compatibility.problem << '\n';
        Project withoutData = project;
        withoutData.data = {};
        return findTrainingError(withoutData, {}, options);
    }
    std::optional<std::string> error;
    try {
        prepareTraining(project, options);
    } catch (const InputError& refusal) {
        error = errorMessage(refusal);
    }
    if (!isInferenceOnly(project)) return error;
    if (!compatibility.problem.empty() && options.model.data.path) return compatibility.problem;
    if (!compatibility.problem.empty())
        std::cerr << "mantissa: the data is not fully checked: " << compatibility.problem << '\n';
    if (error) std::cerr << "mantissa: this model predicts, but cannot be trained: " << *error << '\n';
    return std::nullopt;
}

int printCode(const Project& project, const std::string& name, const CheckOptions& options) {
    const CodeTarget target = within("--code", [&] { return kCodeTargets.parse(name); });
    for (size_t i = 0; const Variant& variant : project.variants) {
        const std::string code = within(options.model.path, [&] { return variantCode(project, variant, target); });
        if (options.json) {
            std::cout << jsonLine({{"variant", variant.name},
                                   {"framework", name},
                                   {"judged_under", kFrameworks.of(variant.policies.framework)},
                                   {"code", code}})
                      << '\n';
        } else {
            std::cout << (i++ > 0 ? "\n\n" : "") << code;
        }
    }
    return 0;
}

int runCheck(const CheckOptions& options) {
    const Project project = options.model.loadProject({.precision = options.precision});
    if (options.code) return printCode(project, *options.code, options);
    if (const std::optional<ModelSaver> out = options.save.outputFor(project, Store::defaultPath())) {
        printNotices(project);
        saveModel(*out,
                  hasExtensionOf(FileKind::Project, out->path()) ? project : withEveryWeight(project, options.backend));
        return 0;
    }
    const BackendInfo backend = makeUncheckedBackend(options.backend)->info();
    std::vector<LoweredModel> models;
    for (const Variant& variant : project.variants)
        within(options.model.path,
               [&] { models.emplace_back(lower(project.graph, variant.policies)).requireDeclaredDtypes(); });
    within(options.model.path, [&] { requireWeights(project, models.front()); });
    const DataCompatibility compatibility =
        project.data.empty() ? DataCompatibility{} : checkDataCompatibility(project);
    const std::optional<std::string> error = findTrainingError(project, compatibility, options);
    // After an error, the notices may come from a retry without the targets, and would call the targets unused.
    if (!error) printNotices(compatibility.notices);
    printNotices(project);

    for (size_t i = 0; i < models.size(); ++i) {
        const Variant& variant = project.variants[i];
        const std::vector<LayerReport> layers = reportLayers(project.graph, models[i]);
        const std::vector<Hazard> hazards = findHazards(
            {project.graph, models[i], *project.weights, project.training, variant, compatibility.ranges, backend});
        const GpuPaths paths = describeGpuRnnPaths(project.graph, variant.policies);
        const LayerRanges ranges =
            options.ranges ? measureRanges(project, variant, compatibility, options.backend) : LayerRanges{};
        if (options.json) {
            for (const LayerReport& layer : layers) printLayerJson(variant, layer, backend, paths, ranges);
            for (const Hazard& hazard : hazards) printHazardJson(variant, hazard);
            continue;
        }
        const LossScaler scaler(variant.lossScale, models[i].scalesByDefault);
        std::cout << (i > 0 ? "\n" : "") << project.title << " under " << variant.policies.describe() << ", on "
                  << backend.name << ". Loss scaling is " << kLossScaleModes.of(scaler.mode()) << ".\n"
                  << describeFramework(variant.policies.framework) << "\n\n";
        printLayerTables(layers, backend);
        if (options.ranges) printRanges(layers, ranges);
        if (!paths.empty()) std::cout << "\nOn a GPU\n";
        for (const auto& [layer, path] : paths) std::cout << "  " << layer << " takes " << path << ".\n";
        printHazards(hazards);
    }
    // The error comes last, since the list of layers is useful even for a model that cannot be trained.
    std::cout.flush();
    if (error) throw InputError(*error);
    return 0;
}

}  // namespace

Command checkCommand() {
    return makeCommand("check", "List each layer's shape, formats and casts, and the precision hazards", runCheck);
}

}  // namespace mantissa::cli
