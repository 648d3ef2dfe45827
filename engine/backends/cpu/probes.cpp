#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// Adjacent values mostly share an exponent, and increments of one counter would wait for each other, so consecutive
/// values are counted in separate tables.
constexpr int64_t kTables = 4;

struct PartialHistogram {
    std::array<std::array<int32_t, ExponentHistogram::kCounts>, kTables> counts{};
    double sumSquares = 0, flushedSquares = 0;
};

/// Writes each value's histogram bin to `bins`, and adds the overflow, subnormal and flush counts and the sums of
/// squares to `partial`. It works in double, where float32's subnormals are normal.
void classify(const ExponentHistogram::Limits& limits, const float* values, int64_t count, int32_t* bins,
              PartialHistogram& partial) {
    vectorized([=, &partial] {
        constexpr int64_t kBias = 1023, kNonFiniteExponent = 2047;
        int64_t overflowed = 0, small = 0, zeroed = 0;
        double sumSquares = 0, flushedSquares = 0;
#pragma omp simd reduction(+ : overflowed, small, zeroed, sumSquares, flushedSquares)
        for (int64_t i = 0; i < count; ++i) {
            const double magnitude = std::abs(static_cast<double>(values[i]));
            const auto exponent = static_cast<int64_t>(std::bit_cast<uint64_t>(magnitude) >> 52U);
            const double size = exponent == kNonFiniteExponent ? 0 : magnitude;
            bins[i] = static_cast<int32_t>(exponent == 0 ? ExponentHistogram::kZeros
                                           : exponent == kNonFiniteExponent
                                               ? ExponentHistogram::kNotFinite
                                               : exponent - kBias - ExponentHistogram::kLowestExponent);
            overflowed += size >= limits.minOverflow ? 1 : 0;
            small += ((size > 0) & (size < limits.minNormal)) ? 1 : 0;
            zeroed += ((size > 0) & (size < limits.minNonZero)) ? 1 : 0;
            sumSquares += size * size;
            flushedSquares += size < limits.minNonZero ? size * size : 0;
        }
        partial.counts[0][ExponentHistogram::kOverflowed] += static_cast<int32_t>(overflowed);
        partial.counts[0][ExponentHistogram::kSubnormal] += static_cast<int32_t>(small - zeroed);
        partial.counts[0][ExponentHistogram::kFlushed] += static_cast<int32_t>(zeroed);
        partial.sumSquares += sumSquares;
        partial.flushedSquares += flushedSquares;
    });
}

}  // namespace

Executable KernelFactory::operator()(const ExponentHistogram& op) const {
    return [op, x = accessor(op.x)](Addresses at) {
        thread_local std::vector<PartialHistogram> reusedPartials;
        std::vector<PartialHistogram>& partials = reusedPartials;
        partials.assign(maxParts(), {});
        parallelRanges(x.size(), kBlock, [&](int64_t part, Range range) {
            std::array<int32_t, kBlock> bins;
            classify(op.limits, x.read(at, range, 0), range.count, bins.data(), partials[part]);
            for (int64_t i = 0; i < range.count; ++i) ++partials[part].counts[i % kTables][bins[i]];
        });
        int32_t* const counts = integersAt(at, op.counts);
        double* const squares = hostScalarsAt(at, op.sumOfSquares);
        std::fill_n(counts, ExponentHistogram::kCounts, 0);
        squares[0] = squares[1] = 0;
        for (const PartialHistogram& partial : partials) {
            for (const auto& table : partial.counts)
                std::transform(table.begin(), table.end(), counts, counts, std::plus{});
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
