#include "engine/files/keras/keras_archive.h"

#include <algorithm>

#include "engine/files/keras/keras_compile.h"
#include "engine/files/keras/keras_graph.h"
#include "engine/files/keras/weights_file.h"
#include "engine/files/zip_archive.h"

namespace mantissa {
namespace {

constexpr size_t kMaxWeightBytes = size_t{8} << 30U;

template <class Use>
auto withEntry(const ZipReader& archive, const std::string& name, size_t limit, const Use& use) {
    if (!archive.contains(name)) refuse("this is not a Keras model: the archive has no ", name, ".");
    return within(name, [&] { return use(archive.read(name, limit)); });
}

/// The commonest policy becomes the global one. Of equally common ones, the first in the model does.
Policies policiesOf(const KerasModel& model) {
    std::map<Policy, int> counts;
    for (const auto& [layer, policy] : model.policies) ++counts[policy];
    Policies policies;
    int most = 0;
    for (const Layer& layer : model.graph.layers) {
        const auto own = model.policies.find(layer.name);
        if (own == model.policies.end() || counts[own->second] <= most) continue;
        policies.global = own->second;
        most = counts[own->second];
    }
    for (const auto& [layer, policy] : model.policies) {
        if (policy != policies.global) policies.overrides[layer] = policy;
    }
    return policies;
}

bool schedulesAccumulatedBatches(const Configured& optimizer) {
    const Value settings = optimizer.config;
    return JsonPlace(settings)["gradient_accumulation_steps"] &&
           JsonPlace(settings)["learning_rate"].value().is<Config>();
}

Weights readWeights(const std::string& image, const KerasModel& model, const std::vector<Variable>& variables) {
    const WeightsFile file(image);
    std::map<std::string, int> counts;
    Weights weights;
    for (const Variable& variable : variables) {
        const std::string group = model.weightGroups.at(variable.layer) + variable.part;
        const std::string key = text(group, "/vars/", counts[group]++);
        weights[variable.name] = within(text("the weight '", variable.name, "'"),
                                        [&] { return file.read(key, variable.type.shape, !variable.type.isReal()); });
    }
    return weights;
}

/// A stateful layer hands each row's state to the same row of the next batch.
void keepBatchesAsDeclared(Project& project) {
    project.recipe.shuffle = false;
    for (const Layer& layer : project.graph.layers) {
        const auto shape = layer.config.find("batch_shape");
        if (shape == layer.config.end() || !shape->second.is<Value::List>() || shape->second.as<Value::List>().empty())
            continue;
        const Value& rows = shape->second.as<Value::List>().front();
        if (rows.is<int64_t>()) project.recipe.batchSize = std::clamp<int64_t>(rows.as<int64_t>(), 1, kMaxCount);
    }
}

}  // namespace

Project loadKerasArchive(const Path& path) {
    const ZipReader archive(path, "a Keras 3 model");
    const Value config = withoutWrappers(withEntry(archive, "config.json", kMaxJsonBytes, parseJson));
    const std::string version = withEntry(archive, "metadata.json", kMaxJsonBytes, [](const std::string& json) {
        return JsonPlace(parseJson(json))["keras_version"].string();
    });
    const KerasModel model = readKerasModel(JsonPlace(config), version);

    Project project{
        .title = path.stem().string(), .graph = model.graph, .weightsPath = std::filesystem::absolute(path)};
    for (const auto& [note, layers] : model.notes)
        project.notes.push_back(text(note, " This concerns ", someOf(layers), '.'));
    Variant& variant = project.variants.emplace_back(Variant{"", policiesOf(model)});
    variant.name = variant.policies.global.name();
    const LoweredModel lowered = lowerSound(project.graph, variant.policies);
    if (!lowered.carried.empty()) keepBatchesAsDeclared(project);
    readCompileConfig(JsonPlace(config)["compile_config"], project.graph, hasNarrowRange(lowered.policies),
                      project.recipe, variant.lossScale);
    if (schedulesAccumulatedBatches(project.recipe.optimizer)) {
        project.notes.emplace_back(
            "Its schedule counts updates here, where Keras counts the batches that they accumulate. "
            "To keep its pace, divide the schedule's steps by gradient_accumulation_steps.");
    }
    project.weights = withEntry(archive, "model.weights.h5", kMaxWeightBytes, [&](const std::string& image) {
        return std::make_shared<const Weights>(readWeights(image, model, lowered.variables));
    });
    return project;
}

}  // namespace mantissa
