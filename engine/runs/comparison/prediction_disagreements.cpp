#include <algorithm>

#include "engine/runs/comparison/text_tables.h"

namespace mantissa {
namespace {

using Answer = std::span<const float>;

Answer answerAt(const PredictionsRecord& record, const std::vector<float>& column, size_t example) {
    const size_t width = column.size() / record.examples.size();
    return Answer(column).subspan(example * width, width);
}

/// The predictions of several groups for the same validation examples, with a column for each group.
struct PredictionColumns {
    const PredictionsRecord* first = nullptr;
    std::vector<std::string> names{};
    std::vector<const std::vector<float>*> columns{};

    explicit PredictionColumns(const Comparison& comparison) {
        for (const SeedGroup& group : comparison.groups) {
            const PredictionsRecord& predictions = comparison.firstRunOf(group).predictions;
            const std::vector<float>& own = group.isTwin ? predictions.twin : predictions.own;
            if (predictions.examples.empty() || own.empty() || own.size() != predictions.targets.size()) continue;
            if (first == nullptr) first = &predictions;
            if (predictions.examples != first->examples || predictions.targets != first->targets) continue;
            names.push_back(group.name);
            columns.push_back(&own);
        }
    }

    /// Returns the largest distance of any column from the first. For classes, that is the number of positions that
    /// differ. For numbers, it is the largest absolute difference, and a NaN is infinitely far from any number.
    double distanceAt(size_t example) const {
        double largest = 0;
        const Answer base = answerAt(*first, *columns.front(), example);
        for (const std::vector<float>* column : columns) {
            double distance = 0;
            for (size_t i = 0; const float value : answerAt(*first, *column, example)) {
                const float other = base[i++];
                if (value == other || (std::isnan(value) && std::isnan(other))) continue;
                const double difference = std::isnan(value - other) ? INFINITY : std::abs(value - other);
                distance = first->areClasses ? distance + 1 : std::max(distance, difference);
            }
            largest = std::max(largest, distance);
        }
        return largest;
    }
};

}  // namespace

std::string describePrediction(const PredictionsRecord& record, const std::vector<float>& column, size_t example) {
    constexpr size_t kMaxNumbersShown = 6;
    const Answer answer = answerAt(record, column, example);
    const auto isLetter = [](const std::string& name) { return name.size() == 1; };
    const bool isText = answer.size() > 1 && std::ranges::any_of(record.classes, isLetter);
    std::vector<std::string> parts;
    for (const float value :
         answer.first(record.areClasses ? answer.size() : std::min(answer.size(), kMaxNumbersShown))) {
        const bool isNamed = record.areClasses && value >= 0 && value < static_cast<float>(record.classes.size());
        parts.push_back(isNamed                 ? record.classes[static_cast<size_t>(value)]
                        : std::abs(value) > 1e4 ? describeQuantity(value)
                                                : fmt::format("{:.6g}", std::isnan(value) ? NAN : value));
    }
    return joined(parts, isText ? "" : " ") + (parts.size() < answer.size() ? " …" : "");
}

Disagreements findDisagreements(const Comparison& comparison, size_t maxRows) {
    const PredictionColumns predictions(comparison);
    if (predictions.columns.size() < 2)
        return {{}, "No two of these were validated on the same examples, with answers short enough to show."};
    std::vector<std::pair<double, size_t>> differing;
    for (size_t example = 0; example < predictions.first->examples.size(); ++example) {
        if (const double distance = predictions.distanceAt(example); distance > 0)
            differing.emplace_back(distance, example);
    }
    std::ranges::stable_sort(differing, std::greater{}, &std::pair<double, size_t>::first);
    const std::string all = counted(std::ssize(predictions.first->examples), "validation example");
    if (differing.empty()) return {{}, fmt::format("They agree on {}, which is all that were kept.", all)};

    Disagreements found{{{"Example", "Target"}},
                        predictions.first->areClasses
                            ? fmt::format("Their predictions differ on {} of {}, such as these:", differing.size(), all)
                            : fmt::format("Of {}, their predictions are furthest apart on these:", all)};
    found.table[0].insert(found.table[0].end(), predictions.names.begin(), predictions.names.end());
    for (const auto& [distance, example] : std::span(differing).first(std::min(maxRows, differing.size()))) {
        found.table.push_back({predictions.first->examples[example],
                               describePrediction(*predictions.first, predictions.first->targets, example)});
        for (const std::vector<float>* column : predictions.columns)
            found.table.back().push_back(describePrediction(*predictions.first, *column, example));
    }
    return found;
}

}  // namespace mantissa
