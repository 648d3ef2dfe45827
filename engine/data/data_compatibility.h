#pragma once

#include "engine/data/dataset.h"

namespace mantissa {

/// The result of trying a project's data on its model.
struct DataCompatibility {
    /// Why the data does not fit the model. Empty if it does.
    std::string problem{};
    DataRanges ranges{};
    std::vector<std::string> notices{};
    /// One batch, if the inputs fit the model, even when the targets do not.
    std::optional<Batch> sample{};
};

/// Returns a string that changes whenever the result of checkDataCompatibility() may. It is nullopt while there is no
/// data, or the model has errors.
std::optional<std::string> compatibilityCacheKey(const Project& project, const LoweredModel& model);

/// Opens the data for the project's model. An InputError is reported in `problem`, and never thrown.
DataCompatibility checkDataCompatibility(const Project& project, const Cancelled& cancelled = {});

}  // namespace mantissa
