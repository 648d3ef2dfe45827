#pragma once

// Attention on tensor cores that stores no scores, in the manner of FlashAttention. It differs in finding each query's
// maximum and sum before any weight, since the score format rounds the weights only once they are normalized. If that
// format is the operands' own, every product here is exact. If there is none, the operands must be bfloat16.

#include "engine/backends/gpu/kernels/attention.h"
#include "engine/backends/gpu/kernels/tiles.h"

namespace mantissa::gpu {

enum class AttentionPass { Forward, QueryGradient, KeyValueGradient };

/// A warp takes 16 queries of one head, or in the last pass 16 keys, and writes kColumns columns of their results.
template <AttentionPass Pass>
struct FusedAttention {
    static constexpr size_t kSharedBytes = 0;
    static constexpr Index kPanels = 2, kColumns = kPanels * kPanelWidth;

    AttentionFormulas<float> formulas;
    Storage storage;
    bool roundsScores;
    const uint16_t *queries, *keys, *values, *dy;
    QueryStats<float>* savedStats;  // QueryGradient writes them, and KeyValueGradient reads them.
    /// `result` is y, or the gradient of the queries or of the keys.
    Out result, dvalues;

    Index queryCount = static_cast<Index>(formulas.params.queries), keyCount = static_cast<Index>(formulas.params.keys),
          heads = static_cast<Index>(formulas.params.heads), keyHeads = static_cast<Index>(formulas.params.keyHeads),
          depth = static_cast<Index>(formulas.params.depth),
          valueDepth = static_cast<Index>(formulas.params.valueDepth);
    Index tiles = ceilDiv(Pass == AttentionPass::KeyValueGradient ? keyCount : queryCount, kTileSize),
          columnGroups = ceilDiv(std::max(depth, valueDepth), kColumns),
          warps = static_cast<Index>(formulas.params.rows) * heads * tiles * columnGroups;
    /// Whether a key after a query always has a weight of 0.
    bool skipsLaterKeys = formulas.params.causal && !formulas.params.isMasked();

    Rounder toBfloat16{kBfloat16};

    Index blocks() const { return ceilDiv(warps, kWarpsPerBlock); }

    /// What one warp works on.
    struct Task {
        Index row, head, first, firstColumn;
        HalfMatrix queries, keys, values, dy;
    };

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.forEachWarp([&](const auto& warp) {
            const Index number = block.index * kWarpsPerBlock + warp.index;
            if (number >= warps) return;
            const Index line = number / tiles / columnGroups, row = line / heads, head = line % heads;
            const auto headOf = [&](const uint16_t* tensor, Index steps, Index count, Index width) {
                return HalfMatrix{tensor + (row * steps * count + head / (heads / count)) * width, steps, width,
                                  count * width};
            };
            const Task task{row,
                            head,
                            number % tiles * kTileSize,
                            number / tiles % columnGroups * kColumns,
                            headOf(queries, queryCount, heads, depth),
                            headOf(keys, keyCount, keyHeads, depth),
                            headOf(values, keyCount, keyHeads, valueDepth),
                            headOf(Pass == AttentionPass::Forward ? queries : dy, queryCount, heads, valueDepth)};
            if constexpr (Pass == AttentionPass::KeyValueGradient) {
                runForKeys(warp, task);
            } else {
                runForQueries(warp, task);
            }
        });
    }

    template <class Warp>
    using Results = std::array<typename Warp::Sums, kPanels>;
    template <class Warp, class Value>
    using PerRow = std::array<Value, Warp::kRows>;

