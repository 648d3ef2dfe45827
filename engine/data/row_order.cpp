#include "engine/data/row_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mantissa {

void shuffleRows(std::vector<int64_t>& rows, RandomKey key) {
    for (int64_t left = std::ssize(rows); left > 1; --left)
        std::swap(rows[left - 1], rows[key.with(left).bits64() % left]);
}

RowOrder::RowOrder(int64_t rows, const TrainingConfig& training)
    : batchSize_(training.batchSize),
      shuffle_(training.shuffle),
      key_(RandomKey(training.seed).with("order")),
      order_(rows) {}

std::span<const int64_t> RowOrder::rowsOf(int64_t step) {
    const int64_t epoch = (step - 1) / stepsPerEpoch(), first = (step - 1) % stepsPerEpoch() * batchSize_;
    if (std::exchange(orderedEpoch_, epoch) != epoch) {
        std::iota(order_.begin(), order_.end(), 0);
        if (shuffle_) shuffleRows(order_, key_.with(epoch));
    }
    return std::span(order_).subspan(first, std::min(batchSize_, std::ssize(order_) - first));
}

}  // namespace mantissa
