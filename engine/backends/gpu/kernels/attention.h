#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/attention.h"

namespace mantissa::gpu {

/// The softmax statistics of one query. `delta` is the sum of weight × dweight over the keys: FlashAttention's D.
template <class T>
struct QueryStats {
    MaxAccumulator<T> max;
    T sumExp = 0, delta = 0;
    Index visibleKeys = 0;

    MANTISSA_PORTABLE void operator+=(const QueryStats& other) {
        max += other.max;
        sumExp += other.sumExp;
        delta += other.delta;
        visibleKeys += other.visibleKeys;
    }
};

/// Reduces over each query's unscaled scores. It is launched once per stage, and each stage fills in more of
/// QueryStats.
template <class T>
struct AttentionStatsKernel {
    using Sum = QueryStats<T>;
    enum Stage { Max, SumExp, Delta };

    Stage stage;
    math::AttentionParams params;
    const T* scores;
    Sum* queryStats;
    const T* dweights = nullptr;  // The gradient of the weights after dropout.
    In bias;
    Out scoreFormat;  // It only rounds.

    MANTISSA_PORTABLE T score(Index query, Index j) const {
        const T scaled = scoreFormat.rounded(scores[query * params.keys + j]) * static_cast<T>(params.scale);
        return bias.exists() ? scaled + bias.get<T>(static_cast<Index>(params.biasOffset(query)) + j) : scaled;
    }
    MANTISSA_PORTABLE T expScore(Index query, Index j) const {
        return params.isVisible(query, j) ? math::exp(score(query, j) - queryStats[query].max.value) : 0;
    }
    MANTISSA_PORTABLE T weight(Index query, Index j) const {
        return queryStats[query].visibleKeys > 0 ? expScore(query, j) / queryStats[query].sumExp
                                                 : static_cast<T>(params.fullyMaskedWeight());
    }
    MANTISSA_PORTABLE T dweight(Index query, Index j) const {
        return scoreFormat.rounded(dweights[query * params.keys + j]) * static_cast<T>(params.dropoutFactor(query, j));
    }

    MANTISSA_PORTABLE Sum operator()(Index query, IndexRange indices) const {
        Sum sum;
        for (const Index j : indices) {
            if (stage == Max && params.isVisible(query, j)) sum += {.max = {score(query, j)}, .visibleKeys = 1};
            if (stage == SumExp) sum.sumExp += expScore(query, j);
            if (stage == Delta) sum.delta += weight(query, j) * dweight(query, j);
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index query, const Sum& sum) const {
        if (stage == Max) queryStats[query] = {};
        queryStats[query] += sum;
    }
};

/// Overwrites each score with its attention weight after dropout. The backward pass also overwrites each weight's
/// gradient with the score's gradient.
template <class T>
struct AttentionSoftmaxKernel {
    AttentionStatsKernel<T> stats;
    T *scores, *dscores;
    Out weights, dbias;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const auto keys = static_cast<Index>(stats.params.keys);
        for (const Index i : indices) {
            const Index query = i / keys, j = i % keys;
            const T weight = stats.weight(query, j);
            if (weights.exists()) weights.set(i, weight);
            if (dscores != nullptr) {
                const QueryStats<T>& own = stats.queryStats[query];
                const T dscaled = own.visibleKeys == 0 ? 0 : weight * (stats.dweight(query, j) - own.delta);
                if (dbias.exists()) dbias.set(i, dscaled);
                dscores[i] = stats.scoreFormat.rounded(dscaled * static_cast<T>(stats.params.scale));
            }
            scores[i] = stats.scoreFormat.rounded(weight * static_cast<T>(stats.params.dropoutFactor(query, j)));
        }
    }
};

}  // namespace mantissa::gpu