    template <class Warp>
    MANTISSA_INLINE void runForQueries(const Warp& warp, const Task& task) const {
        constexpr bool kIsForward = Pass == AttentionPass::Forward;
        using Tile = typename Warp::Tile;
        const PerRow<Warp, QueryLine> lines = linesOf(warp, task, task.first);
        const Index endKey = skipsLaterKeys && task.first + kTileSize < keyCount ? task.first + kTileSize : keyCount;
        const auto dproductsAt = [&](Index firstKey) {
            return kIsForward ? Tile{} : productOf(warp, task.dy, task.first, task.values, firstKey);
        };

        PerRow<Warp, VisibleMaximum<float>> tops{};
        for (Index firstKey = 0; firstKey < endKey; firstKey += kTileSize) {
            const Tile products = productOf(warp, task.queries, task.first, task.keys, firstKey);
            forEachElement(warp, firstKey, [&](Index r, Index c, Index key) {
                tops[r] += formulas.maximumTerm(lines[r], key, products[r][c]);
            });
        }
        repeat<Warp::kRows>([&](Index r) { tops[r] = warp.sumOverRow(tops[r]); });

        PerRow<Warp, SumPair<float>> sums{};
        for (Index firstKey = 0; firstKey < endKey; firstKey += kTileSize) {
            const Tile products = productOf(warp, task.queries, task.first, task.keys, firstKey),
                       dproducts = dproductsAt(firstKey);
            forEachElement(warp, firstKey, [&](Index r, Index c, Index key) {
                sums[r] += formulas.sumTerms(lines[r], key, products[r][c], dproducts[r][c], tops[r].max.value);
            });
        }
        PerRow<Warp, QueryStats<float>> stats{};
        repeat<Warp::kRows>([&](Index r) {
            stats[r] = formulas.statsOf(tops[r], warp.sumOverRow(sums[r]));
            const Index query = task.first + warp.rowOf(r);
            if (!kIsForward && warp.leadsRows() && task.firstColumn == 0 && query < queryCount)
                savedStats[(task.row * heads + task.head) * queryCount + query] = stats[r];
        });
        if (!result.exists()) return;

        Results<Warp> totals{};
        for (Index firstKey = 0; firstKey < endKey; firstKey += kTileSize) {
            const Tile products = productOf(warp, task.queries, task.first, task.keys, firstKey),
                       dproducts = dproductsAt(firstKey);
            Tile factors{};
            forEachElement(warp, firstKey, [&](Index r, Index c, Index key) {
                const float weight = formulas.weight(lines[r], key, products[r][c], stats[r]);
                factors[r][c] = formulas.rounded(
                    kIsForward ? formulas.withDropout(lines[r], key, weight)
                               : formulas.dscore(lines[r], key, weight, dproducts[r][c], stats[r]) * formulas.scale);
            });
            const HalfMatrix& mixed = kIsForward ? task.values : task.keys;
            forEachPart<Warp>(factors, [&](const Tile& part) {
                forEachPanel(task, mixed, [&](Index p, Index column) {
                    warp.addProduct(storage, totals[p], part, warp.load(mixed, firstKey, column));
                });
            });
        }
        store(warp, task, totals, queryCount, kIsForward ? valueDepth : depth, result);
    }

    template <class Warp>
    MANTISSA_INLINE void runForKeys(const Warp& warp, const Task& task) const {
        using Tile = typename Warp::Tile;
        Results<Warp> keyTotals{}, valueTotals{};
        for (Index firstQuery = skipsLaterKeys ? task.first : 0; firstQuery < queryCount; firstQuery += kTileSize) {
            const PerRow<Warp, QueryLine> lines = linesOf(warp, task, firstQuery);
            PerRow<Warp, QueryStats<float>> stats{};
            repeat<Warp::kRows>([&](Index r) {
                const Index query = firstQuery + warp.rowOf(r);
                if (query < queryCount) stats[r] = savedStats[(task.row * heads + task.head) * queryCount + query];
            });
            const Tile products = productOf(warp, task.queries, firstQuery, task.keys, task.first),
                       dproducts = productOf(warp, task.dy, firstQuery, task.values, task.first);
            Tile weights{}, dscores{};
            // A row past the last query has finite weights, which multiply zeros.
            forEachElement(warp, task.first, [&](Index r, Index c, Index key) {
                const float weight = formulas.weight(lines[r], key, products[r][c], stats[r]);
                weights[r][c] = formulas.rounded(formulas.withDropout(lines[r], key, weight));
                dscores[r][c] = formulas.rounded(formulas.dscore(lines[r], key, weight, dproducts[r][c], stats[r]) *
                                                 formulas.scale);
            });
            const auto accumulate = [&](Results<Warp>& totals, const Tile& factors, const HalfMatrix& mixed) {
                forEachPart<Warp>(factors, [&](const Tile& part) {
                    forEachPanel(task, mixed, [&](Index p, Index column) {
                        warp.addTransposedProduct(storage, totals[p], part, warp.load(mixed, firstQuery, column));
                    });
                });
            };
            accumulate(keyTotals, dscores, task.queries);
            accumulate(valueTotals, weights, task.dy);
        }
        if (result.exists()) store(warp, task, keyTotals, keyCount, depth, result);
        if (dvalues.exists()) store(warp, task, valueTotals, keyCount, valueDepth, dvalues);
    }

