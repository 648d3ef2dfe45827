#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/attention.h"

namespace mantissa::gpu {

/// The masks, bias and dropout of one query of one head.
struct QueryLine {
    Index visibleBelow;  // No later key is visible.
    const int32_t *keyMask, *pairMask;
    Index biasOffset;
    RandomKey dropoutKey;

    MANTISSA_INLINE bool isVisible(Index key) const {
        return key < visibleBelow && (keyMask == nullptr || keyMask[key] != 0) &&
               (pairMask == nullptr || pairMask[key] != 0);
    }
};

/// The softmax statistics of one query. `delta` is the sum of weight × dweight over the keys: FlashAttention's D.
template <class T>
struct QueryStats {
    T max, inverseSum, delta;
    bool seesAny;
};

/// The largest visible score of a query, and the number of visible keys.
template <class T>
struct VisibleMaximum {
    MaxAccumulator<T> max;
    Index count = 0;

    MANTISSA_INLINE void operator+=(const VisibleMaximum& other) {
        max += other.max;
        count += other.count;
    }
};

/// The formulas for one query and one key. A `product` is theirs, and a `dproduct` is that of dy and the key's value.
template <class T>
struct AttentionFormulas {
    math::AttentionParams params;
    In bias;
    Rounder rounded;  // To the score format.
    T scale = static_cast<T>(params.scale), keepScale = static_cast<T>(1 / (1 - params.dropout)),
      fullyMaskedWeight = static_cast<T>(params.fullyMaskedWeight());
    uint32_t dropoutThreshold = static_cast<uint32_t>(params.dropout * 0x1p32);

    /// A query past the last sees no key.
    MANTISSA_INLINE QueryLine lineOf(Index row, Index head, Index query) const {
        const auto queries = static_cast<Index>(params.queries), keys = static_cast<Index>(params.keys);
        const bool isValid =
            query < queries && (params.queryMask == nullptr || params.queryMask[row * queries + query] != 0);
        const auto offsetOf = [&](int64_t rowStride, int64_t headStride) {
            return row * static_cast<Index>(rowStride) + head * static_cast<Index>(headStride) + query * keys;
        };
        return {!isValid                        ? 0
                : params.causal && query < keys ? query + 1
                                                : keys,
                params.keyMask == nullptr ? nullptr : params.keyMask + row * keys,
                params.pairMask == nullptr || !isValid
                    ? nullptr
                    : params.pairMask + offsetOf(params.pairMaskRowStride, params.pairMaskHeadStride),
                offsetOf(params.biasRowStride, params.biasHeadStride),
                params.dropout == 0 ? params.key : params.lineKey((row * params.heads + head) * queries + query)};
    }

    MANTISSA_INLINE T score(const QueryLine& line, Index key, T product) const {
        const T scaled = rounded(product) * scale;
        return bias.exists() ? scaled + bias.get<T>(line.biasOffset + key) : scaled;
    }
    MANTISSA_INLINE VisibleMaximum<T> maximumTerm(const QueryLine& line, Index key, T product) const {
        return line.isVisible(key) ? VisibleMaximum<T>{{score(line, key, product)}, 1} : VisibleMaximum<T>{};
    }
    MANTISSA_INLINE T exponential(const QueryLine& line, Index key, T product, T max) const {
        return line.isVisible(key) ? math::expOfMinus(max - score(line, key, product)) : 0;
    }
    /// Returns one key's terms of the sum of the exponentials, and of their sum times the weights' gradients.
    MANTISSA_INLINE SumPair<T> sumTerms(const QueryLine& line, Index key, T product, T dproduct, T max) const {
        const T term = exponential(line, key, product, max);
        return {term, term * dweight(line, key, dproduct)};
    }
    MANTISSA_INLINE static QueryStats<T> statsOf(const VisibleMaximum<T>& top, const SumPair<T>& sums) {
        return {top.max.value, 1 / sums.first, sums.second / sums.first, top.count > 0};
    }

    /// Returns the attention weight, before dropout.
    MANTISSA_INLINE T weight(const QueryLine& line, Index key, T product, const QueryStats<T>& stats) const {
        return stats.seesAny ? exponential(line, key, product, stats.max) * stats.inverseSum : fullyMaskedWeight;
    }
    MANTISSA_INLINE T withDropout(const QueryLine& line, Index key, T value) const {
        if (params.dropout == 0) return value;
        return value * (line.dropoutKey.bits32(key) < dropoutThreshold ? 0 : keepScale);
    }
    MANTISSA_INLINE T dweight(const QueryLine& line, Index key, T dproduct) const {
        return withDropout(line, key, rounded(dproduct));
    }
    /// Returns the gradient of the score.
    MANTISSA_INLINE T dscore(const QueryLine& line, Index key, T weight, T dproduct, const QueryStats<T>& stats) const {
        return stats.seesAny ? weight * (dweight(line, key, dproduct) - stats.delta) : 0;
    }
};

/// The softmax between two batched GEMMs, with a row for each query. It overwrites the products with the weights after
/// dropout, and in the backward pass the dproducts with the gradients of the products.
template <class T>
struct AttentionSoftmaxKernel {
    AttentionFormulas<T> formulas;
    Destination products, dproducts;
    Out weights, dbias;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const auto queries = static_cast<Index>(formulas.params.queries),
                   heads = static_cast<Index>(formulas.params.heads);
        const QueryLine line =
            formulas.lineOf(row.index / queries / heads, row.index / queries % heads, row.index % queries);
        const auto sumOver = [&](const auto& termOf) {
            return row.sum([&](const PackPosition& at) {
                const Pack<T> x = products.in().load<T>(at.elements), dx = dproducts.in().loadOr(at.elements, T(0));
                return sumOverLanes(at.columns, [&](Index k) { return termOf(at.columns.first + k, x[k], dx[k]); });
            });
        };
        const VisibleMaximum<T> top = sumOver([&](Index key, T x, T) { return formulas.maximumTerm(line, key, x); });
        const QueryStats<T> stats = formulas.statsOf(
            top, sumOver([&](Index key, T x, T dx) { return formulas.sumTerms(line, key, x, dx, top.max.value); }));

        row.forEach([&](const PackPosition& at) {
            const Index first = at.columns.first;
            const Pack<T> x = products.in().load<T>(at.elements);
            const auto own = Pack<T>::of([&](Index k) { return formulas.weight(line, first + k, x[k], stats); });
            if (weights.exists()) weights.set(at.elements, own);
            products.put(
                at.elements,
                formulas.rounded(Pack<T>::of([&](Index k) { return formulas.withDropout(line, first + k, own[k]); })));
            if (!dproducts.exists()) return;
            const Pack<T> dx = dproducts.in().load<T>(at.elements);
            const auto dscores =
                Pack<T>::of([&](Index k) { return formulas.dscore(line, first + k, own[k], dx[k], stats); });
            if (dbias.exists()) dbias.set(at.elements, dscores);
            dproducts.put(at.elements,
                          formulas.rounded(Pack<T>::of([&](Index k) { return dscores[k] * formulas.scale; })));
        });
    }
};

}  // namespace mantissa::gpu
