#include "engine/diagnostics/preview/image_statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace mantissa {

ImageErrorStats ImageErrorStats::between(const FloatImage& reference, const FloatImage& variant) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const float *const expected = reference.values.data(), *const actual = variant.values.data();
    const size_t count = reference.values.size();
    float maxError = 0, low = kInfinity, high = -kInfinity;
    double sum = 0;
    uint32_t finitePairs = 0;
#pragma omp simd reduction(max : maxError, high) reduction(min : low) reduction(+ : sum, finitePairs)
    for (size_t i = 0; i < count; ++i) {
        const float value = expected[i], distance = std::abs(actual[i] - value);
        const bool isCompared = distance < kInfinity, isFinite = std::abs(value) < kInfinity;
        const float error = isCompared ? distance : 0, below = isFinite ? value : kInfinity,
                    above = isFinite ? value : -kInfinity;
        maxError = error > maxError ? error : maxError;
        low = below < low ? below : low;
        high = above > high ? above : high;
        sum += static_cast<double>(error) * error;
        finitePairs += isCompared ? 1 : 0;
    }
    return {maxError, sum, finitePairs, static_cast<int64_t>(count) - finitePairs, low, high};
}

void ImageErrorStats::operator+=(const ImageErrorStats& other) {
    largest = std::max(largest, other.largest);
    squares += other.squares;
    compared += other.compared;
    notFinite += other.notFinite;
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
}

double ImageErrorStats::psnr(double peak) const {
    if (squares == 0) return std::numeric_limits<double>::infinity();
    return 10 * std::log10(peak * peak * static_cast<double>(compared) / squares);
}

// Uses a bitmap with one bit for each float32, allocated a page at a time for each sign and exponent that occurs.
int64_t countLevels(std::span<const FloatImage* const> images) {
    constexpr uint32_t kMantissaBits = 23, kMantissaMask = (1U << kMantissaBits) - 1, kWordBits = 64;
    std::array<std::vector<uint64_t>, 512> pages;
    int64_t count = 0;
    for (const FloatImage* image : images) {
        for (const float value : image->values) {
            if (!std::isfinite(value)) continue;
            const auto bits = std::bit_cast<uint32_t>(value == 0 ? 0.0F : value);
            std::vector<uint64_t>& page = pages[bits >> kMantissaBits];
            if (page.empty()) page.resize((kMantissaMask + 1) / kWordBits);
            uint64_t& word = page[(bits & kMantissaMask) / kWordBits];
            const uint64_t bit = uint64_t{1} << (bits % kWordBits);
            count += (word & bit) == 0 ? 1 : 0;
            word |= bit;
        }
    }
    return count;
}

}  // namespace mantissa
