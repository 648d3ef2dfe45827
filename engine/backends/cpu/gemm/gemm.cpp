#include "engine/backends/cpu/gemm/gemm.h"

#include <limits>

#include "engine/backends/cpu/gemm/blocking.h"
#include "engine/backends/cpu/scratch.h"

namespace mantissa::cpu {
namespace {

/// The size in words of a packed block of B (kc x nc), which stays in the L2 cache.
constexpr int64_t kPackedBWords = 48 * 1024;
constexpr int64_t kMaxNc = 1280;
/// The rows that share one packing of B if K has several blocks, and the rows of a transposed A that are packed
/// together.
constexpr int64_t kMc = 1024, kMcTransposed = 192;
/// The size of the block of C that one call of the epilogue gets.
constexpr int64_t kEpilogueElements = 3072, kMaxEpilogueRows = 96;

}  // namespace

const MicroKernel& selectMicroKernel(Storage a, Storage b) {
    const bool areBfloat16 = a == Storage::Bfloat16 && b == Storage::Bfloat16;
    return areBfloat16 && MicroKernel::forBfloat16() != nullptr ? *MicroKernel::forBfloat16()
                                                                : MicroKernel::forFloat32();
}

int64_t kcFor(int64_t steps) {
    constexpr int64_t kMaxUnblocked = 320, kTargetKc = 256;
    return steps <= kMaxUnblocked ? steps : balancedBlockSize(steps, kTargetKc, 16);
}

/// Computes one Partition on one thread: the cache-blocking loops around the micro-kernel.
class Gemm::Worker {
public:
    Worker(const Gemm& whole, const Args& args, const Partition& partition)
        : args_(args), partition_(partition), microKernel_(*whole.microKernel_), a_(whole.a_), b_(whole.b_) {
        a_.values = args.a;
        b_.values = args.b;
    }

    void run() {
        const int64_t kc = kcFor(partition_.steps.count);
        const int64_t nc =
            balancedBlockSize(partition_.columns.count, std::min(kMaxNc, kPackedBWords / kc), microKernel_.nr());
        const bool isSingleKBlock = kc == partition_.steps.count;
        const int64_t mc =
            isSingleKBlock ? partition_.rows.count : balancedBlockSize(partition_.rows.count, kMc, microKernel_.mr());
        forEachBlock(partition_.columns, nc, [&](Range columns) {
            forEachBlock(partition_.rows, mc, [&](Range rows) {
                forEachBlock(partition_.steps, kc,
                             [&](Range steps) { multiplyBlock({rows, steps, columns}, isSingleKBlock); });
            });
        });
    }

private:
    PanelsB packedB(const Partition& part) const {
        // Packing B does not pay if few micro-panels of A read it.
        constexpr int64_t kMaxRowsUnpacked = 4 * kMr;
        if (b_.depthMajor && b_.storage == Storage::Float32 && b_.lines % microKernel_.lanes() == 0 &&
            (part.rows.count <= kMaxRowsUnpacked || b_.lines <= microKernel_.nr())) {
            return microKernel_.inPlace(
                reinterpret_cast<const Word*>(b_.values) + part.steps.first * b_.lines + part.columns.first, b_.lines);
        }
        return b_.packB(
            microKernel_, part.columns, part.steps,
            scratch(kPackedBSlot, GemmOperand::packedBSize(microKernel_, part.columns.count, part.steps.count)));
    }

    Prefetcher prefetcherForNextKBlock(const Partition& part, bool isLastKBlock) const {
        const Range next{part.steps.first + part.steps.count, isLastKBlock ? 0 : part.steps.count};
        Prefetcher prefetcher;
        b_.queuePrefetch(prefetcher, microKernel_, part.columns, next);
        if (a_.depthMajor) a_.queuePrefetch(prefetcher, microKernel_, part.rows, next);
        return prefetcher;
    }

