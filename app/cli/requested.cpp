#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iostream>

#include "app/cli/commands.h"
#include "app/jobs/prediction.h"
#include "engine/data/proposal.h"
#include "engine/data/trained_coding.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/numerics/number.h"
#include "engine/project/editing/loss_fitting.h"
#include "engine/project/loss_scale_config.h"
#include "engine/project/reinitialize.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {
namespace {

void applyLayerPolicy(const std::string& assignment, const Graph& graph, Policies& policies) {
    const size_t equals = assignment.rfind('=');
    if (equals == std::string::npos) refuse("write it as NAME=POLICY, such as logits=float32.");
    const std::string name = assignment.substr(0, equals);
    const Policy policy = Policy::parse(assignment.substr(equals + 1));
    if (graph.findLayer(name) != nullptr) {
        policies.overrides[name] = policy;
        return;
    }
    bool matched = false;
    for (const Layer& layer : graph.layers) {
        if (layer.className == name || layer.name.starts_with(name + "/") ||
            fnmatch(name.c_str(), layer.name.c_str(), 0) == 0) {
            policies.overrides[layer.name] = policy;
            matched = true;
        }
    }
    if (matched) return;
    std::vector<std::string> names;
    names.reserve(graph.layers.size());
    for (const Layer& layer : graph.layers) names.push_back(layer.name);
    refuse("no layer's name or class matches '{}'. The layers are: {}.", name, someOf(names));
}

std::vector<Variant> requestedVariants(const Project& project, const Options& options) {
    std::vector<Variant> variants;
    for (const std::string& name : options.variants) {
        if (std::ranges::count(variants, name, &Variant::name) > 0) continue;
        variants.push_back(within("--variant", [&] { return project.variant(name); }));
    }
    // Decoding is quick, and is there to compare. So is a sweep that varies nothing else.
    const bool compares =
        options.verb == "sweep" ? options.variations.empty() : options.verb == "predict" && options.out.empty();
    if (variants.empty() && compares && !options.policy) variants = project.variants;
    if (variants.empty()) variants.push_back(project.variants.front());
    for (Variant& variant : variants) {
        const Policy own = variant.policies.global;
        variant.policies = requestedPolicies(options, project.graph, variant.policies);
        // A variant called "bfloat16" that runs in float32 would mislead whoever reads the store.
        if (variant.policies.global != own && options.variants.empty()) variant.name = variant.policies.global.name();
        if (options.lossScale) within("--loss-scale", [&] { chooseLossScale(*options.lossScale, variant.lossScale); });
    }
    return variants;
}

void addChange(int64_t step, const std::string& assignment, const Project& project, PlannedChanges& changes) {
    const size_t equals = std::min(assignment.find('='), assignment.size());
    const std::string key = assignment.substr(0, equals + 1), value = assignment.substr(key.size());
    if (key == "learning-rate=" || key == "learning_rate=") {
        const double rate = parseNumber(value);
        if (!std::isfinite(rate) || rate < 0) refuse("the learning rate must be a number of at least 0.");
        changes[step].learningRate = rate;
        return;
    }
    if (key == "loss-scale=" || key == "loss_scale=") {
        const double scale = parseNumber(value);
        if (!std::isfinite(scale) || scale <= 0) refuse("the loss scale must be a number above 0.");
        changes[step].lossScale = scale;
        return;
    }
    for (size_t i = 0; i < project.variants.size(); ++i) {
        const Policies& start = project.variants[i].policies;
        Policies policies = plannedAfter(step, changes, i, start);
        if (key == "policy=") {
            policies.global = Policy::parse(value);
        } else if (key == "layer-policy=") {
            applyLayerPolicy(value, project.graph, policies);
        } else if (key == "update=") {
            policies.update = kUpdateModes.parse(value);
        } else {
            refuse(
                "after the step, write policy=P, layer-policy=NAME=P, update=MODE, learning-rate=NUMBER or "
                "loss-scale=NUMBER.");
        }
        planPolicies(step, policies, changes, i, start);
    }
}

DataSpec requestedSource(const Options& options) {
    return within("--data", [&] { return DataSpec::at(options.data.value_or("")); });
}

/// All that the options say of the data, but for where it is. It holds for the data that --data names.
DataSpec withDataOptions(const Options& options, const DataSpec& given) {
    Project settings{.data = given};
    bool setsSplit = false;
    for (const std::string& assignment : options.settings) {
        const bool isOfSource = assignment.starts_with("data.path=") || assignment.starts_with("data.generated=");
        if (!assignment.starts_with("data.") || isOfSource) continue;
        within("--set " + assignment, [&] { applySetting(settings, assignment); });
        setsSplit = setsSplit || assignment.starts_with("data.validation_split=");
        const bool namesValidation =
            assignment.starts_with("data.validation_path=") && !settings.data.validationPath.empty();
        if (namesValidation && !setsSplit) settings.data.validationSplit = 0;
    }
    DataSpec data = std::move(settings.data);
    data.path = given.path;  // As it was typed.
    if (options.target) data.target = *options.target;
    if (options.task) data.task = within("--task", [&] { return kDataTasks.parse(*options.task); });
    if (options.decimal) data.decimal = within("--decimal", [&] { return kDecimalMarks.parse(*options.decimal); });
    if (options.validationSplit) {
        const double share = *options.validationSplit;
        if (!(share >= 0 && share < 1))
            refuse("--validation-split is {:g}, but must be at least 0 and below 1.", share);
        data.validationSplit = share;
    }
    return data;
}

void applySettings(const Options& options, Project& project) {
    bool hasOtherWeights = false;
    for (const std::string& assignment : options.settings) {
        const Path earlier = project.weightsPath;
        within("--set " + assignment, [&] { applySetting(project, assignment); });
        hasOtherWeights = hasOtherWeights || project.weightsPath.lexically_normal() != earlier.lexically_normal();
    }
    project.openedFrom = project.inputFiles();
    if (options.reinit) {
        startAfresh(project);
        project.weightsPath.clear();
    } else if (hasOtherWeights) {
        if (const DataSpec trainedOn = loadWeights(project); trainedOn.hasCoding())
            project.data.takeCodingOf(trainedOn);
    }
}

Project proposedProject(const Options& options) {
    if (!options.data)
        refuse("name a MODEL, or give --data to have one proposed. See `mantissa {} --help`.", options.verb);
    // Settings of the data shape the proposal, so they come before it.
    DataSpec data = requestedSource(options);
    data.standardize = true;
    data = withDataOptions(options, data);
    data.standardize = data.standardize && kindOf(data) == DataKind::Table;
    const DataSurvey survey = surveyData(data);
    Project project = proposeProject(survey);
    const std::string subject = project.data.target.empty() ? "" : " of '" + project.data.target + "'";
    const std::string rows =
        survey.task == DataTask::Translation ? counted(survey.trainingRows, "sentence pair")
        : survey.task == DataTask::NextCharacter
            ? counted(survey.trainingRows, "character")
            : fmt::format("{} of {}", counted(survey.trainingRows, "row"), describe(survey.sample));
    project.notes.push_back(
        fmt::format("Proposed for the {}{}{}: {}, {}.{}{}{}", kDataTasks.of(survey.task),
                    survey.task == DataTask::NextCharacter ? " task" : "", subject,
                    counted(std::ssize(project.graph.layers), "layer"), rows,
                    survey.task == DataTask::Classification ? " The classes are " + someOf(survey.classes) + '.' : "",
                    project.data.features && survey.kind != DataKind::Table
                        ? " The input is the array '" + project.data.features->front() + "'."
                        : "",
                    survey.validationRows > 0 ? "" : " None is held out: see --validation-split."));
    return project;
}

}  // namespace

