#pragma once

// Comparisons and profiles as text, for the command line and the window alike.

#include "engine/diagnostics/step_profile.h"
#include "engine/io/json.h"
#include "engine/runs/comparison/comparison.h"

namespace mantissa {

/// The first row holds the headings.
using TextTable = std::vector<std::vector<std::string>>;

/// Returns a row for each group, with its final metrics, divergence, skips, step time and memory as means over seeds.
TextTable resultsTable(const Comparison& comparison);
JsonFields groupFields(const Comparison& comparison, const SeedGroup& group);

/// Returns the settings in which the groups differ.
TextTable settingsTable(const Comparison& comparison);

/// One probe measure for each layer and group, averaged over the probed steps that were not skipped.
struct LayerComparison {
    std::vector<std::string> layers;
    std::vector<const SeedGroup*> groups;
    std::vector<std::vector<std::optional<double>>> values;  // [layer][group]

    LayerComparison(const Comparison& comparison, const Measure& measure);
    TextTable table(const Measure& measure) const;
};

/// Returns one example's classes or values in words. `column` is the record's `targets`, `own` or `twin`.
std::string describePrediction(const PredictionsRecord& record, const std::vector<float>& column, size_t example);

/// The validation examples on which the groups' predictions differ.
struct Disagreements {
    TextTable table{};  // The examples that differ most come first.
    std::string summary{};
};

/// Compares the predictions of each group's first run. A group that was validated on other examples than the first
/// group is left out.
Disagreements findDisagreements(const Comparison& comparison, size_t maxRows);

/// Returns a row for each layer, and a column for each measure that is not zero or missing in all of them.
TextTable probeTable(std::span<const LayerStatistics* const> layers);
JsonFields layerFields(const LayerStatistics& layer);

/// Returns each layer's time in a step, beside its time in float32.
TextTable timeTable(const StepProfile& profile, const StepProfile& float32);

/// Returns what to say under the verdicts about the frameworks of the runs.
std::string describeFrameworks(const Comparison& comparison);

/// Returns a sentence that names the runs that only repeat others, or "" if there are none.
std::string describeRepeats(const Comparison& comparison);

}  // namespace mantissa
