#pragma once

// Comparisons and profiles as text, for the command line and the window alike.

#include "engine/diagnostics/step_profile.h"
#include "engine/io/json.h"
#include "engine/runs/comparison/comparison.h"

namespace mantissa {

/// The first row holds the headings.
using TextTable = std::vector<std::vector<std::string>>;

/// Final metrics, divergence, skips, step time and memory: a row for each group, as the mean over its seeds.
TextTable figuresTable(const Comparison& comparison);
JsonFields groupFields(const Comparison& comparison, const Group& group);

/// The settings in which the groups differ.
TextTable settingsTable(const Comparison& comparison);

/// A measure by layer and group, as its mean over every probe of a step that was applied.
struct LayerComparison {
    std::vector<std::string> layers;
    std::vector<const Group*> groups;
    std::vector<std::vector<std::optional<double>>> values;  // [layer][group]

    LayerComparison(const Comparison& comparison, const Measure& measure);
    TextTable table(const Measure& measure) const;
};

struct Disagreements {
    TextTable table{};  // Of the first few, or of the furthest apart where the answers are numbers.
    std::string summary{};
};

/// Between the first run of each group that was validated on the same examples as the first group.
Disagreements disagreementsIn(const Comparison& comparison, size_t mostRows);

/// Every measure that applies, for each layer.
TextTable probeTable(const ProbeRecord& probe);
JsonFields layerFields(const LayerFigures& figures);

TextTable timeTable(const StepProfile& profile, const StepProfile& float32);

/// Names the runs that only repeat others. Empty if there are none.
std::string describeRepeats(const Comparison& comparison);

}  // namespace mantissa