Policies requestedPolicies(const Options& options, const Graph& graph, Policies policies) {
    if (options.policy) policies.global = within("--policy", [&] { return Policy::parse(*options.policy); });
    for (const std::string& assignment : options.layerPolicies)
        within("--layer-policy " + assignment, [&] { applyLayerPolicy(assignment, graph, policies); });
    if (options.update) policies.update = within("--update", [&] { return kUpdateModes.parse(*options.update); });
    return policies;
}

void addRequestedChanges(const Options& options, const Project& project, PlannedChanges& changes, int64_t firstStep) {
    std::multimap<int64_t, std::string> inOrder;
    for (const std::string& given : options.changes) {
        int64_t step = -1;
        const char* const end = std::from_chars(given.data(), given.data() + given.size(), step).ptr;
        if (step < 0 || *end != ':') refuse("--at {}: write it as STEP:KEY=VALUE, such as 100:policy=float32.", given);
        if (step < firstStep) refuse("--at {}: the backup is of step {}, which is later.", step, firstStep);
        inOrder.emplace(step, given);
    }
    for (const auto& entry : inOrder) {
        const std::string& given = entry.second;
        within("--at " + given, [&] { addChange(entry.first, given.substr(given.find(':') + 1), project, changes); });
    }
    for (const auto& [step, change] : changes) {
        for (const auto& entry : change.policies)
            within(fmt::format("--at {}", step), [&] { lower(project.graph, entry.second).requireDeclaredDtypes(); });
    }
}

