#include "engine/backends/cpu/gemm/gemm.h"

#include <limits>

#include "engine/backends/cpu/scratch.h"

namespace mantissa::cpu {
namespace {

/// Of the packed right operand, which stays in the second-level cache.
constexpr int64_t kPanelWords = 1 << 16;
constexpr int64_t kMostColumns = 1280;
/// Rows whose sums stay there from chunk to chunk, and rows that are transposed together.
constexpr int64_t kRowsKept = 384, kRowsTransposed = 192;
/// Sums that are handed over together.
constexpr int64_t kSumsFinished = 3072, kMostRowsFinished = 96;

int64_t partsOf(int64_t length, int64_t each) {
    return (length + each - 1) / each;
}

/// The least multiple of `unit` that covers `length` in as few parts as `most` would.
int64_t evenLength(int64_t length, int64_t most, int64_t unit) {
    return partsOf(partsOf(length, partsOf(length, std::max(unit, most / unit * unit))), unit) * unit;
}

template <class Visit>
void inParts(Range whole, int64_t each, const Visit& visit) {
    for (int64_t done = 0; done < whole.count; done += each)
        visit(Range{whole.first + done, std::min(each, whole.count - done)});
}

/// One of so many parts of a length, each a multiple of `unit` but the last.
Range partOf(int64_t length, int64_t unit, int64_t part, int64_t parts) {
    const auto startOf = [&](int64_t index) { return std::min(length, partsOf(length, unit) * index / parts * unit); };
    return {startOf(part), startOf(part + 1) - startOf(part)};
}

}  // namespace

const MicroKernel& tilerFor(const GemmOperand& left, const GemmOperand& right) {
    const bool arePairs = left.storage == Storage::Bfloat16 && right.storage == Storage::Bfloat16;
    return arePairs && MicroKernel::ofPairs() != nullptr ? *MicroKernel::ofPairs() : MicroKernel::ofFloats();
}

int64_t chunkOf(int64_t steps) {
    constexpr int64_t kLongestWhole = 320, kUsual = 256;
    return steps <= kLongestWhole ? steps : evenLength(steps, kUsual, 16);
}

/// One thread's share.
class Gemm::Worker {
public:
    Worker(const Gemm& whole, const Job& job, const Share& share)
        : job_(job), share_(share), tiler_(*whole.tiler_), left_(whole.left_), right_(whole.right_) {
        left_.values = job.left;
        right_.values = job.right;
    }

    void run() {
        const int64_t chunk = chunkOf(share_.steps.count);
        const int64_t columnsTogether =
            evenLength(share_.columns.count, std::min(kMostColumns, kPanelWords / chunk), tiler_.panelWidth());
        const bool isWhole = chunk == share_.steps.count;
        const int64_t rowsTogether =
            isWhole ? share_.rows.count : evenLength(share_.rows.count, kRowsKept, tiler_.stripRows());
        inParts(share_.columns, columnsTogether, [&](Range columns) {
            inParts(share_.rows, rowsTogether, [&](Range rows) {
                inParts(share_.steps, chunk, [&](Range steps) { addChunk({rows, steps, columns}, isWhole); });
            });
        });
    }

private:
    Panels panelsOf(const Share& part) const {
        // A copy does not pay where few strips read it.
        constexpr int64_t kMostRowsInPlace = 4 * kStripRows;
        if (right_.byTerms && right_.storage == Storage::Float32 && right_.lines % tiler_.lanes() == 0 &&
            (part.rows.count <= kMostRowsInPlace || right_.lines <= tiler_.panelWidth())) {
            return tiler_.inPlace(
                reinterpret_cast<const Word*>(right_.values) + part.steps.first * right_.lines + part.columns.first,
                right_.lines);
        }
        return right_.panels(
            tiler_, part.columns, part.steps,
            scratch(kPanelsSlot, GemmOperand::roomForPanels(tiler_, part.columns.count, part.steps.count)));
    }

    Prefetcher fetcherAfter(const Share& part, bool isLastChunk) const {
        const Range next{part.steps.first + part.steps.count, isLastChunk ? 0 : part.steps.count};
        Prefetcher fetcher;
        right_.announce(fetcher, tiler_, part.columns, next);
        if (left_.byTerms) left_.announce(fetcher, tiler_, part.rows, next);
        return fetcher;
    }

    Prefetcher fetcherFor(const Share& part, bool withDestination) const {
        const auto& [rows, steps, columns] = part;
        const auto& [start, bytesEach] = job_.destination;
        Prefetcher fetcher;
        if (!left_.byTerms) left_.announce(fetcher, tiler_, rows, steps);
        if (withDestination && start != nullptr && rows.first + rows.count <= left_.lines) {
            fetcher.add(start + (rows.first * right_.lines + columns.first) * bytesEach, columns.count * bytesEach,
                        rows.count, right_.lines * bytesEach);
        }
        return fetcher;
    }

