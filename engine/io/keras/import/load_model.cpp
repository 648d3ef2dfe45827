#include "engine/io/keras/import/load_model.h"

#include <algorithm>

#include "engine/io/file_formats.h"
#include "engine/io/keras/import/model_file.h"
#include "engine/io/keras/import/model_policies.h"
#include "engine/io/keras/import/training_state.h"
#include "engine/io/keras/import/weights.h"
#include "engine/io/keras/preprocessing_metadata.h"
#include "engine/io/zip_archive.h"
#include "engine/model/layers/lora.h"

namespace mantissa {

bool isKerasFile(const Path& path) {
    bool isKeras = false;
    whyRefused([&] { isKeras = startsAsHdf5(path) || ZipReader(path, "").contains("config.json"); });
    return isKeras;
}

Project loadKerasModel(const Path& path) {
    const KerasFile saved = readKerasFile(path);
    KerasModel model = readKerasModel(saved);
    if (saved.isArchive) mergeSharedLayers(model, saved.arrays);
    const JsonCursor preprocessing = JsonCursor(saved.metadata)[kPreprocessingKey];
    const DataSpec data =
        preprocessing ? within("metadata.json", [&] { return takePreprocessingMetadata(preprocessing, model.graph); })
                      : DataSpec{};

    Project project{.title = path.stem().string(),
                    .graph = model.graph,
                    .weightsPath = std::filesystem::absolute(path),
                    .data = data};
    for (const Layer& layer : model.graph.layers) {
        if (saved.isArchive && loraScale(layer)) model.notes[kMergedLoraNote].push_back(layer.name);
    }
    project.notes = describeNotes(model.notes);
    Variant& variant = project.variants.emplace_back(Variant{"", choosePolicies(model)});
    variant.name = variant.policies.global.name();
    const LoweredModel lowered = lower(project.graph, variant.policies);
    // The user can correct a mistake in one layer in the window, but not a mistake in the model as a whole.
    if (std::ranges::count(lowered.diagnostics, "", &Diagnostic::layer) > 0) lowered.requireValid();
    readTraining(saved, lowered, project);

    std::vector<SavedVariable> variables = savedVariables(model, lowered);
    project.weights = std::make_shared<const Weights>(within(saved.isArchive ? "model.weights.h5" : "", [&] {
        return (saved.isArchive ? readArchiveWeights : readLegacyWeights)(saved.arrays, model, variables);
    }));
    // Freezing comes after the weights are read, since a legacy file orders them by each layer's own flag.
    for (Layer& layer : project.graph.layers)
        layer.trainable = layer.trainable && !model.origins.at(layer.name).frozenFromOutside;
    for (SavedVariable& each : variables)
        each.trainable = each.trainable && !model.origins.at(each.layer).frozenFromOutside;
    readOptimizer(saved, variables, lowered.scalesByDefault, project);
    return project;
}

}  // namespace mantissa
