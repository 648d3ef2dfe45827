#include "engine/io/keras/export/keras_export.h"

#include <QDateTime>

#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/json.h"
#include "engine/io/keras/export/preprocessing_notes.h"
#include "engine/io/keras/export/compile_config.h"
#include "engine/io/keras/export/graph_writer.h"
#include "engine/io/keras/preprocessing_metadata.h"
#include "engine/io/keras/optimizer_variables.h"
#include "engine/io/output_file.h"
#include "engine/io/zip_archive.h"

namespace mantissa {
namespace {

/// The release whose files this one is like. Import goes by it too, for masks and for a call's own mode.
constexpr KerasVersion kVersion{3, 16};

std::string metadata(const Config& coding) {
    return jsonLine({{"keras_version", fmt::format("{}.{}.0", kVersion.series, kVersion.release)},
                     {"date_saved", QDateTime::currentDateTime().toString("yyyy-MM-dd@HH:mm:ss").toStdString()},
                     {"saved_by", "Mantissa " MANTISSA_VERSION},
                     {kCodingKey, coding}});
}

void addOptimizerState(const Project& project, const Variant& variant, const ExportedOptimizer& optimizer,
                       const ExportedGraph& graph, Hdf5Contents& file) {
    OptimizerListing listing{optimizer.inner, {}, kVersion, optimizer.scaler.has_value()};
    listing.optimizer.config.erase("loss_scale_factor");
    for (const auto& [variable, path] : graph.variables) {
        if (variable->trainable) listing.variables.emplace_back(variable->name, variable->type.shape);
    }
    const OptimizerState fresh;
    std::vector<Array> list = listOptimizerState(listing, project.optimizerState ? *project.optimizerState : fresh,
                                                 variant.lossScale.initial);
    // The wrapper lists the inner optimizer's variables after its own, and the inner one lists them again.
    const size_t first = optimizer.scaler ? kLossScalerNumbers : list.size();
    for (size_t i = 0; i < list.size(); ++i) {
        if (i >= first) file.arrays[fmt::format("/optimizer/inner_optimizer/vars/{}", i - first)] = list[i];
        file.arrays[fmt::format("/optimizer/vars/{}", i)] = std::move(list[i]);
    }
}

/// Training settings that are wrong do not stop a model that predicts from being saved.
void addTraining(const Project& project, const Variant& variant, bool narrowRange, ExportedGraph& graph,
                 Hdf5Contents& file, ExportNotes& notes) {
    if (project.training.losses.empty()) return;
    const auto fault = whyRefused([&] {
        const ExportedOptimizer optimizer = exportOptimizer(project.training, variant, narrowRange, notes);
        const Config compiled = compileConfigOf(optimizer, project.training, project.graph, notes);
        addOptimizerState(project, variant, optimizer, graph, file);
        graph.model["compile_config"] = compiled;
    });
    if (fault) notes["The model is saved without compile settings: " + *fault];
}

}  // namespace

std::vector<std::string> saveKerasModel(const Project& project, const Variant& variant, const Path& path) {
    ExportNotes notes;
    OutputFile(path, FileKind::KerasModel, project.inputFiles()).writeWith([&](const Path& draft) {
        const std::optional<InputScaling> scaling = inputScalingFor(project.graph, project.data);
        Project scaled = project;
        Policies policies = variant.policies;
        if (scaling) insertScaling(*scaling, scaled.graph, policies);
        const LoweredModel model = lowerSound(scaled.graph, policies);
        ExportedGraph graph = exportGraph(scaled, policies, model, notes);
        Weights weights = startingWeights(model.variables, *project.weights, project.training.seed);
        Hdf5Contents file{{"/layers", "/vars"}};
        for (const auto& [variable, place] : graph.variables) {
            Array& array = file.arrays[place] = std::move(weights.at(variable->name));
            if (!variable->type.isReal())
                array.values = std::vector{static_cast<int32_t>(std::clamp<double>(array.at(0), 0, INT32_MAX))};
        }
        addTraining(project, variant, hasNarrowRange(model.policies), graph, file, notes);
        noteCoding(project.data, scaling.has_value(), notes);
        const Config coding = writeKerasCoding(project.data, project.graph, scaling);
        std::vector<ZipEntry> entries{{"metadata.json", metadata(coding)}, {"config.json", writeJson(graph.model)}};
        entries.push_back({"model.weights.h5", hdf5Image(file)});
        saveZip(draft, entries);
    });
    return sentencesOf(notes);
}

void requireExportable(const Project& project, const Variant& variant) {
    ExportNotes notes;
    exportGraph(project, variant.policies, lowerSound(project.graph, variant.policies), notes);
}

}  // namespace mantissa