    void addChunk(const Share& part, bool isWhole) const {
        const auto& [rows, steps, columns] = part;
        const bool isFirst = steps.first == share_.steps.first;
        const bool isLast = steps.first + steps.count == share_.steps.first + share_.steps.count;
        const int64_t strip = tiler_.stripRows();
        const int64_t finished =
            strip * std::clamp<int64_t>(kSumsFinished / strip / columns.count, 1, kMostRowsFinished / strip);
        const Rows<float> kept =
            job_.result != nullptr
                ? Rows<float>{job_.result, right_.lines}.from(rows.first, columns.first)
                : Rows<float>{scratch(kSumsSlot, (isWhole ? finished : rows.count) * columns.count), columns.count};
        const Rows<const float> bias = Rows<const float>{job_.bias, 0}.from(0, columns.first);
        const Panels panels = panelsOf(part);
        Prefetcher forNextChunk = fetcherAfter(part, isLast);
        inParts(rows, left_.byTerms ? evenLength(rows.count, kRowsTransposed, strip) : finished, [&](Range group) {
            const Strips strips = left_.strips(tiler_, group, steps);
            inParts(group, finished, [&](Range some) {
                const Rows<float> sums = kept.from(isWhole && job_.result == nullptr ? 0 : some.first - rows.first);
                Prefetcher forNextRows = fetcherFor({{some.first + some.count, some.count}, steps, columns}, isWhole);
                tiler_.multiply({strips.fromRow(some.first - group.first), panels, some.count, steps.count,
                                 columns.count, sums, isFirst ? bias : sums.readOnly()},
                                forNextChunk.isDone() ? &forNextRows : &forNextChunk);
                if (isLast && job_.finish) job_.finish(some, columns, sums);
            });
        });
    }

    const Job& job_;
    const Share& share_;
    const MicroKernel& tiler_;
    GemmOperand left_, right_;
};

Gemm::Gemm(const GemmOperand& left, const GemmOperand& right)
    : left_(left), right_(right), tiler_(&tilerFor(left, right)) {
    constexpr int64_t kTermsPerThread = 1 << 18;
    const int64_t terms = left.lines * left.terms * std::max(right.lines, tiler_->lanes());
    divideAmong(std::clamp<int64_t>(terms / kTermsPerThread, 1, threadCount()));
}

// Only the gradient of a weight has its sum divided. Any other row gets the same bits whatever rows are beside it.
void Gemm::divideAmong(int64_t threads) {
    // What it costs to fetch a word of the left, to pack one of the right, and to add up a sum, in products of words.
    constexpr int64_t kFetching = 3, kPacking = 6, kAdding = 12;
    const int64_t rows = left_.lines, steps = left_.steps(*tiler_), columns = right_.lines, width = tiler_->lanes();
    int64_t least = std::numeric_limits<int64_t>::max(), rowParts = 1, columnParts = 1;
    for (int64_t down = std::min(threads, rows); down >= 1; --down) {
        for (int64_t across = std::min(threads / down, partsOf(columns, width)); across >= 1; --across) {
            const int64_t deep = left_.byTerms ? std::min(steps, threads / down / across) : 1;
            const int64_t m = partsOf(rows, down), k = partsOf(steps, deep),
                          n = partsOf(partsOf(columns, width), across) * width;
            const int64_t cost = k * (m * n + m * (left_.byTerms ? kPacking : kFetching) + n * kPacking) +
                                 (deep > 1 ? kAdding * m * n : 0);
            if (cost < least) std::tie(least, rowParts, columnParts, sumParts_) = std::tuple(cost, down, across, deep);
        }
    }
    // Finer parts, where they cost little, let a thread help one that is held up.
    const int64_t m = rows / rowParts, k = steps / sumParts_, n = columns / columnParts;
    const auto finer = [&](int64_t length, int64_t shortest) {
        return threads == 1 ? 1 : std::clamp<int64_t>(length / shortest, 1, maxParts() / threads);
    };
    if (sumParts_ > 1 && m * n <= kPanelWords) {
        sumParts_ *= finer(k, 2 * chunkOf(k));
    } else if (columnParts == 1 && sumParts_ == 1 && k * n <= kPanelWords) {
        rowParts *= finer(m, kRowsKept / 2);
    } else if (rowParts * sumParts_ == 1) {
        columnParts *= finer(n, left_.byTerms ? 256 : 128);
    }
    shares_.reserve(rowParts * columnParts * sumParts_);
    for (int64_t part = 0; part < rowParts * columnParts * sumParts_; ++part) {
        shares_.push_back({partOf(rows, 1, part / sumParts_ / columnParts, rowParts),
                           partOf(steps, 1, part % sumParts_, sumParts_),
                           partOf(columns, width, part / sumParts_ % columnParts, columnParts)});
    }
}

void Gemm::run(const Job& job) const {
    const int64_t size = left_.lines * right_.lines;
    float* const partialSums = sumParts_ > 1 ? scratch(kPartialSumsSlot, sumParts_ * size) : nullptr;
    parallelFor(std::ssize(shares_), kElementsPerThread, [&](int64_t, int64_t index) {
        if (partialSums == nullptr) return Worker(*this, job, shares_[index]).run();
        const int64_t part = index % sumParts_;
        const Job partial{job.left, job.right, part == 0 ? job.bias : nullptr, partialSums + part * size, {}};
        Worker(*this, partial, shares_[index]).run();
    });
    if (partialSums != nullptr) addUp(job, partialSums);
}

void Gemm::addUp(const Job& job, float* partialSums) const {
    const int64_t columns = right_.lines, size = left_.lines * columns;
    parallelRanges(size, columns * partsOf(kBlock, columns), [&](int64_t, Range range) {
        float* const sums = (job.result != nullptr ? job.result : partialSums) + range.first;
        for (int64_t part = 1; part < sumParts_; ++part) {
            forEach(range.count,
                    [sums, soFar = part == 1 ? partialSums + range.first : sums,
                     more = partialSums + part * size + range.first](int64_t i) { sums[i] = soFar[i] + more[i]; });
        }
        if (job.finish) job.finish({range.first / columns, range.count / columns}, {0, columns}, {sums, columns});
    });
}

}  // namespace mantissa::cpu
