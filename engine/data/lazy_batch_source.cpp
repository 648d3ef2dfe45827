#include "engine/data/lazy_batch_source.h"

#include <algorithm>

namespace mantissa {

Batch LazyRows::take(std::span<const int64_t> rows) const {
    Batch batch = make(rows);
    batch.sourceRows.assign(rows.begin(), rows.end());
    return batch;
}

LazyBatchSource::LazyBatchSource(LazyRows trainingRows, LazyRows validation, const TrainingConfig& training,
                                 bool stateful)
    : trainingRows_(std::move(trainingRows)),
      validation_(std::move(validation)),
      sampler_(trainingRows_.count, training),
      stateful_(stateful) {}

Batch LazyBatchSource::training(int64_t step) {
    return stateful_ ? inOrder(trainingRows_, (step - 1) % stepsPerEpoch()) : trainingRows_.take(sampler_.rowsOf(step));
}

int64_t LazyBatchSource::batchesIn(const LazyRows& rows) const {
    return stateful_ && rows.count > sampler_.batchSize() ? rows.count / sampler_.batchSize()
                                                          : sampler_.batchesIn(rows.count);
}

Batch LazyBatchSource::inOrder(const LazyRows& rows, int64_t batch) const {
    const int64_t first = stateful_ ? batch : batch * sampler_.batchSize(), stride = stateful_ ? batchesIn(rows) : 1;
    std::vector<int64_t> chosen;
    for (int64_t row = first; row < rows.count && std::ssize(chosen) < sampler_.batchSize(); row += stride)
        chosen.push_back(row);
    return rows.take(chosen);
}

}  // namespace mantissa
