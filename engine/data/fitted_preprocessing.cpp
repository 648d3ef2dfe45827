#include "engine/data/fitted_preprocessing.h"

#include "engine/data/text/corpus.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/output_file.h"

namespace mantissa {
namespace {

/// Keeps the project's choice of input and target arrays where the new .npz file has those names. Otherwise the
/// customary names apply.
void keepArraysThatExist(const DataSpec& own, DataSpec& data) {
    if (!own.features && own.target.empty()) return;
    for (const std::string& name : arrayNamesIn(data.path)) {
        if (own.features == std::vector{name}) data.features = own.features;
        if (own.target == name) data.target = name;
    }
}

}  // namespace

DataSpec withFittedPreprocessing(DataSpec spec, const OpenedData& opened) {
    if (opened.vocabulary) spec.vocabulary = opened.vocabulary;
    if (dataKindOf(spec) == DataKind::Images && !opened.classes.empty()) spec.classes = opened.classes;
    if (!opened.tablePreprocessing) return spec;
    spec.tablePreprocessing = opened.tablePreprocessing;
    spec.target = opened.tablePreprocessing->target;
    std::vector<std::string>& names = spec.features.emplace();
    for (const FeaturePreprocessing& feature : opened.tablePreprocessing->features) names.push_back(feature.name);
    return spec;
}

void recoverPreprocessing(Project& project, const Cancelled& cancelled) {
    if (project.data.hasPreprocessing() || project.data.empty()) return;
    if (std::error_code ignored; !project.data.generator && !std::filesystem::exists(project.data.path, ignored) &&
                                 !project.data.path.has_extension())
        refuse("{}: there is no such folder.", project.data.source());
    if (dataKindOf(project.data) == DataKind::ArrayFiles) return;
    std::vector<Objective> objectives;
    whyRefused([&] { objectives = makeTask(project.graph, {.losses = project.training.losses}).objectives; });
    const Project own{.graph = project.graph, .weights = project.weights, .data = project.data};
    project.data = withFittedPreprocessing(project.data, openData(own, objectives, cancelled));
}

DataSpec withNewDataSource(const DataSpec& own, const DataSpec& source) {
    const DataKind sourceKind = dataKindOf(source), ownKind = dataKindOf(own);
    const bool mayBeText = sourceKind == DataKind::Text || sourceKind == DataKind::Table;
    if (mayBeText && (isForText(own.task) || own.vocabulary || ownKind == DataKind::Text))
        return withTextSettings(source, own);
    DataSpec data = source;
    if (mayBeText && (own.empty() || ownKind == DataKind::Table)) {
        std::tie(data.target, data.features, data.decimal, data.task) =
            std::tie(own.target, own.features, own.decimal, own.task);
        std::tie(data.window, data.horizon, data.pairs) = std::tie(own.window, own.horizon, own.pairs);
        data.standardize = own.standardize;
    } else if (own.empty() && !own.hasPreprocessing() && !isForText(own.task)) {
        data.task = own.task;
    }
    if (namesArrayArchive(data.path) && !own.tablePreprocessing && (own.empty() || namesArrayArchive(own.path)))
        keepArraysThatExist(own, data);
    if (own.task == DataTask::Reconstruction) data.task = own.task;
    std::tie(data.tablePreprocessing, data.vocabulary, data.classes, data.padLeft) =
        std::tie(own.tablePreprocessing, own.vocabulary, own.classes, own.padLeft);
    if (own.tablePreprocessing) data.standardize = own.standardize;
    return data;
}

void replaceData(Project& project, const DataSpec& source) {
    const bool isOther = dataKindOf(source) != DataKind::ArrayFiles && !isSameFile(source.path, project.data.path);
    if (isOther && !project.weights->empty()) {
        if (const auto error = whyRefused([&] { recoverPreprocessing(project); }))
            project.notes.push_back(
                "The new data decides how it is encoded, since the project does not say, and its own data cannot be "
                "read: " +
                *error);
    }
    project.data = withNewDataSource(project.data, source);
}

}  // namespace mantissa
