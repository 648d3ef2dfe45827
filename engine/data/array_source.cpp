#include "engine/data/array_source.h"

#include <numeric>

namespace mantissa {

ArraySource::ArraySource(Dataset dataset, const Recipe& recipe)
    : dataset_(std::move(dataset)),
      batchSize_(recipe.batchSize),
      shuffle_(recipe.shuffle),
      key_(RandomKey(recipe.seed).with("order")),
      order_(dataset_.training.rows) {}

// Not std::shuffle, whose draws differ between standard libraries.
void ArraySource::orderRows(int64_t epoch) {
    orderedEpoch_ = epoch;
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t left = std::ssize(order_); shuffle_ && left > 1; --left) {
        std::swap(order_[left - 1], order_[key_.with(epoch).with(left).bits64() % left]);
    }
}

Batch ArraySource::training(int64_t step) {
    const int64_t epoch = (step - 1) / stepsPerEpoch(), first = (step - 1) % stepsPerEpoch() * batchSize_;
    if (epoch != orderedEpoch_) orderRows(epoch);
    return selectRows(dataset_.training,
                      std::span(order_).subspan(first, std::min(batchSize_, std::ssize(order_) - first)));
}

Batch ArraySource::validation(int64_t index) const {
    return sliceRows(dataset_.validation, index * batchSize_, batchSize_);
}

}  // namespace mantissa
