#include "engine/project/data_spec.h"

#include <tuple>

namespace mantissa {
namespace {

constexpr std::string_view kGeneratedPrefix = "generated:";

}  // namespace

ColumnStatistics columnStatistics(const TablePreprocessing& preprocessing) {
    ColumnStatistics all;
    for (const FeaturePreprocessing& feature : preprocessing.features) {
        const size_t width = feature.categories ? feature.categories->size() : 1;
        all.means.insert(all.means.end(), width, feature.categories ? 0 : feature.mean);
        all.deviations.insert(all.deviations.end(), width, feature.categories ? 1 : feature.deviation);
    }
    return all;
}

DataSpec DataSpec::at(const std::string& source) {
    if (!source.starts_with(kGeneratedPrefix)) return {source};
    return {.generator = kGenerators.parse(source.substr(kGeneratedPrefix.size()))};
}

std::string DataSpec::source() const {
    return generator ? fmt::format("{}{}", kGeneratedPrefix, kGenerators.of(*generator)) : path.string();
}

void DataSpec::copyPreprocessingFrom(const DataSpec& trained) {
    std::tie(tablePreprocessing, vocabulary, classes) =
        std::tie(trained.tablePreprocessing, trained.vocabulary, trained.classes);
    if (tablePreprocessing) standardize = trained.standardize;
    if (vocabulary) padLeft = trained.padLeft;
    if (tablePreprocessing && trained.task == DataTask::Forecast && task == DataTask::Auto)
        std::tie(task, window, horizon) = std::tie(trained.task, trained.window, trained.horizon);
}

}  // namespace mantissa
