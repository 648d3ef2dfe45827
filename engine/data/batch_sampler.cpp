#include "engine/data/batch_sampler.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mantissa {

void shuffleRows(std::vector<int64_t>& rows, RandomKey key) {
    for (int64_t left = std::ssize(rows); left > 1; --left)
        std::swap(rows[left - 1], rows[key.with(left).bits64() % left]);
}

BatchSampler::BatchSampler(int64_t rows, const TrainingConfig& training)
    : batchSize_(training.batchSize),
      shuffle_(training.shuffle),
      key_(RandomKey(training.seed).with("order")),
      permutation_(rows) {}

std::span<const int64_t> BatchSampler::rowsOf(int64_t step) {
    const int64_t epoch = (step - 1) / stepsPerEpoch(), first = (step - 1) % stepsPerEpoch() * batchSize_;
    if (std::exchange(orderedEpoch_, epoch) != epoch) {
        std::iota(permutation_.begin(), permutation_.end(), 0);
        if (shuffle_) shuffleRows(permutation_, key_.with(epoch));
    }
    return std::span(permutation_).subspan(first, std::min(batchSize_, std::ssize(permutation_) - first));
}

}  // namespace mantissa
