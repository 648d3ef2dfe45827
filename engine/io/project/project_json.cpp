#include "engine/io/project/project_json.h"

#include <algorithm>

#include "engine/io/project/data_json.h"
#include "engine/io/project/graph_json.h"
#include "engine/io/project/tokenizer_file.h"
#include "engine/project/loss_scale_config.h"
#include "engine/project/saved_optimizer_state.h"

namespace mantissa {
namespace {

constexpr const char* kVersionKey = "mantissa_project";

std::map<std::string, NodeOffset> readOffsets(const JsonCursor& json) {
    std::map<std::string, NodeOffset> offsets;
    for (const auto& [node, offset] : json.members()) {
        const std::vector<JsonCursor> both = offset.items();
        if (both.size() != 2) offset.refuseAsNot("[x, y]");
        offsets[node] = {static_cast<int>(both[0].integer(-kMaxNodeOffset, kMaxNodeOffset)),
                         static_cast<int>(both[1].integer(-kMaxNodeOffset, kMaxNodeOffset))};
    }
    return offsets;
}

ClassConfig readClassConfig(const JsonCursor& json) {
    return {json["class"].string(), json["config"].config()};
}

Config writeClassConfig(const ClassConfig& object) {
    return {{"class", object.className}, {"config", object.config}};
}

TrainingConfig readTrainingConfig(const JsonCursor& json) {
    json.allowOnly({"optimizer", "rate_changes", "warmup_steps", "losses", "batch_size", "epochs", "steps", "seed",
                    "shuffle", "replicas", "early_stopping", "probe_every", "strategy", "gradient_transport",
                    "tolerance", "nudged_twin"});
    TrainingConfig training;
    json["optimizer"].allowOnly({"class", "config"});
    if (json["optimizer"]) training.optimizer = readClassConfig(json["optimizer"]);
    for (const JsonCursor& change : json["rate_changes"].items()) {
        change.allowOnly({"after_epochs", "factor"});
        training.rateChanges.push_back(
            {change["after_epochs"].number(0, kMaxCount), change["factor"].number(0, kMaxCount)});
    }
    for (const JsonCursor& loss : json["losses"].items()) {
        loss.allowOnly({"output", "class", "config", "weight"});
        training.losses.push_back(
            {loss["output"].string(), readClassConfig(loss), loss["weight"] ? loss["weight"].number() : 1});
    }
    if (json["batch_size"]) training.batchSize = json["batch_size"].integer(1, kMaxCount);
    if (json["epochs"]) training.epochs = json["epochs"].integer(0, kMaxCount);
    if (json["steps"]) training.steps = json["steps"].integer(0, kMaxCount);
    if (json["seed"]) training.seed = json["seed"].integer(0, kMaxSeed);
    if (json["shuffle"]) training.shuffle = json["shuffle"].flag();
    if (json["warmup_steps"]) training.warmupSteps = json["warmup_steps"].integer(0, kMaxCount);
    if (json["replicas"]) training.replicas = json["replicas"].integer(1, kMaxReplicas);
    if (json["early_stopping"]) training.earlyStopping = json["early_stopping"].config();
    if (json["probe_every"]) training.probeEvery = json["probe_every"].integer(0, kMaxCount);
    if (json["tolerance"]) training.tolerance = json["tolerance"].number(0, 1);
    if (json["nudged_twin"]) training.nudgedTwin = json["nudged_twin"].number(0, 1);
    if (json["strategy"]) training.strategy = readName(json["strategy"], kStrategies);
    if (json["gradient_transport"]) training.transport = readName(json["gradient_transport"], kTransports);
    return training;
}

Config writeTrainingConfig(const TrainingConfig& training) {
    Value::List changes, losses;
    for (const auto& [after, factor] : training.rateChanges)
        changes.emplace_back(Config{{"after_epochs", after}, {"factor", factor}});
    for (const OutputLoss& term : training.losses) {
        Config loss = writeClassConfig(term.loss);
        loss["output"] = term.output;
        if (term.weight != 1) loss["weight"] = term.weight;
        losses.emplace_back(loss);
    }
    Config written{{"optimizer", writeClassConfig(training.optimizer)},
                   {"losses", losses},
                   {"batch_size", training.batchSize},
                   {"seed", training.seed},
                   {"shuffle", training.shuffle}};
    if (!changes.empty()) written["rate_changes"] = changes;
    if (training.warmupSteps != 0) written["warmup_steps"] = training.warmupSteps;
    if (training.replicas != 1) written["replicas"] = training.replicas;
    if (training.earlyStopping) written["early_stopping"] = *training.earlyStopping;
    if (training.probeEvery != 0) written["probe_every"] = training.probeEvery;
    if (training.tolerance != kDefaultTolerance) written["tolerance"] = training.tolerance;
    if (training.nudgedTwin) written["nudged_twin"] = *training.nudgedTwin;
    if (training.strategy != Strategy::Mirrored) written["strategy"] = kStrategies.of(training.strategy);
    if (training.transport != Transport::Float32) written["gradient_transport"] = kTransports.of(training.transport);
    if (training.epochs) written["epochs"] = *training.epochs;
    if (training.steps) written["steps"] = *training.steps;
    return written;
}

LossScaleSettings readLossScale(const JsonCursor& json) {
    const Config config = json.config();
    return within(json.path(), [&] { return lossScaleFromConfig(config); });
}

Policy readPolicy(const JsonCursor& json) {
    const std::string name = json.string();
    return within(json.path(), [&] { return Policy::parse(name); });
}

Variant readVariant(const JsonCursor& json, const Graph& graph) {
    json.allowOnly({"name", "framework", "policy", "layer_policies", "update", "loss_scale"});
    Variant variant{json["name"].string(), {readPolicy(json["policy"])}, readLossScale(json["loss_scale"])};
    for (const auto& [layer, policy] : json["layer_policies"].members()) {
        if (graph.findLayer(layer) == nullptr) refuse("{} names a layer that is not in the model.", policy.path());
        variant.policies.overrides[layer] = readPolicy(policy);
    }
    if (json["update"]) variant.policies.update = readName(json["update"], kUpdateModes);
    if (json["framework"]) variant.policies.framework = readName(json["framework"], kFrameworks);
    return variant;
}

Config writeVariant(const Variant& variant) {
    Config overrides;
    for (const auto& [layer, policy] : variant.policies.overrides) overrides[layer] = policy.name();
    Config written{{"name", variant.name},
                   {"framework", kFrameworks.of(variant.policies.framework)},
                   {"policy", variant.policies.global.name()},
                   {"loss_scale", lossScaleToConfig(variant.lossScale)}};
    if (!overrides.empty()) written["layer_policies"] = overrides;
    if (variant.policies.update != UpdateMode::Nearest) written["update"] = kUpdateModes.of(variant.policies.update);
    return written;
}

std::vector<Variant> readVariants(const JsonCursor& json, const Graph& graph) {
    const std::vector<JsonCursor> items = json.items();
    if (items.size() > kMaxVariants) refuse("it has {} variants; the limit is {}.", items.size(), kMaxVariants);
    std::vector<Variant> variants;
    for (const JsonCursor& item : items) {
        const std::string name = variants.emplace_back(readVariant(item, graph)).name;
        if (std::ranges::count(variants, name, &Variant::name) > 1) refuse("two variants are called '{}'.", name);
    }
    return variants.empty() ? std::vector{Variant{kFloat32.name()}} : variants;
}

Project readProject(const Value& document, const Path& folder) {
    const JsonCursor root(document);
    if (!document.is<Config>() || !root[kVersionKey])
        refuse(R"(this is not a Mantissa project: it has no "{}" key.)", kVersionKey);
    if (const int64_t version = root[kVersionKey].integer(1, kMaxCount); version > kProjectVersion) {
        refuse("it was saved by a newer Mantissa, in format {}. This one reads up to {}.", version, kProjectVersion);
    }
    root.allowOnly({kVersionKey, "title", "description", "model", "data", "tokenizer", "training", "variants"});
    root["model"].allowOnly({"name", "layers", "outputs", "weights", "weights_digest", "offsets"});
    Project project;
    if (root["title"]) project.title = root["title"].string();
    if (root["description"]) project.description = root["description"].string();
    project.graph = readGraph(root["model"]);
    project.weightsPath = readPath(root["model"]["weights"], folder);
    project.offsets = readOffsets(root["model"]["offsets"]);
    project.data = readData(root["data"], folder);
    if (root["tokenizer"]) project.tokenizer = readTokenizerSpec(root["tokenizer"], folder);
    project.training = readTrainingConfig(root["training"]);
    project.variants = readVariants(root["variants"], project.graph);
    return project;
}

Value writeProject(const Project& project, const Path& folder, const std::string& weightsDigest = "") {
    Config model = writeGraph(project.graph);
    writePath(model, "weights", project.weightsPath, folder);
    if (!weightsDigest.empty()) model["weights_digest"] = weightsDigest;
    Config offsets;
    for (const auto& [node, offset] : project.offsets) offsets[node] = Value::List{offset.x, offset.y};
    if (!offsets.empty()) model["offsets"] = offsets;
    Value::List variants;
    for (const Variant& variant : project.variants) variants.emplace_back(writeVariant(variant));
    Config written{{kVersionKey, kProjectVersion},
                   {"title", project.title},
                   {"description", project.description},
                   {"model", model},
                   {"data", writeData(project.data, folder)},
                   {"training", writeTrainingConfig(project.training)},
                   {"variants", variants}};
    if (project.tokenizer) written["tokenizer"] = writeTokenizerSpec(*project.tokenizer, folder);
    return written;
}

/// Returns a copy of `at` in which the value at the dotted `path` is `setting`.
Value withSetting(const Value& at, std::string_view path, const Value& setting) {
    if (path.empty()) return setting;
    const size_t dot = std::min(path.find('.'), path.size());
    const std::string key(path.substr(0, dot));
    const std::string_view rest = path.substr(std::min(dot + 1, path.size()));
    if (at.is<Value::List>()) {
        Value::List items = at.as<Value::List>();
        for (size_t i = 0; i < items.size(); ++i) {
            const bool named = items[i].is<Config>() && JsonCursor(items[i])["name"].value() == Value(key);
            if (!named && key != std::to_string(i)) continue;
            items[i] = withSetting(items[i], rest, setting);
            return items;
        }
        refuse("the list has no item '{}'. Give an item's name, or its number from 0.", key);
    }
    if (!at.isNull() && !at.is<Config>()) refuse("there is no '{}' inside {}.", key, at.describe());
    Config members = at.isNull() ? Config{} : at.as<Config>();
    members[key] = withSetting(members[key], rest, setting);
    return members;
}

Value jsonOrText(const std::string& given) {
    try {
        return parseJson(given);
    } catch (const InputError&) {
        return given;
    }
}

}  // namespace

Project parseProject(std::string_view json, const Path& folder, std::string* weightsDigest) {
    const Value document = parseJson(json);
    Project project = readProject(document, folder);
    if (const JsonCursor digest = JsonCursor(document)["model"]["weights_digest"]; digest && weightsDigest != nullptr)
        *weightsDigest = digest.string();
    return project;
}

bool isProjectJson(std::string_view json) {
    const Value document = parseJson(json);
    return document.is<Config>() && document.as<Config>().contains(kVersionKey);
}

std::string projectJson(const Project& project, const Path& folder, const std::string& weightsDigest) {
    constexpr auto kLeadingKeys =
        std::to_array<std::string_view>({kVersionKey, "title", "description", "name", "output", "class", "inputs",
                                         "framework", "policy", "mode", "model", "data", "training"});
    return writeJson(writeProject(project, folder, weightsDigest), kLeadingKeys);
}

void applySetting(Project& project, const std::string& assignment) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) refuse("write it as KEY=VALUE, such as training.batch_size=64.");
    const std::string path = assignment.substr(0, equals);
    if (std::ranges::count(path, '.') >= kMaxJsonDepth)
        refuse("the key is nested past the limit of {} levels.", kMaxJsonDepth);
    Project changed =
        readProject(withSetting(writeProject(project, {}), path, jsonOrText(assignment.substr(equals + 1))), ".");
    changed.weights = project.weights;
    changed.notes = project.notes;
    changed.openedFrom = project.openedFrom;
    changed.optimizerState = project.optimizerState;
    dropStateOfOtherOptimizer(changed, project.training.optimizer.className);
    project = std::move(changed);
}

}  // namespace mantissa