    Prefetcher prefetcherFor(const Partition& part, bool withDestination) const {
        const auto& [rows, steps, columns] = part;
        const auto& [start, elementBytes] = args_.destination;
        Prefetcher prefetcher;
        if (!a_.depthMajor) a_.queuePrefetch(prefetcher, microKernel_, rows, steps);
        if (withDestination && start != nullptr && rows.first + rows.count <= a_.lines) {
            prefetcher.add(start + (rows.first * b_.lines + columns.first) * elementBytes, columns.count * elementBytes,
                           rows.count, b_.lines * elementBytes);
        }
        return prefetcher;
    }

    void multiplyBlock(const Partition& part, bool isSingleKBlock) const {
        const auto& [rows, steps, columns] = part;
        const bool isFirst = steps.first == partition_.steps.first;
        const bool isLast = steps.first + steps.count == partition_.steps.first + partition_.steps.count;
        const int64_t mr = microKernel_.mr();
        const int64_t epilogueRows =
            mr * std::clamp<int64_t>(kEpilogueElements / mr / columns.count, 1, kMaxEpilogueRows / mr);
        // Partial sums stay in scratch. In C they would share cache lines, or prefetched ones, with another thread's.
        const MatrixView<float> partial{
            scratch(kAccumulatorSlot, (isSingleKBlock ? epilogueRows : rows.count) * columns.count), columns.count};
        const MatrixView<float> result = MatrixView<float>{args_.result, b_.lines}.from(0, columns.first);
        const MatrixView<const float> bias = MatrixView<const float>{args_.bias, 0}.from(0, columns.first);
        const PanelsB panelsB = packedB(part);
        Prefetcher forNextKBlock = prefetcherForNextKBlock(part, isLast);
        forEachBlock(
            rows, a_.depthMajor ? balancedBlockSize(rows.count, kMcTransposed, mr) : epilogueRows, [&](Range group) {
                const PanelsA panelsA = a_.packA(microKernel_, group, steps);
                forEachBlock(group, epilogueRows, [&](Range tileRows) {
                    const MatrixView<float> sums = partial.from(isSingleKBlock ? 0 : tileRows.first - rows.first);
                    const MatrixView<float> acc =
                        isLast && args_.result != nullptr ? result.from(tileRows.first) : sums;
                    Prefetcher forNextRows =
                        prefetcherFor({{tileRows.first + tileRows.count, tileRows.count}, steps, columns}, isLast);
                    microKernel_.multiply({panelsA.fromRow(tileRows.first - group.first), panelsB, tileRows.count,
                                           steps.count, columns.count, acc, isFirst ? bias : sums.readOnly()},
                                          forNextKBlock.isDone() ? &forNextRows : &forNextKBlock);
                    if (isLast && args_.epilogue) args_.epilogue(tileRows, columns, acc);
                });
            });
    }