    template <class Warp>
    MANTISSA_INLINE PerRow<Warp, QueryLine> linesOf(const Warp& warp, const Task& task, Index firstQuery) const {
        PerRow<Warp, QueryLine> lines;
        repeat<Warp::kRows>(
            [&](Index r) { lines[r] = formulas.lineOf(task.row, task.head, firstQuery + warp.rowOf(r)); });
        return lines;
    }

    /// Returns the products of 16 rows of `a` with 16 rows of `b`.
    template <class Warp>
    MANTISSA_INLINE typename Warp::Tile productOf(const Warp& warp, const HalfMatrix& a, Index rowOfA,
                                                  const HalfMatrix& b, Index rowOfB) const {
        typename Warp::Tile tile{};
        for (Index column = 0; column < a.columns; column += kPanelWidth)
            warp.addProduct(storage, tile, warp.load(a, rowOfA, column), warp.load(b, rowOfB, column));
        return tile;
    }

    /// Calls work(r, c, key) for this thread's elements of a tile, but for those past the last key.
    template <class Warp, class Work>
    MANTISSA_INLINE void forEachElement(const Warp& warp, Index firstKey, const Work& work) const {
        repeat<Warp::kColumns>([&](Index c) {
            const Index key = firstKey + warp.columnOf(c);
            if (key < keyCount) repeat<Warp::kRows>([&](Index r) { work(r, c, key); });
        });
    }

    /// Calls `use` with tiles in the operands' format that add up to this one. Floats take three, which keep 21 of
    /// their bits. Each part leaves a little for the next, so that none is 0 and turns an infinite operand into NaN.
    template <class Warp, class Use>
    MANTISSA_INLINE void forEachPart(typename Warp::Tile rest, const Use& use) const {
        for (Index left = roundsScores ? 1 : 3; left > 0; --left) {
            typename Warp::Tile part = rest;
            if (!roundsScores) {
                repeat<Warp::kRows * Warp::kColumns>([&](Index i) {
                    float &own = part[i / Warp::kColumns][i % Warp::kColumns],
                          &whole = rest[i / Warp::kColumns][i % Warp::kColumns];
                    own = toBfloat16(left > 1 ? whole * (1 - 0x1p-7F) : whole);
                    if (own != whole) whole -= own;  // An infinity would become NaN.
                });
            }
            use(part);
        }
    }

    template <class Work>
    MANTISSA_INLINE static void forEachPanel(const Task& task, const HalfMatrix& matrix, const Work& work) {
        repeat<kPanels>([&](Index p) {
            if (const Index column = task.firstColumn + p * kPanelWidth; column < matrix.columns) work(p, column);
        });
    }

    /// Stores to a tensor [rows, steps, heads, width].
    template <class Warp>
    MANTISSA_INLINE void store(const Warp& warp, const Task& task, const Results<Warp>& totals, Index steps,
                               Index width, const Out& to) const {
        repeat<kPanels * Warp::kRows * Warp::kPacks>([&](Index i) {
            const Index p = i % kPanels, r = i / kPanels % Warp::kRows, pack = i / kPanels / Warp::kRows;
            const Index step = task.first + warp.rowOf(r),
                        column = task.firstColumn + p * kPanelWidth + warp.packOf(pack) * kPackSize;
            if (step < steps && column < width)
                to.set(Span{((task.row * steps + step) * heads + task.head) * width + column, kPackSize},
                       totals[p][r][pack]);
        });
    }
};

}  // namespace mantissa::gpu
