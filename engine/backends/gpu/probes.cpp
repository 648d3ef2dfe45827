#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const ExponentHistogram& op) {
    // A table takes as long to clear as that many elements take to count.
    constexpr Index kMostParts = 8192;
    const Index parts = std::clamp<Index>(size(op.x) / ExponentHistogram::kCounts, 1, kMostParts);
    auto* const tables = scratchOf<int32_t>(int64_t{parts} * ExponentHistogram::kCounts);
    reduce(Tiling::of(1, parts, false, 1), Tabulating{op, size(op.x), parts, in(op.x), tables, at<double>(op.squares)});
    reduce(Tiling::of(ExponentHistogram::kCounts, parts, false), SummingTables{parts, tables, at<int32_t>(op.counts)});
}

void Launcher::operator()(const StridedSample& op) {
    inArithmetic(
        [&]<class T>(T) { forEach(size(op.y), Picking<T>{static_cast<Index>(op.stride), in(op.x), out(op.y)}); });
}

}  // namespace mantissa::gpu
