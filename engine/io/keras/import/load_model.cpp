#include "engine/io/keras/keras_import.h"

#include <QVersionNumber>
#include <algorithm>

#include "engine/io/file_formats.h"
#include "engine/io/keras/preprocessing_metadata.h"
#include "engine/io/keras/keras_compile.h"
#include "engine/io/keras/config_json.h"
#include "engine/io/keras/optimizer_variables.h"
#include "engine/io/keras/import/weights.h"
#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "engine/model/catalogue.h"
#include "engine/numerics/rounding.h"
#include "engine/project/proposed_losses.h"

namespace mantissa {
namespace {

constexpr size_t kMaxWeightBytes = size_t{8} << 30U;

/// What both kinds of file hold.
struct Saved {
    KerasVersion version;
    Value model, compiled;
    Hdf5Contents arrays;
    bool isArchive;
    Value metadata{};
};

bool startsAsHdf5(const Path& path) {
    std::string start(size_t{1} << 13U, '\0');
    start.resize(streamFile(path)(start));
    return isHdf5(start);
}

KerasVersion versionOf(const std::string& name) {
    const QVersionNumber number = QVersionNumber::fromString(QString::fromStdString(name));
    if (number.majorVersion() < 2) refuse("keras_version is '{}', but must be 2 or later.", name);
    return {number.majorVersion(), number.minorVersion()};
}

/// An entry may unpack to far more than the archive's size, but not to any size.
size_t unpackedLimit(const Path& path) {
    std::error_code ignored;
    return std::min(kMaxWeightBytes, kMaxJsonBytes + 64 * std::filesystem::file_size(path, ignored));
}

Saved readArchive(const Path& path) {
    const ZipReader archive(path, "a Keras model in HDF5, nor a .keras file");
    const auto withEntry = [&](const std::string& name, size_t limit, const auto& use) {
        if (!archive.contains(name)) refuse("this is not a Keras model: the archive has no {}.", name);
        return within(name, [&] { return use(archive.read(name, limit)); });
    };
    Value model = withEntry("config.json", kMaxJsonBytes, parseKerasJson);
    Value compiled = within("config.json", [&] { return JsonPlace(model)["compile_config"].value(); });
    Value metadata = withEntry("metadata.json", kMaxJsonBytes, parseJson);
    const KerasVersion version =
        within("metadata.json", [&] { return versionOf(JsonPlace(metadata)["keras_version"].string()); });
    return {version,
            std::move(model),
            std::move(compiled),
            withCurrentPaths(withEntry("model.weights.h5", unpackedLimit(path), readHdf5)),
            true,
            std::move(metadata)};
}

Saved readWholeHdf5(const Path& path) {
    Hdf5Contents file = readHdf5(readAll(streamFile(path), unpackedLimit(path)));
    const auto jsonAt = [&](const std::string& name) {
        if (!file.texts.contains('@' + name)) return Value();
        const std::string& json = file.texts['@' + name].front();
        if (json.size() > kMaxJsonBytes) refuse("{} is past the limit of {} MiB.", name, kMaxJsonBytes >> 20U);
        return within(name, [&] { return parseKerasJson(json); });
    };
    Value model = jsonAt("model_config"), compiled = jsonAt("training_config");
    if (model.isNull())
        refuse(
            "this HDF5 file has no model_config, so it holds only weights or other data. Save the whole model, with "
            "model.save().");
    const auto version =
        file.texts.find(file.texts.contains("@keras_version") ? "@keras_version" : "/model_weights@keras_version");
    if (version == file.texts.end()) refuse("it does not say which Keras saved it: it has no keras_version.");
    return {versionOf(version->second.front()), std::move(model), std::move(compiled), std::move(file), false};
}

/// The commonest policy becomes the global one. Of equally common ones, the first in the model does.
Policies policiesOf(const KerasModel& model) {
    std::map<Policy, int> counts;
    std::vector<std::pair<std::string, Policy>> own;
    Policies policies;
    for (const Layer& layer : model.graph.layers) {
        if (!model.policies.contains(layer.name)) continue;
        if (isScalingLayer(layer)) {  // Raw numbers need its range, whatever the global policy becomes.
            policies.overrides[layer.name] = model.policies.at(layer.name);
            continue;
        }
        own.emplace_back(layer.name, model.policies.at(layer.name));
        if (!model.operations.contains(layer.name)) ++counts[own.back().second];
    }
    for (int most = 0; const auto& [layer, policy] : own) {
        if (counts[policy] <= most) continue;
        policies.global = policy;
        most = counts[policy];
    }
    for (const auto& [layer, policy] : own) {
        if (policy != policies.global) policies.overrides[layer] = policy;
    }
    return policies;
}

/// An operation on several tensors goes by NumPy's rules, and not by those of a merging layer.
void followNumpy(const KerasModel& model, Project& project) {
    Policies& policies = project.variants.front().policies;
    const Graph& graph = project.graph;
    LoweredModel lowered = lower(graph, policies);
    for (const size_t index : model.operations.empty() ? std::vector<size_t>{} : graph.order()) {
        const Node& node = graph.nodes[index];
        if (!model.operations.contains(node.layer) || lowered.results[index].empty() || !policies.of(node.layer).infers)
            continue;
        const TensorType result = lowered.program.type(lowered.results[index].front().tensor);
        const std::vector<Source> sources = node.sources();
        for (const Source& source : std::span(sources).first(sources.size() > 1 ? sources.size() : 0)) {
            const TensorType given = lowered.program.type(
                lowered.results[graph.findNode(source.node) - graph.nodes.data()][source.output].tensor);
            if (given.shape.size() != result.shape.size())
                refuse(
                    "layer '{}': its inputs differ in rank, so NumPy's rules would line the batch up with another "
                    "axis.",
                    node.layer);
            if (!given.isReal() || result.format.holds(given.format)) continue;
            const Format wider = given.format == kFloat64 ? kFloat64 : kFloat32;
            policies.overrides[node.layer] = {wider, wider};
        }
        if (!policies.of(node.layer).infers) lowered = lower(graph, policies);
    }
}

bool schedulesAccumulatedBatches(const Configured& optimizer) {
    const Value settings = optimizer.config;
    return JsonPlace(settings)["gradient_accumulation_steps"] &&
           JsonPlace(settings)["learning_rate"].value().is<Config>();
}

void takeDeclaredBatchSize(Project& project) {
    for (const Layer& layer : project.graph.layers) {
        const auto shape = layer.config.find("batch_shape");
        if (shape == layer.config.end() || !shape->second.is<Value::List>() || shape->second.as<Value::List>().empty())
            continue;
        const Value& rows = shape->second.as<Value::List>().front();
        if (rows.is<int64_t>()) project.training.batchSize = std::clamp<int64_t>(rows.as<int64_t>(), 1, kMaxCount);
    }
}

void readTraining(const Saved& saved, const LoweredModel& lowered, Project& project) {
    TrainingConfig& training = project.training;
    takeDeclaredBatchSize(project);
    // A stateful layer hands each row's state to the same row of the next batch.
    if (!lowered.carried.empty()) training.shuffle = false;
    readCompileConfig(JsonPlace(saved.compiled, "compile_config"), project.graph, hasNarrowRange(lowered.policies),
                      training, project.variants.front().lossScale);
    if (schedulesAccumulatedBatches(training.optimizer)) {
        project.notes.emplace_back(
            "Its schedule counts updates here, where Keras counts the batches that they accumulate. "
            "To keep its pace, divide the schedule's steps by gradient_accumulation_steps.");
    }
    if (!training.losses.empty()) return;
    training.losses = proposeLosses(project.graph, lowered);
    project.notes.push_back(describeProposal(training.losses));
}

std::vector<const Array*> optimizerListIn(const Saved& saved) {
    std::vector<const Array*> list;
    for (const std::string& path : legacyPathsIn(saved.arrays, "/optimizer_weights"))
        list.push_back(&saved.arrays.array(path));
    while (saved.isArchive && saved.arrays.arrays.contains(fmt::format("/optimizer/vars/{}", list.size())))
        list.push_back(&saved.arrays.array(fmt::format("/optimizer/vars/{}", list.size())));
    return list;
}

/// Keras wraps the optimizer by the model's policy, and not by those of its layers, unless auto_scale_loss is off.
/// So only the state of an optimizer that has trained shows whether the loss was scaled.
void followSavedScaling(bool wasScaled, bool narrowRange, Project& project) {
    LossScaleMode& mode = project.variants.front().lossScale.mode;
    if (mode != LossScaleMode::Auto || wasScaled == narrowRange) return;
    mode = wasScaled ? LossScaleMode::Dynamic : LossScaleMode::Off;
    if (!wasScaled)
        project.notes.emplace_back(
            "It was trained without loss scaling, so that stays off. Turn it on in the variant, or with --loss-scale "
            "auto.");
}

/// A state that does not fit costs a note, as in Keras, and not the model.
void readOptimizer(const Saved& saved, const std::vector<SavedVariable>& variables, bool narrowRange,
                   Project& project) {
    const JsonPlace compiled(saved.compiled), optimizer = innerOptimizer(compiled);
    if (!optimizer) return;
    const std::vector<const Array*> list = optimizerListIn(saved);
    OptimizerListing listing{
        project.training.optimizer, {}, saved.version, startsWithLossScaler(list), isLegacyOptimizer(optimizer)};
    for (const SavedVariable& variable : variables) {
        if (variable.trainable) listing.variables.emplace_back(variable.name, project.weights->at(variable.name).shape);
    }
    const bool wasScaled = listing.scalesLoss || optimizer.path().ends_with("inner_optimizer") ||
                           saved.arrays.arrays.contains("/optimizer/inner_optimizer/vars/0");
    const auto fault = whyRefused([&] {
        std::optional<OptimizerState> state = readOptimizerState(listing, list);
        const double firstScale = project.variants.front().lossScale.initial;
        if (!state || (state->iterations == 0 && (!state->scaler || state->scaler->scale == firstScale))) return;
        const std::optional<double> rate = savedLearningRate(listing, list);
        if (rate &&
            roundTo(*rate, kFloat32) != roundTo(optimizerSettings(listing.optimizer).real("learning_rate"), kFloat32))
            project.training.optimizer.config["learning_rate"] = *rate;
        followSavedScaling(wasScaled, narrowRange, project);
        project.optimizerState = std::make_shared<const OptimizerState>(std::move(*state));
    });
    if (fault) project.notes.push_back("The optimizer starts afresh, since its saved state cannot be used: " + *fault);
}

}  // namespace

bool isKerasFile(const Path& path) {
    bool isKeras = hasExtensionOf(FileKind::KerasModel, path) || hasExtensionOf(FileKind::Hdf5, path);
    whyRefused([&] { isKeras = isKeras || startsAsHdf5(path) || ZipReader(path, "").contains("config.json"); });
    return isKeras;
}

Project loadKerasModel(const Path& path) {
    const Saved saved = startsAsHdf5(path) ? readWholeHdf5(path) : readArchive(path);
    KerasModel model = readKerasModel(JsonPlace(saved.model), saved.version);
    if (saved.isArchive) joinSharedLayers(model, saved.arrays);
    const JsonPlace coding = JsonPlace(saved.metadata)[kCodingKey];
    const DataSpec data = coding ? within("metadata.json", [&] { return takeKerasCoding(coding, model); }) : DataSpec{};

    Project project{.title = path.stem().string(),
                    .graph = model.graph,
                    .weightsPath = std::filesystem::absolute(path),
                    .data = data};
    for (const auto& [note, layers] : model.notes)
        project.notes.push_back(fmt::format("{} This concerns {}.", note, someOf(layers)));
    Variant& variant = project.variants.emplace_back(Variant{"", policiesOf(model)});
    variant.name = variant.policies.global.name();
    followNumpy(model, project);
    const LoweredModel lowered = lower(project.graph, variant.policies);
    // What is wrong with a layer can be put right in the window. What is wrong with the whole cannot.
    if (std::ranges::count(lowered.diagnostics, "", &Diagnostic::layer) > 0) lowered.requireSound();
    readTraining(saved, lowered, project);

    std::vector<SavedVariable> variables = savedVariables(model, lowered);
    project.weights = std::make_shared<const Weights>(within(saved.isArchive ? "model.weights.h5" : "", [&] {
        return (saved.isArchive ? archivedWeights : legacyWeights)(saved.arrays, model, variables);
    }));
    for (Layer& layer : project.graph.layers)
        layer.trainable = layer.trainable && !model.places.at(layer.name).frozenFromOutside;
    for (SavedVariable& each : variables)
        each.trainable = each.trainable && !model.places.at(each.layer).frozenFromOutside;
    readOptimizer(saved, variables, hasNarrowRange(lowered.policies), project);
    return project;
}

}  // namespace mantissa
