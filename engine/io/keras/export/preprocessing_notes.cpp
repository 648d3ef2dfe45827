#include "engine/io/keras/export/preprocessing_notes.h"

#include <cmath>

#include "engine/io/keras/preprocessing_metadata.h"

namespace mantissa {
namespace {

/// All of them, unless they would fill a screen.
std::string listedInNote(const std::vector<std::string>& names) {
    constexpr size_t kMostListed = 100;
    return names.size() <= kMostListed ? joined(names) : someOf(names);
}

std::string describeInputs(const DataSpec& data, const TableCoding& coding, bool scalesInput) {
    std::vector<std::string> inputs;
    bool hasCategories = false, hasNumbers = false;
    for (const FeatureCoding& feature : coding.features) {
        (feature.categories ? hasCategories : hasNumbers) = true;
        if (!feature.categories) inputs.push_back(feature.name);
        for (const std::string& category : feature.categories.value_or(std::vector<std::string>{}))
            inputs.push_back(fmt::format("{}={}", feature.name, category));
    }
    std::string words =
        fmt::format("In Keras, {} holds, in order: {}.",
                    data.task == DataTask::Forecast ? "each step of a window" : "each row", listedInNote(inputs));
    if (hasNumbers) {
        words += data.standardize && !scalesInput
                     ? " Standardise the numbers first, since the model's input has no axis for these columns."
                     : " Give the numbers as they are in the table, and the column's mean for a missing one.";
    }
    if (hasCategories) words += " Give 1 for a row's category and 0 for the others, or all 0 if it is missing or new.";
    if (!coding.classes.empty()) words += fmt::format(" The classes are, in order: {}.", listedInNote(coding.classes));
    if (scalesInput && data.task == DataTask::Reconstruction) words += " The output and its targets are standardised.";
    return fmt::format("{} The archive's metadata.json has the columns and their means, under {}.", words, kCodingKey);
}

/// Such as timestamps, whose steps in float32 are a noticeable share of their spread.
bool isCoarseInFloat32(const FeatureCoding& feature) {
    constexpr double kNoticeable = 1e-3;
    return !feature.categories && std::abs(feature.mean) * 0x1p-24 > kNoticeable * feature.deviation;
}

}  // namespace

void noteCoding(const DataSpec& data, bool scalesInput, ExportNotes& notes) {
    if (data.vocabulary)
        notes[fmt::format(
            "In Keras, give each character as its place in the alphabet. The archive's metadata.json has the "
            "alphabets, under {}.",
            kCodingKey)];
    if (!data.coding) {
        if (data.standardize)
            notes
                ["The model does not standardise its input: the columns' means are known only once it has been "
                 "trained on the table."];
        return;
    }
    notes[describeInputs(data, *data.coding, scalesInput)];
    for (const FeatureCoding& feature : data.coding->features) {
        if (scalesInput && isCoarseInFloat32(feature))
            notes
                ["In float32, a column whose mean is far larger than its spread loses digits before it is "
                 "standardised, so Keras's results differ a little."]
                    .push_back(feature.name);
    }
}

}  // namespace mantissa