    const Args& args_;
    const Partition& partition_;
    const MicroKernel& microKernel_;
    GemmOperand a_, b_;
};

Gemm::Gemm(const GemmOperand& a, const GemmOperand& b, int64_t threads)
    : a_(a), b_(b), microKernel_(&selectMicroKernel(a.storage, b.storage)) {
    constexpr int64_t kMultiplyAddsPerThread = 1 << 18;
    const int64_t multiplyAdds = a.lines * a.depth * std::max(b.lines, microKernel_->lanes());
    partitionAmong(std::clamp<int64_t>(multiplyAdds / kMultiplyAddsPerThread, 1, threads));
}

// Picks the split of M, N and K with the lowest estimated cost. K is split only if A is transposed, as in a weight
// gradient. In any other GEMM a row of C gets the same bits whatever other rows are in the batch.
void Gemm::partitionAmong(int64_t threads) {
    // The cost, in multiply-adds, of loading a word of A, of packing a word, of reducing one partial sum, and of a row
    // of C that two threads write.
    constexpr int64_t kLoadCost = 3, kPackCost = 6, kReduceCost = 12, kSharedRowCost = 3000;
    const int64_t rows = a_.lines, steps = a_.steps(*microKernel_), columns = b_.lines, width = microKernel_->lanes();
    int64_t bestCost = std::numeric_limits<int64_t>::max(), rowParts = 1, columnParts = 1;
    for (int64_t mSplit = std::min(threads, rows); mSplit >= 1; --mSplit) {
        for (int64_t nSplit = std::min(threads / mSplit, ceilDiv(columns, width)); nSplit >= 1; --nSplit) {
            const int64_t depthSplit = a_.depthMajor ? std::min(steps, threads / mSplit / nSplit) : 1;
            const int64_t m = ceilDiv(rows, mSplit), k = ceilDiv(steps, depthSplit),
                          n = ceilDiv(ceilDiv(columns, width), nSplit) * width;
            const int64_t cost = k * (m * n + m * (a_.depthMajor ? kPackCost : kLoadCost) + n * kPackCost) +
                                 (nSplit > 1 ? kSharedRowCost * m : 0) + (depthSplit > 1 ? kReduceCost * m * n : 0);
            if (cost < bestCost)
                std::tie(bestCost, rowParts, columnParts, splitK_) = std::tuple(cost, mSplit, nSplit, depthSplit);
        }
    }
    // Split further where that costs little, so that idle threads can steal work from a slow one.
    const int64_t m = rows / rowParts, k = steps / splitK_, n = columns / columnParts;
    const auto extraSplit = [&](int64_t length, int64_t shortest) {
        return threads == 1 ? 1 : std::clamp<int64_t>(length / shortest, 1, maxParts() / threads);
    };
    if (splitK_ > 1 && m * n <= kPackedBWords) {
        splitK_ *= extraSplit(k, 2 * kcFor(k));
    } else if (columnParts == 1 && splitK_ == 1 && k * n <= kPackedBWords) {
        rowParts *= extraSplit(m, kMcTransposed);
    } else if (rowParts * splitK_ == 1) {
        columnParts *= extraSplit(n, a_.depthMajor ? 256 : 128);
    }
    partitions_.reserve(rowParts * columnParts * splitK_);
    for (int64_t part = 0; part < rowParts * columnParts * splitK_; ++part) {
        partitions_.push_back({partOf(rows, 1, part / splitK_ / columnParts, rowParts),
                               partOf(steps, 1, part % splitK_, splitK_),
                               partOf(columns, width, part / splitK_ % columnParts, columnParts)});
    }
}

void Gemm::run(const Args& args) const {
    const int64_t size = a_.lines * b_.lines;
    float* const partialSums = splitK_ > 1 ? scratch(kPartialSumsSlot, splitK_ * size) : nullptr;
    parallelFor(std::ssize(partitions_), kElementsPerThread, [&](int64_t, int64_t index) {
        if (partialSums == nullptr) return Worker(*this, args, partitions_[index]).run();
        const int64_t part = index % splitK_;
        const Args partial{args.a, args.b, part == 0 ? args.bias : nullptr, partialSums + part * size, {}};
        Worker(*this, partial, partitions_[index]).run();
    });
    if (partialSums != nullptr) reduceSplitK(args, partialSums);
}

void Gemm::reduceSplitK(const Args& args, float* partialSums) const {
    const int64_t columns = b_.lines, size = a_.lines * columns;
    parallelRanges(size, columns * ceilDiv(kBlock, columns), [&](int64_t, Range range) {
        float* const acc = (args.result != nullptr ? args.result : partialSums) + range.first;
        for (int64_t part = 1; part < splitK_; ++part) {
            forEach(range.count,
                    [acc, partial = part == 1 ? partialSums + range.first : acc,
                     addend = partialSums + part * size + range.first](int64_t i) { acc[i] = partial[i] + addend[i]; });
        }
        if (args.epilogue) args.epilogue({range.first / columns, range.count / columns}, {0, columns}, {acc, columns});
    });
}

}  // namespace mantissa::cpu
