#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const ExponentHistogram& op) {
    // Clearing a partial histogram costs as much as counting one element per bin, so each gets at least that many.
    constexpr Index kMaxParts = 8192;
    const Index parts = std::clamp<Index>(size(op.x) / ExponentHistogram::kCounts, 1, kMaxParts);
    auto* const histograms = scratchArray<int32_t>(int64_t{parts} * ExponentHistogram::kCounts);
    reduce(ReduceConfig::of(1, parts, false, 1),
           PartialHistogramsKernel{op, size(op.x), parts, in(op.x), histograms, at<double>(op.sumOfSquares)});
    reduce(ReduceConfig::of(ExponentHistogram::kCounts, parts, false),
           MergeHistogramsKernel{parts, histograms, at<int32_t>(op.counts)});
}

void Launcher::operator()(const StridedSample& op) {
    dispatchComputeType([&]<class T>(T) { forEach(size(op.y), StridedSampleKernel<T>{op, in(op.x), out(op.y)}); });
}

}  // namespace mantissa::gpu
