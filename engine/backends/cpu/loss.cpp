#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// A vectorised math::scoreRow() for the common case: sparse categorical cross-entropy from finite logits, with a valid
/// class index and no label smoothing. Returns nothing for any other row.
std::optional<math::RowScore> scoreLogits(const FusedLoss& function, const math::LossRow<float>& row) {
    if (function.kind != FusedLossKind::SparseCrossentropy || !function.fromLogits || function.labelSmoothing != 0)
        return std::nullopt;
    if (!(row.target[0] >= 0 && row.target[0] < static_cast<float>(row.width))) return std::nullopt;
    return vectorized([x = row.prediction, dx = row.gradient, width = static_cast<int32_t>(row.width),
                       label = static_cast<int32_t>(row.target[0])]() -> std::optional<math::RowScore> {
        float maxLogit = x[0], nonFinite = 0;
#pragma omp simd reduction(max : maxLogit) reduction(+ : nonFinite)
        for (int32_t i = 0; i < width; ++i) {
            maxLogit = x[i] > maxLogit ? x[i] : maxLogit;
            nonFinite += 0 * (x[i] + x[i]);  // This also gives NaN if the difference of two logits could overflow.
        }
        if (nonFinite != 0) return std::nullopt;
        int32_t predicted = width;
        for (int32_t i = 0; i < width; ++i) predicted = std::min(predicted, x[i] == maxLogit ? i : width);
        simdFor(width, [=](int64_t i) { dx[i] = math::expOfMinus(maxLogit - x[i]); });
        dx[predicted] = 0;
        const auto others = simdSum<float>(width, [=](int64_t i) { return dx[i]; });
        simdFor(width, [=](int64_t i) { dx[i] /= 1 + others; });
        dx[label] -= 1;
        dx[predicted] = (predicted == label ? -others : 1) / (1 + others);
        return math::RowScore{.loss = std::log1p(others) - (x[label] - maxLogit),
                              .accuracy = predicted == label ? 1.0 : 0.0,
                              .counted = 1};
    });
}

}  // namespace

Executable KernelFactory::operator()(const Loss& op) const {
    return [op, width = shape(op.x).back(), x = accessor(op.x), target = accessor(op.target), dx = accessor(op.dx),
            maskSize = op.mask == kNoTensor ? 1 : tensors_[op.mask].size(),
            sums = std::vector<CacheLinePadded<math::RowScore>>(maxParts())](Addresses at) mutable {
        const int64_t rows = x.size() / width, targetWidth = target.size() / rows;
        const int32_t* const mask = integersAt(at, op.mask);
        const int64_t counted =
            mask == nullptr ? rows : (maskSize - std::count(mask, mask + maskSize, 0)) * (rows / maskSize);
        const double factor =
            op.weight * stepScalarsAt(at, op.scalars).lossScale / static_cast<double>(std::max<int64_t>(counted, 1));
        std::ranges::fill(sums, CacheLinePadded<math::RowScore>{});
        parallelFor(rows, width, [&](int64_t part, int64_t index) {
            const Range range{index * width, width};
            const math::LossRow<float> row{x.read(at, range, 0), target.read(at, {index * targetWidth, targetWidth}, 1),
                                           scratch(2, width), width};
            if (mask == nullptr || mask[index / (rows / maskSize)] != 0) {
                const std::optional<math::RowScore> fast = scoreLogits(op.function, row);
                sums[part].value += fast ? *fast : vectorized([=] { return math::scoreRow(op.function, row); });
            } else {
                sums[part].value += math::scoreMaskedRow(op.function, row);
            }
            if (!dx.exists()) return;
            forEach(width, [=](int64_t i) { row.gradient[i] = static_cast<float>(row.gradient[i] * factor); });
            dx.write(at, range, row.gradient);
        });
        math::RowScore total;
        for (const auto& sum : sums) total += sum.value;
        *reinterpret_cast<math::RowScore*>(at[op.score]) = total.mean(static_cast<double>(rows));
    };
}

}  // namespace mantissa::cpu
