#include "app/cli/options/model_options.h"

#include <algorithm>
#include <iostream>

#include "engine/data/array_loader.h"
#include "engine/data/data_summary.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/data/starter_model.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/model/lowering.h"
#include "engine/project/editing/fit_losses_to_data.h"
#include "engine/project/reinitialize.h"

namespace mantissa::cli {
namespace {

std::vector<Variant> selectVariants(const ModelOptions& options, const ProjectOverrides& overrides,
                                    const Project& project) {
    std::vector<Variant> variants;
    for (const std::string& name : options.variants) {
        if (std::ranges::count(variants, name, &Variant::name) > 0) continue;
        variants.push_back(within("--variant", [&] { return project.variant(name); }));
    }
    if (variants.empty() && overrides.allVariantsByDefault && !options.policy.global) variants = project.variants;
    if (variants.empty()) variants.push_back(project.variants.front());
    for (Variant& variant : variants) {
        const Policy original = variant.policies.global;
        options.policy.applyTo(variant.policies, project.graph);
        if (options.framework)
            variant.policies.framework = within("--framework", [&] { return kFrameworks.parse(*options.framework); });
        overrides.precision.applyTo(variant);
        // A variant called "bfloat16" that runs in float32 would mislead whoever reads the store.
        if (variant.policies.global != original && options.variants.empty())
            variant.name = variant.policies.global.name();
    }
    return variants;
}

/// Applies every option that describes the data, `--set data.KEY` included, except those that give its location. They
/// thus hold for the data that --data names as well as for the project's own.
DataSpec withDataOptions(const ModelOptions& options, const SplitOptions& split, const DataSpec& given) {
    Project settings{.data = given};
    bool setsSplit = false;
    for (const std::string& assignment : options.settings) {
        const bool setsLocation = assignment.starts_with("data.path=") || assignment.starts_with("data.generated=");
        if (!assignment.starts_with("data.") || setsLocation) continue;
        within("--set " + assignment, [&] { applySetting(settings, assignment); });
        setsSplit = setsSplit || assignment.starts_with("data.validation_split=");
        const bool setsValidationPath =
            assignment.starts_with("data.validation_path=") && !settings.data.validationPath.empty();
        if (setsValidationPath && !setsSplit) settings.data.validationSplit = 0;
    }
    DataSpec data = std::move(settings.data);
    data.path = given.path;  // Keep the path as the user typed it.
    options.data.applyTo(data);
    split.applyTo(data);
    return data;
}

/// Applies --set and --reinit.
void applySettings(const ModelOptions& options, Project& project) {
    bool weightsPathChanged = false;
    for (const std::string& assignment : options.settings) {
        const Path previous = project.weightsPath;
        within("--set " + assignment, [&] { applySetting(project, assignment); });
        weightsPathChanged =
            weightsPathChanged || project.weightsPath.lexically_normal() != previous.lexically_normal();
    }
    project.openedFrom = project.inputFiles();
    if (options.reinit) {
        reinitializeWeights(project);
        project.weightsPath.clear();
    } else if (weightsPathChanged) {
        if (const DataSpec trainedOn = loadWeights(project); trainedOn.hasPreprocessing())
            project.data.copyPreprocessingFrom(trainedOn);
    }
}

std::string describeProposedProject(const Project& project, const DataSummary& dataSummary) {
    const std::string subject = project.data.target.empty() ? "" : " of '" + project.data.target + "'";
    const std::string rows =
        dataSummary.task == DataTask::Translation ? counted(dataSummary.trainingRows, "sentence pair")
        : dataSummary.task == DataTask::NextCharacter
            ? counted(dataSummary.trainingRows, "character")
            : fmt::format("{} of {}", counted(dataSummary.trainingRows, "row"), describe(dataSummary.sample));
    std::string note = fmt::format("Proposed for the {}{}{}: {}, {}.", kDataTasks.of(dataSummary.task),
                                   dataSummary.task == DataTask::NextCharacter ? " task" : "", subject,
                                   counted(std::ssize(project.graph.layers), "layer"), rows);
    if (dataSummary.task == DataTask::Classification)
        note += " The classes are " + shortList(dataSummary.classes) + '.';
    if (project.data.features && dataSummary.kind != DataKind::Table)
        note += " The input is the array '" + project.data.features->front() + "'.";
    if (dataSummary.validationRows <= 0) note += " None is held out: see --validation-split.";
    return note;
}

Project proposeForData(const ModelOptions& options, const SplitOptions& split) {
    if (!options.data.path)
        refuse("name a MODEL, or give --data to have one proposed. See `mantissa {} --help`.", options.commandName);
    // The proposal depends on the data's settings, so apply those first.
    DataSpec data = options.data.source();
    data.standardize = true;
    data = withDataOptions(options, split, data);
    data.standardize = data.standardize && dataKindOf(data) == DataKind::Table;
    const DataSummary dataSummary = summarizeData(data);
    Project project = makeStarterProject(dataSummary);
    project.notes.push_back(describeProposedProject(project, dataSummary));
    return project;
}

}  // namespace

void ModelOptions::declare(ArgumentParser& parser) {
    commandName = parser.commandName();
    parser.positional(
        "MODEL", &path,
        "A .mantissa project, a .keras or .pt2 model, or example:NAME. Without one, a model is proposed for --data");
    data.declare(parser);
    parser.repeated("--variant", "NAME", &variants, "One of the project's variants. Default: the first");
    policy.declare(parser);
    parser.option("--framework", "NAME", &framework, "Whose arithmetic to follow: keras, pytorch or ideal");
    parser.repeated("--set", "KEY=VALUE", &settings, "Any setting, by its path in the project file");
    parser.flag("--reinit", &reinit, "Draw fresh weights from the seed");
    parser.integer("--batch-size", &batchSize, 1, kMaxCount, "Rows in a batch");
    parser.integer("--seed", &seed, 0, kMaxSeed, "Decides every random draw");
}

void ModelOptions::declareRequired(ArgumentParser& parser) {
    declare(parser);
    parser.find("MODEL").required().help("A .mantissa project, or a .keras or .pt2 model");
}

Project ModelOptions::loadProject(const ProjectOverrides& overrides) const {
    Project project = path.empty() ? proposeForData(*this, overrides.split) : openModel(path);
    const DataSpec proposedData = project.data;
    applySettings(*this, project);
    if (overrides.originalData != nullptr) *overrides.originalData = project.data;
    if (path.empty()) {
        std::tie(project.data.path, project.data.generator) = std::tie(proposedData.path, proposedData.generator);
    } else if (data.path && overrides.setData) {
        overrides.setData(project, data.source());
    } else if (data.path) {
        replaceData(project, data.source());
    }
    project.data = withDataOptions(*this, overrides.split, project.data);
    TrainingConfig& training = project.training;
    training.batchSize = batchSize.value_or(training.batchSize);
    training.seed = seed.value_or(training.seed);
    overrides.split.applyTo(training);
    if (overrides.adjustTraining) overrides.adjustTraining(training);
    project.variants = selectVariants(*this, overrides, project);
    within(path, [&] { lowerChecked(project.graph, {}); });
    fitProposedLosses(project);
    return project;
}

void ModelOptions::warnIfUntrained(const Project& project) const {
    if (!project.weights->empty() || reinit || lower(project.graph, {}).variables.empty()) return;
    std::cerr << "mantissa: " << path << " has no trained weights, so these are drawn from the seed. "
              << "Train it with --save OUT.mantissa, or give it some with --set model.weights=FILE.npz.\n";
}

}  // namespace mantissa::cli
