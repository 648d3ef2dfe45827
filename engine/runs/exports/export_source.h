#pragma once

#include "engine/runs/store/store.h"

namespace mantissa {

/// The stored runs that an export reads, one chunk of a log at a time.
struct ExportSource {
    Store& store;
    std::vector<int64_t> ids;
    /// Is called with the fraction that has been read. It may throw, to cancel the export.
    std::function<void(double)> progress{};

    /// Passes each chunk of the run `ids[index]` to `use`, and reports the progress.
    void forEachChunk(size_t index, bool withProbes, const std::function<void(const RunLog&)>& use) const {
        store.forEachChunk(ids[index], withProbes, [&](const RunLog& chunk) {
            use(chunk);
            if (!progress || chunk.steps.empty()) return;
            const double done =
                static_cast<double>(chunk.steps.back().step) / static_cast<double>(chunk.totals.steps + 1);
            progress((static_cast<double>(index) + done) / static_cast<double>(ids.size()));
        });
    }
};

}  // namespace mantissa
