#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

using Histogram = ExponentHistogram;

struct alignas(kCacheLineBytes) PartialHistogram {
    std::array<int32_t, Histogram::kCounts> counts{};
    double sumSquares = 0, flushedSquares = 0;
};

/// Returns the bits of the smallest float that is at least `limit`. Magnitudes compare as their bits do.
int32_t bitsOfAtLeast(double limit) {
    const auto nearest = static_cast<float>(limit);
    return std::bit_cast<int32_t>(nearest) + (nearest < limit ? 1 : 0);
}

/// Adds bins from `lowest` to `highest` to the counts, and passes over any others.
void countBins(const int16_t* bins, int64_t count, int32_t lowest, int32_t highest, PartialHistogram& partial) {
    // Increments of one counter wait for each other, so a few exponents are counted faster in a SIMD pass each.
    constexpr int32_t kMostPasses = 32;
    if (highest - lowest >= kMostPasses) {
        for (int64_t i = 0; i < count; ++i) partial.counts[bins[i]] += bins[i] <= highest ? 1 : 0;
        return;
    }
    vectorized([=, counts = partial.counts.data()] {
        for (auto bin = static_cast<int16_t>(lowest), last = static_cast<int16_t>(highest); bin <= last; ++bin) {
            int16_t found = 0;
            for (int64_t i = 0; i < count; ++i) found = static_cast<int16_t>(found + (bins[i] == bin ? 1 : 0));
            counts[bin] += found;
        }
    });
}

/// Adds at most kBlock values to `partial`.
void countBlock(const Histogram::Limits& limits, const float* values, int64_t count, PartialHistogram& partial) {
    constexpr int32_t kInfinity = 0x7F80'0000, kSmallestNormal = 0x80'0000, kMantissaBits = 23, kBias = 127;
    std::array<int16_t, kBlock> bins;
    std::array<float, kBlock> finite;
    const auto [lowest, highest] = vectorized([=, &partial, binOf = bins.data(), sizeOf = finite.data(),
                                               minNonZero = bitsOfAtLeast(limits.minNonZero),
                                               minNormal = bitsOfAtLeast(limits.minNormal),
                                               minOverflow = bitsOfAtLeast(limits.minOverflow)] {
        int32_t zeros = 0, notFinite = 0, overflowed = 0, small = 0, zeroed = 0, low = Histogram::kZeros, high = 0;
        for (int64_t i = 0; i < count; ++i) {
            const int32_t given = std::bit_cast<int32_t>(values[i]) & INT32_MAX, bits = given < kInfinity ? given : 0;
            // A subnormal's bits, taken as an integer, have the exponent that is its bin.
            const int32_t scaled = std::bit_cast<int32_t>(static_cast<float>(bits));
            const int32_t exponent = (bits < kSmallestNormal ? scaled >> kMantissaBits
                                                             : (bits >> kMantissaBits) - Histogram::kLowestExponent) -
                                     kBias;
            const int32_t bin = bits == 0 ? Histogram::kZeros : exponent;
            binOf[i] = static_cast<int16_t>(bin);
            sizeOf[i] = std::bit_cast<float>(bits);
            low = std::min(low, bin);
            high = std::max(high, exponent);
            zeros += given == 0 ? 1 : 0;
            notFinite += given >= kInfinity ? 1 : 0;
            overflowed += bits >= minOverflow ? 1 : 0;
            small += ((bits > 0) & (bits < minNormal)) ? 1 : 0;
            zeroed += ((bits > 0) & (bits < minNonZero)) ? 1 : 0;
        }
        partial.counts[Histogram::kZeros] += zeros;
        partial.counts[Histogram::kNotFinite] += notFinite;
        partial.counts[Histogram::kOverflowed] += overflowed;
        partial.counts[Histogram::kSubnormal] += small - zeroed;
        partial.counts[Histogram::kFlushed] += zeroed;
        const auto squaresBelow = [=](int32_t limit) {
            return simdSum<double>(count, [=](int64_t i) {
                const double size = std::bit_cast<int32_t>(sizeOf[i]) < limit ? sizeOf[i] : 0;
                return size * size;
            });
        };
        partial.sumSquares += squaresBelow(kInfinity);
        if (zeroed > 0) partial.flushedSquares += squaresBelow(minNonZero);
        return std::pair(low, high);
    });
    countBins(bins.data(), count, lowest, highest, partial);
}

}  // namespace

Executable KernelFactory::operator()(const ExponentHistogram& op) const {
    return [op, x = accessor(op.x)](Addresses at) {
        thread_local std::vector<PartialHistogram> reusedPartials;
        std::vector<PartialHistogram>& partials = reusedPartials;
        partials.assign(maxParts(), {});
        parallelRanges(x.size(), kBlock, [&](int64_t part, Range range) {
            countBlock(op.limits, x.read(at, range, 0), range.count, partials[part]);
        });
        int32_t* const counts = integersAt(at, op.counts);
        double* const squares = hostScalarsAt(at, op.sumOfSquares);
        std::fill_n(counts, ExponentHistogram::kCounts, 0);
        squares[0] = squares[1] = 0;
        for (const PartialHistogram& partial : partials) {
            std::transform(partial.counts.begin(), partial.counts.end(), counts, counts, std::plus{});
            squares[0] += partial.sumSquares;
            squares[1] += partial.flushedSquares;
        }
    };
}

Executable KernelFactory::operator()(const StridedSample& op) const {
    return [op, from = tensors_[op.x], y = accessor(op.y)](Addresses at) {
        const Elements x(from, at[op.x]);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            float* const out = y.outputBuffer(at, range, 0);
            for (int64_t i = 0; i < range.count; ++i) out[i] = static_cast<float>(x[op.sourceOf(range.first + i)]);
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
