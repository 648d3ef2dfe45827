#pragma once

#include "engine/project/data_spec.h"
#include "engine/runs/exports/reported_run.h"

namespace mantissa {

/// Hashes each data source only once, however many runs share it.
class DataDigestCache {
public:
    /// Returns nothing if the data cannot be read.
    std::optional<std::string> get(const DataSpec& data);

private:
    std::vector<std::pair<DataSpec, std::optional<std::string>>> entries_;
};

/// Adds to the run's caveats any further reason why its command would not reproduce it today: data or initial weights
/// that have changed, and mid-run changes that were not recorded in full. It reads all the data.
void checkReproducibility(ReportedRun& run, DataDigestCache& digests);

}  // namespace mantissa
