#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iostream>

#include "app/cli/commands.h"
#include "engine/data/proposal.h"
#include "engine/data/text/corpus.h"
#include "engine/editing/loss_fitting.h"
#include "engine/files/array_files.h"
#include "engine/files/fresh_start.h"
#include "engine/files/keras/keras_import.h"
#include "engine/files/project_file.h"
#include "engine/files/project_json.h"
#include "engine/numerics/number.h"
#include "engine/store/store.h"
#include "engine/training/loss_scale_config.h"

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
    refuse("no layer's name or class matches '", name, "'. The layers are: ", someOf(names), ".");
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

/// `policies` holds each variant's, as earlier changes have left them.
void addChange(const std::string& assignment, const Graph& graph, std::vector<Policies>& policies, RunChange& change) {
    const size_t equals = std::min(assignment.find('='), assignment.size());
    const std::string key = assignment.substr(0, equals + 1), value = assignment.substr(key.size());
    if (key == "learning-rate=" || key == "learning_rate=") {
        const double rate = parseNumber(value);
        if (!std::isfinite(rate) || rate < 0) refuse("the learning rate must be a number of at least 0.");
        change.learningRate = rate;
        return;
    }
    for (size_t i = 0; i < policies.size(); ++i) {
        if (key == "policy=") {
            policies[i].global = Policy::parse(value);
        } else if (key == "layer-policy=") {
            applyLayerPolicy(value, graph, policies[i]);
        } else if (key == "update=") {
            policies[i].update = kUpdateModes.parse(value);
        } else {
            refuse("after the step, write policy=P, layer-policy=NAME=P, update=MODE or learning-rate=NUMBER.");
        }
        change.policies[i] = policies[i];
    }
}

/// One table in place of another keeps the choice of columns, which the model's input depends on.
/// Another archive may have the names of the project's own, or the customary ones.
void keepArraysThatExist(const DataSpec& own, DataSpec& data) {
    if (!own.features && own.target.empty()) return;
    loadNpz(data.path, [&](const std::string& name) {
        if (own.features == std::vector{name}) data.features = own.features;
        if (own.target == name) data.target = name;
        return false;
    });
}

DataSpec requestedData(const Options& options, const DataSpec& own) {
    DataSpec data = own;
    if (options.data) {
        data = within("--data", [&] { return DataSpec::at(*options.data); });
        const bool mayBeText = kindOf(data) == DataKind::Text || kindOf(data) == DataKind::Table;
        // An export keeps its data's coding, but not what kind of file that came from.
        const bool isExportOnArrays = own.empty() && !mayBeText && isKerasFile(options.model);
        if (isExportOnArrays && own.coding && own.standardize)
            std::cerr << "mantissa: this model was trained on a standardised table. Only a table is standardised for "
                         "it here, so arrays must be standardised already.\n";
        if (mayBeText && (isForText(own.task) || own.vocabulary || kindOf(own) == DataKind::Text)) {
            data = withTextSettings(data, own);
        } else if ((own.empty() && !isExportOnArrays) || (mayBeText && kindOf(own) == DataKind::Table)) {
            std::tie(data.target, data.features, data.standardize, data.decimal, data.task) =
                std::tie(own.target, own.features, own.standardize, own.decimal, own.task);
            std::tie(data.coding, data.window, data.horizon, data.pairs, data.padLeft) =
                std::tie(own.coding, own.window, own.horizon, own.pairs, own.padLeft);
            if (isForText(own.task)) data.task = DataTask::Auto;
        }
        if (extensionOf(data.path) == ".npz" && (isExportOnArrays || extensionOf(own.path) == ".npz"))
            keepArraysThatExist(own, data);
        if (own.task == DataTask::Reconstruction) data.task = own.task;
    }
    if (options.target) data.target = *options.target;
    if (options.task) data.task = within("--task", [&] { return kDataTasks.parse(*options.task); });
    if (options.decimal) data.decimal = within("--decimal", [&] { return kDecimalMarks.parse(*options.decimal); });
    if (options.validationSplit) {
        const double share = *options.validationSplit;
        if (!(share >= 0 && share < 1))
            refuse("--validation-split is ", share, ", but must be at least 0 and below 1.");
        data.validationSplit = share;
    }
    return data;
}

