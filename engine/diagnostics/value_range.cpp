#include "engine/diagnostics/value_range.h"

#include <mutex>
#include "engine/diagnostics/skip_cause.h"
#include "engine/ops/open_file.h"

namespace mantissa {
namespace {

template <class Number>
ValueRange measureValueRange(const std::vector<Number>& values, size_t first, size_t stride) {
    ValueRange range;
    // The shifted-data algorithm: sum the distances from the first value, which keeps their digits where the mean is
    // far from zero.
    double origin = 0, sum = 0, squares = 0, count = 0;
    for (size_t i = first; i < values.size(); i += stride) {
        const auto value = static_cast<double>(values[i]);
        if constexpr (std::is_floating_point_v<Number>) {
            if (!std::isfinite(value)) {
                ++range.notFinite;
                continue;
            }
            range.allIntegers = range.allIntegers && value == std::floor(value);
        }
        if (count++ == 0) origin = value;
        range.lowest = std::min(range.lowest, value);
        range.highest = std::max(range.highest, value);
        sum += value - origin;
        squares += (value - origin) * (value - origin);
    }
    if (count == 0) return range;
    range.mean = origin + sum / count;
    range.deviation = std::sqrt(std::max(0.0, squares / count - (sum / count) * (sum / count)));
    return range;
}

}  // namespace

ValueRange rangeOf(const Array& array, int64_t first, int64_t stride) {
    // A few values of a large file are not worth reading all of it for.
    if (constexpr int64_t kSparse = 4096; stride > kSparse && std::holds_alternative<FileElements>(array.values)) {
        std::vector<double> sample;
        for (int64_t i = first; i < array.size(); i += stride) sample.push_back(array.at(i));
        return measureValueRange(sample, 0, 1);
    }
    return visitValues([&](const auto& values) { return measureValueRange(values, first, stride); }, array.values);
}

double magnitudeOf(const Array& array) {
    const auto* const elements = std::get_if<FileElements>(&array.values);
    if (elements == nullptr) return rangeOf(array).magnitude();
    static std::mutex mutex;
    static std::map<std::tuple<uint64_t, uint64_t, int64_t>, double> known;
    const std::scoped_lock lock(mutex);
    const std::tuple key(elements->file->id(), elements->offset, elements->count);
    if (known.contains(key)) return known.at(key);
    double largest = 0;
    forEachPart(array.values, [&](const Array::Values& part) {
        visitValues(
            [&](const auto& values) {
                for (const double value : values) {
                    if (std::abs(value) > largest && std::isfinite(value)) largest = std::abs(value);
                }
            },
            part);
    });
    return known[key] = largest;
}

ValueRange rangeOfFeatures(const Array& rows) {
    constexpr int64_t kMinRows = 10;
    ValueRange range = rangeOf(rows);
    if (range.allIntegers || rows.shape.size() != 2 || rows.rows() < kMinRows) return range;
    const int64_t width = rows.shape[1];
    std::vector<int64_t> nonIntegerCounts(width);
    std::vector<double> maxMagnitudes(width);
    for (int64_t row = 0; row < rows.rows(); ++row) {
        for (int64_t i = 0; i < width; ++i) {
            const double magnitude = std::abs(rows.at(row * width + i));
            if (magnitude != std::floor(magnitude) || std::isinf(magnitude)) {
                ++nonIntegerCounts[i];
            } else {
                maxMagnitudes[i] = std::max(maxMagnitudes[i], magnitude);
            }
        }
    }
    // A column counts as integers if at most a tenth of it is not, since missing cells are filled with the mean.
    for (int64_t i = 0; i < width; ++i) {
        if (10 * nonIntegerCounts[i] <= rows.rows())
            range.integerFeatures.emplace_back(maxMagnitudes[i], rangeOf(rows, i, width).deviation);
    }
    return range;
}

std::string describe(const ValueRange& range) {
    const auto shown = [](double value) { return (value < 0 ? "-" : "") + describeMagnitude(std::abs(value)); };
    return range.empty() ? "nothing finite" : shown(range.lowest) + " to " + shown(range.highest);
}

}  // namespace mantissa
