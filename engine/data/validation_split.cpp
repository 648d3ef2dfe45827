#include "engine/data/validation_split.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/data/batch_sampler.h"

namespace mantissa {
namespace {

/// Returns each row's label: its single value, or the argmax of a one-hot row.
std::vector<double> rowLabels(const Array& targets) {
    const int64_t width = targets.size() / targets.rows();
    std::vector<double> labels;
    for (int64_t first = 0; first < targets.size(); first += width) {
        int64_t best = 0;
        for (int64_t i = 1; i < width; ++i) best = targets.at(first + i) > targets.at(first + best) ? i : best;
        labels.push_back(width == 1 ? targets.at(first) : static_cast<double>(best));
    }
    return labels;
}

/// Whether the label changes far less often than in shuffled rows, and the two sets differ in their classes.
bool isGroupedByClass(const std::vector<double>& labels, int64_t firstHeldOut) {
    // A series whose classes come in long runs, but are spread over all of it, keeps its end for validation. `distance`
    // is the total variation distance between the class frequencies of the two sets.
    constexpr double kMaxChangeRatio = 0.6, kMinDistance = 0.2;
    const auto rows = static_cast<double>(labels.size()), kept = static_cast<double>(firstHeldOut);
    std::map<double, std::array<double, 2>> counts;  // For each label: training rows, held-out rows.
    double changes = 0;
    for (int64_t row = 0; row < std::ssize(labels); ++row) {
        ++counts[labels[row]].at(row < firstHeldOut ? 0 : 1);
        changes += row > 0 && labels[row] != labels[row - 1] ? 1 : 0;
    }
    double changesIfShuffled = rows, distance = 0;
    bool lacksAClass = false;
    for (const auto& [label, count] : counts) {
        changesIfShuffled -= std::pow(count[0] + count[1], 2) / rows;
        distance += std::abs(count[0] / kept - count[1] / (rows - kept)) / 2;
        lacksAClass = lacksAClass || count[0] == 0;
    }
    const bool hasOneRunOfEach = changes + 1 == static_cast<double>(counts.size());
    return changes > 0 && changes < kMaxChangeRatio * changesIfShuffled &&
           (distance > kMinDistance || lacksAClass || hasOneRunOfEach);
}

}  // namespace

int64_t trainingRowCount(int64_t rows, double fraction) {
    const auto kept = static_cast<int64_t>(static_cast<double>(rows) * (1 - fraction));
    if (kept > 0 && kept < rows) return kept;
    refuse("a validation split of {:g} leaves none of the {} rows for {}", fraction, rows,
           kept == 0 ? "training." : "validation.");
}

RowSplit splitAtRandom(std::vector<int64_t> rows, double fraction) {
    if (fraction == 0) return {std::move(rows), {}};
    const auto firstHeld = rows.begin() + trainingRowCount(std::ssize(rows), fraction);
    shuffleRows(rows, RandomKey().with("split"));
    std::sort(rows.begin(), firstHeld);
    std::sort(firstHeld, rows.end());
    return {{rows.begin(), firstHeld}, {firstHeld, rows.end()}};
}

bool isOrderedByTarget(const Batch& rows, int64_t firstHeldOut) {
    constexpr int64_t kMinRows = 20;
    return rows.rows >= kMinRows && std::ranges::any_of(rows.targets, [&](const auto& entry) {
               const Array& targets = entry.second;
               if (targets.size() == 0 || (targets.shape.size() > 2 && targets.size() != rows.rows)) return false;
               const std::vector<double> labels = rowLabels(targets);
               if (std::ranges::any_of(labels, [](double label) { return std::isnan(label); })) return false;
               const bool isSorted = std::ranges::is_sorted(labels) != std::ranges::is_sorted(labels, std::greater());
               return isSorted || isGroupedByClass(labels, firstHeldOut);
           });
}

}  // namespace mantissa