Project proposedProject(const Options& options) {
    if (!options.data)
        refuse("name a MODEL, or give --data to have one proposed. See `mantissa ", options.verb, " --help`.");
    // Settings of the data shape the proposal, so they come before it.
    Project settings{.data = {.standardize = true}};
    for (const std::string& assignment : options.settings) {
        if (assignment.starts_with("data.")) within("--set " + assignment, [&] { applySetting(settings, assignment); });
    }
    DataSpec data = requestedData(options, settings.data);
    data.standardize = data.standardize && kindOf(data) == DataKind::Table;
    data.validationPath = settings.data.validationPath;
    if (!options.validationSplit) data.validationSplit = settings.data.validationSplit;
    const DataSurvey survey = surveyData(data);
    Project project = proposeProject(survey);
    const std::string subject = project.data.target.empty() ? "" : " of '" + project.data.target + "'";
    const std::string rows = survey.task == DataTask::Translation ? counted(survey.trainingRows, "sentence pair")
                             : survey.task == DataTask::NextCharacter
                                 ? counted(survey.trainingRows, "character")
                                 : text(counted(survey.trainingRows, "row"), " of ", describe(survey.sample));
    project.notes.push_back(
        text("Proposed for the ", kDataTasks.of(survey.task), survey.task == DataTask::NextCharacter ? " task" : "",
             subject, ": ", counted(std::ssize(project.graph.layers), "layer"), ", ", rows, '.',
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

std::map<int64_t, RunChange> requestedChanges(const Options& options, const Project& project) {
    std::multimap<int64_t, std::string> inOrder;
    for (const std::string& given : options.changes) {
        int64_t step = -1;
        const char* const end = std::from_chars(given.data(), given.data() + given.size(), step).ptr;
        if (step < 0 || *end != ':')
            refuse("--at ", given, ": write it as STEP:KEY=VALUE, such as 100:policy=float32.");
        inOrder.emplace(step, given);
    }
    std::vector<Policies> policies;
    policies.reserve(project.variants.size());
    for (const Variant& variant : project.variants) policies.push_back(variant.policies);
    std::map<int64_t, RunChange> changes;
    for (const auto& entry : inOrder) {
        const std::string& given = entry.second;
        within("--at " + given,
               [&] { addChange(given.substr(given.find(':') + 1), project.graph, policies, changes[entry.first]); });
    }
    for (const auto& [step, change] : changes) {
        for (const auto& entry : change.policies)
            within(text("--at ", step), [&] { lower(project.graph, entry.second).requireDeclaredDtypes(); });
    }
    return changes;
}

void printNotices(const Project& project) {
    for (const std::string& notice : noticesOf(project)) std::cerr << "mantissa: " << notice << '\n';
}

void warnIfUntrained(const Project& project, const Options& options) {
    if (!project.weights->empty() || options.reinit || lower(project.graph, {}).variables.empty()) return;
    std::cerr << "mantissa: " << options.model << " has no trained weights, so these are drawn from the seed. "
              << "Train it with --save OUT.mantissa, or give it some with --set model.weights=FILE.npz.\n";
}

Project requestedProject(const Options& options, DataSpec* ownData) {
    Project project = options.model.empty() ? proposedProject(options) : openModel(options.model);
    const Path ownWeights = project.weightsPath;
    for (const std::string& assignment : options.settings)
        within("--set " + assignment, [&] { applySetting(project, assignment); });
    if (options.reinit) startAfresh(project);
    if (project.weightsPath.lexically_normal() != ownWeights.lexically_normal()) loadWeights(project);

    if (ownData != nullptr) *ownData = project.data;
    if (!options.model.empty()) project.data = requestedData(options, project.data);
    Recipe& recipe = project.recipe;
    if (options.steps || options.epochs) {
        recipe.steps = options.steps;
        recipe.epochs = options.epochs;
    }
    recipe.batchSize = options.batchSize.value_or(recipe.batchSize);
    recipe.seed = options.seed.value_or(recipe.seed);
    recipe.replicas = options.replicas.value_or(recipe.replicas);
    if (options.strategy) recipe.strategy = within("--strategy", [&] { return kStrategies.parse(*options.strategy); });
    if (options.transport)
        recipe.transport = within("--gradient-transport", [&] { return kTransports.parse(*options.transport); });
    recipe.probeEvery = options.probeEvery.value_or(recipe.probeEvery);
    if (options.noShuffle) recipe.shuffle = false;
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

void requireOutput(const Path& path, const std::vector<Path>& inputs) {
    within(path.string(), [&] {
        requireWritableFile(path);
        for (const Path& input : inputs) {
            if (std::error_code ignored; std::filesystem::equivalent(path, input, ignored)) {
                refuse("this command reads that file, and writing would destroy it. Name another.");
            }
        }
    });
}

}  // namespace mantissa::cli
