#include "engine/training/batches.h"

#include <algorithm>
#include <numeric>

namespace mantissa {

Array selectRows(const Array& array, std::span<const int64_t> rows) {
    const int64_t width = array.size() / array.rows();
    return visitValues(
        [&]<class Values>(const Values& values) {
            Values chosen;
            chosen.reserve(rows.size() * width);
            for (const int64_t row : rows)
                chosen.insert(chosen.end(), values.begin() + row * width, values.begin() + (row + 1) * width);
            return Array{withBatch(std::ssize(rows), withoutBatch(array.shape)), std::move(chosen)};
        },
        array.values);
}

Batch selectRows(const Batch& all, std::span<const int64_t> rows) {
    Batch batch{std::ssize(rows)};
    for (const auto& [name, array] : all.inputs) batch.inputs[name] = selectRows(array, rows);
    for (const auto& [name, array] : all.targets) batch.targets[name] = selectRows(array, rows);
    for (const auto& [name, array] : all.sampleWeights) batch.sampleWeights[name] = selectRows(array, rows);
    batch.sourceRows.reserve(rows.size());
    for (const int64_t row : rows) batch.sourceRows.push_back(all.sourceRow(row));
    return batch;
}

Batch sliceRows(const Batch& all, int64_t first, int64_t count) {
    std::vector<int64_t> rows(std::min(count, all.rows - first));
    std::iota(rows.begin(), rows.end(), first);
    return selectRows(all, rows);
}

Batch filledTo(Batch batch, int64_t rows) {
    if (batch.rows >= rows) return batch;
    std::vector<int64_t> indices(rows);
    for (int64_t row = 0; row < rows; ++row) indices[row] = row % batch.rows;
    return selectRows(batch, indices);
}

}  // namespace mantissa
