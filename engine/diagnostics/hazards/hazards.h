#pragma once

#include <functional>

#include "engine/diagnostics/value_range.h"
#include "engine/model/lowering.h"
#include "engine/ops/backend.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// The settings that a hazard's fix may change.
struct Fixable {
    Variant& variant;
    TrainingConfig& training;
    bool& standardize;
};

/// Something that will go wrong in training, or mislead, and can be seen beforehand.
struct Hazard {
    std::string id;
    /// Whether it can harm the results. If not, it is only a note.
    bool serious;
    std::vector<std::string> layers;
    std::string message;
    std::string fixTitle{};
    std::function<void(const Fixable&)> fix{};  // Empty if there is no obvious fix.
};

/// What findHazards() inspects: one variant of a model, which may be half built. Any of the data's ranges may be
/// missing.
struct HazardScene {
    const Graph& graph;
    const LoweredModel& model;
    const Weights& weights;
    const TrainingConfig& training;
    const Variant& variant;
    const DataRanges& data;
    const BackendInfo& backend;
};

/// Returns the hazards, with the serious ones first.
std::vector<Hazard> findHazards(const HazardScene& scene);

}  // namespace mantissa
