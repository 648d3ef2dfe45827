#include "engine/data/made_source.h"

#include <algorithm>

namespace mantissa {

Batch MadeRows::take(std::span<const int64_t> rows) const {
    Batch batch = make(rows);
    batch.sourceRows.assign(rows.begin(), rows.end());
    return batch;
}

MadeSource::MadeSource(MadeRows trainingRows, MadeRows validation, const TrainingConfig& training, bool continued)
    : trainingRows_(std::move(trainingRows)),
      validation_(std::move(validation)),
      order_(trainingRows_.count, training),
      continued_(continued) {}

Batch MadeSource::training(int64_t step) {
    return continued_ ? inOrder(trainingRows_, (step - 1) % stepsPerEpoch()) : trainingRows_.take(order_.rowsOf(step));
}

int64_t MadeSource::batchesIn(const MadeRows& rows) const {
    return continued_ && rows.count > order_.batchSize() ? rows.count / order_.batchSize()
                                                         : order_.batchesIn(rows.count);
}

Batch MadeSource::inOrder(const MadeRows& rows, int64_t batch) const {
    const int64_t first = continued_ ? batch : batch * order_.batchSize(), stride = continued_ ? batchesIn(rows) : 1;
    std::vector<int64_t> chosen;
    for (int64_t row = first; row < rows.count && std::ssize(chosen) < order_.batchSize(); row += stride)
        chosen.push_back(row);
    return rows.take(chosen);
}

}  // namespace mantissa
