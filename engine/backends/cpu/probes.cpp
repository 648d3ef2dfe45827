#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// Neighbours mostly share an exponent, and each would wait for the other's count if they shared a table too.
constexpr int64_t kTables = 4;

struct Tally {
    std::array<std::array<int32_t, ExponentHistogram::kCounts>, kTables> counts{};
    double all = 0, flushed = 0;
};

/// Everything but the counts by place, and the place of each value. Float32's subnormals are normal as doubles.
void classify(const ExponentHistogram::Limits& limits, const float* values, int64_t count, int32_t* places,
              Tally& tally) {
    vectorised([=, &tally] {
        constexpr int64_t kBias = 1023, kTopField = 2047;
        int64_t overflowed = 0, small = 0, zeroed = 0;
        double all = 0, flushed = 0;
#pragma omp simd reduction(+ : overflowed, small, zeroed, all, flushed)
        for (int64_t i = 0; i < count; ++i) {
            const double magnitude = std::abs(static_cast<double>(values[i]));
            const auto field = static_cast<int64_t>(std::bit_cast<uint64_t>(magnitude) >> 52U);
            const double size = field == kTopField ? 0 : magnitude;
            places[i] = static_cast<int32_t>(field == 0           ? ExponentHistogram::kZeros
                                             : field == kTopField ? ExponentHistogram::kNotFinite
                                                                  : field - kBias - ExponentHistogram::kLowestExponent);
            overflowed += size >= limits.overflows ? 1 : 0;
            small += ((size > 0) & (size < limits.isNormal)) ? 1 : 0;
            zeroed += ((size > 0) & (size < limits.survives)) ? 1 : 0;
            all += size * size;
            flushed += size < limits.survives ? size * size : 0;
        }
        tally.counts[0][ExponentHistogram::kOverflowed] += static_cast<int32_t>(overflowed);
        tally.counts[0][ExponentHistogram::kSubnormal] += static_cast<int32_t>(small - zeroed);
        tally.counts[0][ExponentHistogram::kFlushed] += static_cast<int32_t>(zeroed);
        tally.all += all;
        tally.flushed += flushed;
    });
}

}  // namespace

Executable KernelMaker::operator()(const ExponentHistogram& op) const {
    return [op, x = port(op.x)](Addresses at) {
        thread_local std::vector<Tally> shared;
        std::vector<Tally>& tallies = shared;
        tallies.assign(maxParts(), {});
        parallelRanges(x.size(), kBlock, [&](int64_t part, Range range) {
            std::array<int32_t, kBlock> places;
            classify(op.limits, x.read(at, range, 0), range.count, places.data(), tallies[part]);
            for (int64_t i = 0; i < range.count; ++i) ++tallies[part].counts[i % kTables][places[i]];
        });
        int32_t* const counts = integersAt(at, op.counts);
        double* const squares = figuresAt(at, op.squares);
        std::fill_n(counts, ExponentHistogram::kCounts, 0);
        squares[0] = squares[1] = 0;
        for (const Tally& tally : tallies) {
            for (const auto& table : tally.counts)
                std::transform(table.begin(), table.end(), counts, counts, std::plus{});
            squares[0] += tally.all;
            squares[1] += tally.flushed;
        }
    };
}

Executable KernelMaker::operator()(const StridedSample& op) const {
    return [op, from = tensors_[op.x], y = port(op.y)](Addresses at) {
        const Elements x(from, at[op.x]);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            float* const out = y.prepare(at, range, 0);
            for (int64_t i = 0; i < range.count; ++i) out[i] = static_cast<float>(x[(range.first + i) * op.stride]);
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