void printNotices(const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) std::cerr << "mantissa: " << notice << '\n';
}

void printNotices(const Project& project) {
    printNotices(noticesOf(project));
}

void warnIfUntrained(const Project& project, const Options& options) {
    if (!project.weights->empty() || options.reinit || lower(project.graph, {}).variables.empty()) return;
    std::cerr << "mantissa: " << options.model << " has no trained weights, so these are drawn from the seed. "
              << "Train it with --save OUT.mantissa, or give it some with --set model.weights=FILE.npz.\n";
}

Project requestedProject(const Options& options, DataSpec* ownData) {
    Project project = options.model.empty() ? proposedProject(options) : openModel(options.model);
    const DataSpec proposedData = project.data;
    applySettings(options, project);
    if (ownData != nullptr) *ownData = project.data;
    if (options.model.empty()) {
        std::tie(project.data.path, project.data.generator) = std::tie(proposedData.path, proposedData.generator);
    } else if (options.data && options.verb == "preview") {
        project.data = withSource(project.data, requestedSource(options));
    } else if (options.data && options.verb == "predict") {
        setDataToPredict(project, requestedSource(options));
    } else if (options.data) {
        replaceData(project, requestedSource(options));
    }
    project.data = withDataOptions(options, project.data);
    TrainingConfig& training = project.training;
    if (options.steps || options.epochs) {
        training.steps = options.steps;
        training.epochs = options.epochs;
    }
    training.batchSize = options.batchSize.value_or(training.batchSize);
    training.seed = options.seed.value_or(training.seed);
    training.replicas = options.replicas.value_or(training.replicas);
    if (options.strategy)
        training.strategy = within("--strategy", [&] { return kStrategies.parse(*options.strategy); });
    if (options.transport)
        training.transport = within("--gradient-transport", [&] { return kTransports.parse(*options.transport); });
    training.probeEvery = options.probeEvery.value_or(training.probeEvery);
    if (options.noShuffle) training.shuffle = false;
    project.variants = requestedVariants(project, options);
    within(options.model, [&] { lowerSound(project.graph, {}); });
    fitProposedLosses(project);
    return project;
}

Path requestedStore(const Options& options) {
    return options.store ? Path(*options.store) : Store::defaultPath();
}

std::vector<int64_t> requestedRuns(Store& store, const Options& options) {
    std::vector<int64_t> ids;
    for (const std::string& reference : options.runs) {
        if (const int64_t id = store.find(reference); std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
    return ids;
}

}  // namespace mantissa::cli
