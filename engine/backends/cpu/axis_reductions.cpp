// Extremes and running sums along one axis.

#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {
namespace {

/// Returns the largest of the values times `sign`, times `sign` again. NaN wins.
float extremeOfRow(const float* values, int64_t count, float sign) {
    return sign * vectorized([=] {
               float best = -std::numeric_limits<float>::infinity();
               int32_t nans = 0;
#pragma omp simd reduction(max : best) reduction(| : nans)
               for (int64_t i = 0; i < count; ++i) {
                   best = sign * values[i] > best ? sign * values[i] : best;
                   nans |= values[i] != values[i] ? 1 : 0;
               }
               return nans != 0 ? std::numeric_limits<float>::quiet_NaN() : best;
           });
}

}  // namespace

Executable KernelFactory::operator()(const Extremum& op) const {
    return [op, sizes = shape(op.x), x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const int64_t length = sizes[1], inner = sizes[2];
        const float sign = op.isMaximum ? 1 : -1;
        parallelFor(sizes[0], length * inner, [&](int64_t, int64_t outer) {
            const float* const in = x.read(at, {outer * length * inner, length * inner}, 0);
            float* const best = scratch(1, inner);
            int32_t* const indices = op.indices == kNoTensor ? nullptr : integersAt(at, op.indices) + outer * inner;
            if (inner == 1 && indices == nullptr) {
                *best = extremeOfRow(in, length, sign);
                return y.write(at, {outer, 1}, best);
            }
            std::copy_n(in, inner, best);
            if (indices != nullptr) std::fill_n(indices, inner, 0);
            for (int32_t k = 1; k < length; ++k) {
                const float* const row = in + k * inner;
                const auto wins = [=](int64_t i) { return math::isNewMax(sign * row[i], sign * best[i]); };
                if (indices != nullptr) forEach(inner, [=](int64_t i) { indices[i] = wins(i) ? k : indices[i]; });
                forEach(inner, [=](int64_t i) { best[i] = wins(i) ? row[i] : best[i]; });
            }
            y.write(at, {outer * inner, inner}, best);
        });
    };
}

Executable KernelFactory::operator()(const CumulativeSum& op) const {
    const bool rounds = op.sumFormat != kFloat64;
    return [op, rounds, rounder = FloatRounder(rounds ? op.sumFormat : kFloat32), sizes = shape(op.x),
            x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const int64_t length = sizes[1], inner = sizes[2];
        parallelFor(sizes[0], length * inner, [&](int64_t, int64_t outer) {
            const Range range{outer * length * inner, length * inner};
            const float* const in = x.read(at, range, 0);
            float* const out = y.outputBuffer(at, range, 1);
            thread_local std::vector<double> sums;
            sums.assign(inner, 0);
            for (int64_t k = 0; k < length; ++k) {
                const int64_t row = (op.reversed ? length - 1 - k : k) * inner;
                for (int64_t i = 0; i < inner; ++i) out[row + i] = static_cast<float>(sums[i] += in[row + i]);
                for (int64_t i = 0; rounds && i < inner; ++i) sums[i] = out[row + i] = rounder.nearest(out[row + i]);
            }
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
