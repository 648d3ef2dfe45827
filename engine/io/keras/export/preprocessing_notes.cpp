#include "engine/io/keras/export/preprocessing_notes.h"

#include <cmath>

#include "engine/io/keras/preprocessing_metadata.h"

namespace mantissa {
namespace {

/// Lists all the names, unless they would fill a screen.
std::string listedInNote(const std::vector<std::string>& names) {
    constexpr size_t kMaxListed = 100;
    return names.size() <= kMaxListed ? joined(names) : shortList(names);
}

std::string describeInputs(const DataSpec& data, const TablePreprocessing& preprocessing, bool scalesInput) {
    std::vector<std::string> inputs;
    bool hasCategories = false, hasNumbers = false;
    for (const FeaturePreprocessing& feature : preprocessing.features) {
        (feature.categories ? hasCategories : hasNumbers) = true;
        if (!feature.categories) inputs.push_back(feature.name);
        for (const std::string& category : feature.categories.value_or(std::vector<std::string>{}))
            inputs.push_back(fmt::format("{}={}", feature.name, category));
    }
    std::string message =
        fmt::format("In Keras, {} holds, in order: {}.",
                    data.task == DataTask::Forecast ? "each step of a window" : "each row", listedInNote(inputs));
    if (hasNumbers) {
        message += data.standardize && !scalesInput
                       ? " Standardise the numbers first, since the model's input has no axis for these columns."
                       : " Give the numbers as they are in the table, and the column's mean for a missing one.";
    }
    if (hasCategories)
        message += " Give 1 for a row's category and 0 for the others, or all 0 if it is missing or new.";
    if (!preprocessing.classes.empty())
        message += fmt::format(" The classes are, in order: {}.", listedInNote(preprocessing.classes));
    if (scalesInput && data.task == DataTask::Reconstruction)
        message += " The output and its targets are standardised.";
    return fmt::format("{} The archive's metadata.json has the columns and their means, under {}.", message,
                       kPreprocessingKey);
}

/// Returns whether float32's spacing at the column's mean is a noticeable fraction of its standard deviation, as with
/// timestamps.
bool isCoarseInFloat32(const FeaturePreprocessing& feature) {
    constexpr double kNoticeable = 1e-3;
    return !feature.categories && std::abs(feature.mean) * 0x1p-24 > kNoticeable * feature.deviation;
}

}  // namespace

void notePreprocessing(const DataSpec& data, bool scalesInput, ConversionNotes& notes) {
    if (data.vocabulary)
        notes[fmt::format(
            "In Keras, give each character as its place in the alphabet. The archive's metadata.json has the "
            "alphabets, under {}.",
            kPreprocessingKey)];
    if (!data.tablePreprocessing) {
        if (data.standardize)
            notes
                ["The model does not standardise its input: the columns' means are known only once it has been "
                 "trained on the table."];
        return;
    }
    notes[describeInputs(data, *data.tablePreprocessing, scalesInput)];
    for (const FeaturePreprocessing& feature : data.tablePreprocessing->features) {
        if (scalesInput && isCoarseInFloat32(feature))
            notes
                ["In float32, a column whose mean is far larger than its spread loses digits before it is "
                 "standardised, so Keras's results differ a little."]
                    .push_back(feature.name);
    }
}

}  // namespace mantissa
