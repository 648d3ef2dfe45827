#include "engine/io/keras/export/save_model.h"

#include <QDateTime>

#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/json.h"
#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/compile_config.h"
#include "engine/io/keras/export/float8_policy.h"
#include "engine/io/keras/export/graph_writer.h"
#include "engine/io/keras/export/preprocessing_notes.h"
#include "engine/io/keras/optimizer_variables.h"
#include "engine/io/keras/preprocessing_metadata.h"
#include "engine/io/output_file.h"
#include "engine/io/zip_archive.h"
#include "engine/model/layers/lora.h"
#include "engine/model/scaling_state.h"
#include "engine/project/framework_notes.h"

namespace mantissa {
namespace {

/// The release of Keras that the file claims to come from. An import reads it, to decide how masks and a call's
/// training argument behave.
constexpr KerasVersion kExportedVersion{3, 16};

std::string metadata(const Config& preprocessing, Framework framework) {
    return jsonLine(
        {{"keras_version", fmt::format("{}.{}.0", kExportedVersion.majorVersion, kExportedVersion.minorVersion)},
         {"date_saved", QDateTime::currentDateTime().toString("yyyy-MM-dd@HH:mm:ss").toStdString()},
         {"saved_by", "Mantissa " MANTISSA_VERSION},
         {"judged_under", kFrameworks.of(framework)},
         {kPreprocessingKey, preprocessing}});
}

void addOptimizerState(const Project& project, const Variant& variant, const ExportedOptimizer& optimizer,
                       const ExportedGraph& graph, Hdf5Contents& file) {
    OptimizerListSpec listSpec{optimizer.inner, {}, kExportedVersion, optimizer.scaler.has_value()};
    listSpec.optimizer.config.erase("loss_scale_factor");
    OptimizerState state = project.optimizerState ? *project.optimizerState : OptimizerState{};
    const bool averages = optimizerRule(listSpec.optimizer).averaging.isOn;
    for (const auto& [variable, path] : graph.variables) {
        if (!variable->trainable) continue;
        listSpec.variables.emplace_back(variable->name, variable->type.shape);
        if (averages) state.slots.try_emplace(fmt::format("{}/{}", variable->name, kAverageSlot), file.arrays.at(path));
    }
    std::vector<Array> list = listOptimizerState(listSpec, state, variant.lossScale.initial);
    // The wrapper lists the inner optimizer's variables after its own, and the inner one lists them again.
    const size_t first = optimizer.scaler ? kLossScalerScalars : list.size();
    for (size_t i = 0; i < list.size(); ++i) {
        if (i >= first) file.arrays[fmt::format("/optimizer/inner_optimizer/vars/{}", i - first)] = list[i];
        file.arrays[fmt::format("/optimizer/vars/{}", i)] = std::move(list[i]);
    }
}

/// Adds the compile settings and the optimizer's state. If the settings are wrong it adds a note instead, since the
/// model can still predict.
void addTraining(const Project& project, const Variant& variant, bool scalesByDefault, ExportedGraph& graph,
                 Hdf5Contents& file, ConversionNotes& notes) {
    if (project.training.losses.empty()) return;
    const auto error = whyRefused([&] {
        const ExportedOptimizer optimizer = exportOptimizer(project.training, variant, scalesByDefault, notes);
        const Config compiled = exportCompileConfig(optimizer, project.training, project.graph, notes);
        addOptimizerState(project, variant, optimizer, graph, file);
        graph.model["compile_config"] = compiled;
        const auto isPyTorchs = [](const auto& slot) { return slot.first.ends_with("/momentum_buffer"); };
        if (project.optimizerState && std::ranges::any_of(project.optimizerState->slots, isPyTorchs))
            notes["SGD's momentum starts again from zero, as PyTorch's is not scaled by the learning rate."];
    });
    if (error) notes["The model is saved without compile settings: " + *error];
}

}  // namespace

std::vector<std::string> saveKerasModel(const Project& project, const Variant& variant, const Path& path) {
    ConversionNotes notes;
    if (const Framework framework = variant.policies.framework; framework != Framework::Keras)
        notes[describeUnjudgedExport(framework, "Keras")];
    OutputFile(path, FileKind::KerasModel, project.inputFiles()).writeWith([&](const Path& temporary) {
        const std::optional<InputScaling> scaling = inputScalingFor(project.graph, project.data);
        Project scaled = project;
        Policies policies = variant.policies;
        if (scaling) insertScaling(*scaling, scaled.graph, policies);
        const LoweredModel model = lowerWithKerasFloat8(scaled.graph, policies, notes);
        ExportedGraph graph = exportGraph(scaled, policies, model, notes);
        Weights weights = initialWeights(model.variables, *project.weights, project.training.seed);
        for (const Variable& state : model.scalingState) weights[state.name] = initialScalingState(state, weights);
        for (const std::string& layer : mergeLoraFactors(scaled.graph, model, weights))
            notes[kMergedLoraNote].push_back(layer);
        Hdf5Contents file{{"/layers", "/vars"}, graph.constants};
        for (const auto& [variable, dataset] : graph.variables) {
            if (dataset.empty()) continue;
            Array& array = file.arrays[dataset] = std::move(weights.at(variable->name));
            if (!variable->type.isReal())
                array.values = std::vector{static_cast<int32_t>(std::clamp<double>(array.at(0), 0, INT32_MAX))};
        }
        addTraining(project, variant, model.scalesByDefault, graph, file, notes);
        notePreprocessing(project.data, scaling.has_value(), notes);
        const Config preprocessing = writePreprocessingMetadata(project.data, project.graph, scaling);
        std::vector<ZipEntry> entries{{"metadata.json", metadata(preprocessing, policies.framework)},
                                      {"config.json", writeKerasJson(graph.model)}};
        entries.push_back({"model.weights.h5", hdf5Image(file)});
        saveZip(temporary, entries);
    });
    return describeNotes(notes);
}

void requireExportable(const Project& project, const Variant& variant) {
    ConversionNotes notes;
    exportGraph(project, variant.policies, lowerWithKerasFloat8(project.graph, variant.policies, notes), notes);
}

}  // namespace mantissa
