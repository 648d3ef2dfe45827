#pragma once

#include <functional>

#include "engine/diagnostics/value_range.h"
#include "engine/model/lowering.h"
#include "engine/ops/backend.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// What a fix may change.
struct Fixable {
    Variant& variant;
    TrainingConfig& training;
    bool& standardize;
};

/// Something that will go wrong in training, or mislead, and can be seen beforehand.
struct Hazard {
    std::string id;
    /// Else it harms no result.
    bool serious;
    std::vector<std::string> layers;
    std::string message;
    std::string fixTitle{};
    std::function<void(const Fixable&)> fix{};  // Empty if none is obvious.
};

/// One variant of a model, which may be half built. Any of the data's ranges may be missing.
struct HazardScene {
    const Graph& graph;
    const LoweredModel& model;
    const Weights& weights;
    const TrainingConfig& training;
    const Variant& variant;
    const DataRanges& data;
    const BackendInfo& backend;
};

/// The serious ones first.
std::vector<Hazard> findHazards(const HazardScene& scene);

}  // namespace mantissa
