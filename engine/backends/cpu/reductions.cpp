#include <numeric>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"
#include "engine/backends/reference/reference_backend.h"

namespace mantissa::cpu {
namespace {

/// Returns the sum of term(x) over a tensor, in double. `sums` has room for one partial sum per parallel part.
template <class Term>
double sumOver(const FloatAccessor& x, Addresses at, std::vector<double>& sums, const Term& term) {
    std::ranges::fill(sums, 0);
    parallelRanges(x.size(), 4 * kBlock, [&](int64_t part, Range range) {
        sums[part] += vectorized([term, in = x.read(at, range, 0), count = range.count] {
            return simdSum<double>(count, [=](int64_t i) { return term(in[i]); });
        });
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// The largest magnitude that each parallel part has seen. Magnitudes compare as their bit patterns do, with NaN above
/// infinity.
class PartialAmax {
public:
    void add(int64_t part, const float* values, int64_t count) {
        const int32_t amax = vectorized([=] {
            int32_t largest = 0;
            for (int64_t i = 0; i < count; ++i)
                largest = std::max(largest, std::bit_cast<int32_t>(std::abs(values[i])));
            return largest;
        });
        if (amax > bits_[part]) bits_[part] = amax;
    }

    /// Returns the largest of all, and starts again.
    float take() {
        const auto amax = std::bit_cast<float>(std::ranges::max(bits_));
        std::ranges::fill(bits_, 0);
        return amax;
    }

private:
    std::vector<int32_t> bits_ = std::vector<int32_t>(maxParts());
};

}  // namespace

Executable KernelFactory::operator()(const Penalty& op) const {
    return [op, x = accessor(op.x), y = accessor(op.y), dx = accessor(op.dx),
            sums = std::vector<double>(maxParts())](Addresses at) mutable {
        const auto loss = static_cast<float>(sumOver(
            x, at, sums, [regularizer = op.regularizer](double value) { return math::penalty(regularizer, value); }));
        y.write(at, {0, 1}, &loss);
        if (!dx.exists()) return;
        const double scale = stepScalarsAt(at, op.scalars).lossScale;
        const auto l1 = static_cast<float>(op.regularizer.l1 * scale),
                   l2 = static_cast<float>(op.regularizer.l2 * scale);
        parallelRanges(x.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            float* const out = dx.outputBuffer(at, range, 1);
            forEach(range.count, [=](int64_t i) { out[i] = math::penaltyGradient(l1, l2, in[i]); });
            dx.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const SquareSum& op) const {
    std::vector<FloatAccessor> terms;
    terms.reserve(op.terms.size());
    for (const TensorId term : op.terms) terms.push_back(accessor(term));
    return [terms, y = op.y, sums = std::vector<double>(maxParts())](Addresses at) mutable {
        double total = 0;
        for (const FloatAccessor& term : terms) total += sumOver(term, at, sums, [](double x) { return x * x; });
        *hostScalarsAt(at, y) = total;
    };
}

Executable KernelFactory::operator()(const Amax& op) const {
    return [y = op.y, x = accessor(op.x), amax = PartialAmax()](Addresses at) mutable {
        parallelRanges(x.size(), 4 * kBlock,
                       [&](int64_t part, Range range) { amax.add(part, x.read(at, range, 0), range.count); });
        *hostScalarsAt(at, y) = amax.take();
    };
}

Executable KernelFactory::fusedMeasuredCast(std::span<const Operation> operations) const {
    if (operations.size() < 3) return {};
    const auto* const cast = std::get_if<Map>(operations.data());
    const auto *const before = std::get_if<Amax>(&operations[1]), *const after = std::get_if<Amax>(&operations[2]);
    if (cast == nullptr || before == nullptr || after == nullptr || !cast->function.isIdentity() ||
        before->x != cast->x || after->x != cast->y || !tensors_[cast->x].isReal())
        return {};
    return [x = accessor(cast->x), y = accessor(cast->y), peak = before->y, roundedPeak = after->y,
            amax = PartialAmax()](Addresses at) mutable {
        parallelRanges(x.size(), kBlock, [&](int64_t part, Range range) {
            const float* const values = x.read(at, range, 0);
            amax.add(part, values, range.count);
            y.write(at, range, values);
        });
        // Rounding to nearest keeps the order of magnitudes.
        float largest = amax.take();
        *hostScalarsAt(at, peak) = largest;
        y.round(&largest, &largest, 1);
        *hostScalarsAt(at, roundedPeak) = largest;
    };
}

Executable KernelFactory::operator()(const Distance& op) const {
    using Squares = std::pair<double, double>;
    return [y = op.y, x = accessor(op.x), reference = accessor(op.reference),
            sums = std::vector<Squares>(maxParts())](Addresses at) mutable {
        std::ranges::fill(sums, Squares{});
        parallelRanges(x.size(), 4 * kBlock, [&](int64_t part, Range range) {
            const auto [errorSquares, referenceSquares] =
                vectorized([a = x.read(at, range, 0), b = reference.read(at, range, 1), count = range.count] {
                    double differences = 0, references = 0;
#pragma omp simd reduction(+ : differences, references)
                    for (int64_t i = 0; i < count; ++i) {
                        const double wide = b[i], difference = a[i] - wide;
                        differences += difference * difference;
                        references += wide * wide;
                    }
                    return Squares{differences, references};
                });
            sums[part].first += errorSquares;
            sums[part].second += referenceSquares;
        });
        double* const result = hostScalarsAt(at, y);
        result[0] = result[1] = 0;
        for (const auto& [errorSquares, referenceSquares] : sums) {
            result[0] += errorSquares;
            result[1] += referenceSquares;
        }
    };
}

Executable KernelFactory::operator()(const CheckFinite& op) const {
    return [op = Operation(op), tensors = tensors_](Addresses at) { runOnReference(op, tensors, at); };
}

}  // namespace mantissa::cpu
