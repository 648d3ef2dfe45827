#include "engine/data/row_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mantissa {
namespace {

// Not std::shuffle, whose draws differ between standard libraries.
void shuffle(std::vector<int64_t>& rows, RandomKey key) {
    for (int64_t left = std::ssize(rows); left > 1; --left)
        std::swap(rows[left - 1], rows[key.with(left).bits64() % left]);
}

}  // namespace

RowOrder::RowOrder(int64_t rows, const TrainingConfig& training)
    : batchSize_(training.batchSize),
      shuffle_(training.shuffle),
      key_(RandomKey(training.seed).with("order")),
      order_(rows) {}

std::span<const int64_t> RowOrder::rowsOf(int64_t step) {
    const int64_t epoch = (step - 1) / stepsPerEpoch(), first = (step - 1) % stepsPerEpoch() * batchSize_;
    if (std::exchange(orderedEpoch_, epoch) != epoch) {
        std::iota(order_.begin(), order_.end(), 0);
        if (shuffle_) shuffle(order_, key_.with(epoch));
    }
    return std::span(order_).subspan(first, std::min(batchSize_, std::ssize(order_) - first));
}

int64_t rowsKept(int64_t rows, double share) {
    const auto kept = static_cast<int64_t>(static_cast<double>(rows) * (1 - share));
    if (kept > 0 && kept < rows) return kept;
    refuse("a validation split of {:g} leaves none of the {} rows for {}", share, rows,
           kept == 0 ? "training." : "validation.");
}

RowSplit splitAtRandom(std::vector<int64_t> rows, double share) {
    if (share == 0) return {std::move(rows), {}};
    const auto firstHeld = rows.begin() + rowsKept(std::ssize(rows), share);
    shuffle(rows, RandomKey().with("split"));
    std::sort(rows.begin(), firstHeld);
    std::sort(firstHeld, rows.end());
    return {{rows.begin(), firstHeld}, {firstHeld, rows.end()}};
}

}  // namespace mantissa
