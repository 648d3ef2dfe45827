// Scaled dot-product attention and its gradient. Each head of each batch row is processed one block of queries at a
// time, so that the attention weights never leave the cache and memory grows only linearly with the sequence length. As
// in FlashAttention, the backward pass recomputes the weights. A block's weights are laid out [key, query], with a SIMD
// lane for each query, so that no reduction runs across lanes.

#include <numeric>
#include <utility>

#include "engine/backends/cpu/gemm/micro_kernels.h"
#include "engine/backends/cpu/gemm/transpose.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/ops/math/attention.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kQueryBlock = 32;
constexpr float kMaskedScore = -std::numeric_limits<float>::infinity();

using Matrix = MatrixView<float>;
template <class T>
using PerQuery = std::array<T, kQueryBlock>;

/// Calls body(key, query, offset in the block), vectorised over the queries. The body may accumulate for each query.
template <class Body>
void forEachWeight(int64_t keys, Body body) {
    for (int64_t key = 0; key < keys; ++key) {
#pragma omp simd
        for (int64_t query = 0; query < kQueryBlock; ++query) body(key, query, key * kQueryBlock + query);
    }
}

struct Accessors {
    FloatAccessor queries, keys, values, y, weights, dy, dqueries, dkeys, dvalues, dbias, bias;
    FloatAccessor scores;  // It only rounds.
};

/// The forward or backward pass of one head of one batch row, on float copies of its tensors in scratch.
class AttentionHead {
public:
    AttentionHead(const math::AttentionParams& params, const Accessors& accessors, Addresses at, int64_t index)
        : params_(params),
          accessors_(accessors),
          at_(at),
          index_(index),
          scale_(static_cast<float>(params.scale)),
          scalesFirst_(accessors.bias.exists() || params.scale <= 0),
          nextFree_(scratch(1, (2 * (params.queries + params.keys) + kQueryBlock) *
                                       (padded(params.depth) + padded(params.valueDepth)) +
                                   3 * kQueryBlock * params.keys)),
          q_(gather(accessors.queries, params.queries, params.heads, params.depth)),
          k_(gather(accessors.keys, params.keys, params.keyHeads, params.depth)),
          v_(gather(accessors.values, params.keys, params.keyHeads, params.valueDepth)),
          p_(allocate(params.keys, kQueryBlock)),
          dropoutFactors_(allocate(params.keys, kQueryBlock)),
          transposed_(allocate(std::max(params.depth, params.valueDepth), kQueryBlock)) {}

    void forward() {
        const Matrix y = allocate(params_.queries, params_.valueDepth);
        forEachBlock({}, [&](Range block, int64_t keys) {
            if (accessors_.weights.exists()) writeByQuery(block, p_, accessors_.weights);
            applyDropout(p_.values, keys);
            round(p_, keys);
            multiply(transposedWeights(p_), v_, y.from(block.first), {block.count, keys, params_.valueDepth});
        });
        scatter(y, accessors_.y, params_.queries, params_.valueDepth);
    }

    void backward() {
        const int64_t depth = params_.depth, width = params_.valueDepth;
        const Matrix dy = gather(accessors_.dy, params_.queries, params_.heads, width),
                     dq = allocate(params_.queries, depth), dk = allocate(params_.keys, depth),
                     dv = allocate(params_.keys, width), dp = allocate(params_.keys, kQueryBlock);
        std::fill(dk.values, dp.values, 0.0F);
        forEachBlock({dy.values, dq.values}, [&](Range block, int64_t keys) {
            multiply(rowMajor(v_), transposed(dy, block, width), dp, {keys, width, kQueryBlock});
            round(dp, keys);
            applyDropout(dp.values, keys);
            softmaxBackward(dp.values, keys, accessors_.dbias.exists() ? 1 : scale_);
            if (accessors_.dbias.exists()) {
                writeByQuery(block, dp, accessors_.dbias);
                forEach(keys * kQueryBlock, [values = dp.values, scale = scale_](int64_t i) { values[i] *= scale; });
            }
            round(dp, keys);
            applyDropout(p_.values, keys);
            round(p_, keys);
            multiply(rowMajor(p_), dy.from(block.first), dv, {keys, block.count, width}, true);
            multiply(transposedWeights(dp), k_, dq.from(block.first), {block.count, keys, depth});
            multiply(rowMajor(dp), q_.from(block.first), dk, {keys, block.count, depth}, true);
        });
        scatter(dq, accessors_.dqueries, params_.queries, depth);
        scatter(dk, accessors_.dkeys, params_.keys, depth);
        scatter(dv, accessors_.dvalues, params_.keys, width);
    }

private:
    struct Sizes {
        int64_t rows, depth, columns;
    };

    static int64_t padded(int64_t width) { return (width + 15) / 16 * 16; }
    static PanelsA rowMajor(Matrix matrix) { return PanelsA::rowMajor(matrix.values, matrix.stride); }
    static PanelsA transposedWeights(Matrix weights) { return PanelsA::columnMajor(weights.values, kQueryBlock); }

    static void multiply(PanelsA left, Matrix right, Matrix sums, Sizes sizes, bool accumulates = false) {
        const MicroKernel& microKernel = MicroKernel::forFloat32();
        microKernel.multiply({left, microKernel.inPlace(right.values, right.stride), sizes.rows, sizes.depth,
                              sizes.columns, sums, accumulates ? sums.readOnly() : MatrixView<const float>{}});
    }

    /// Returns a query's index among the queries of all batch rows and heads.
    int64_t globalQuery(int64_t query) const { return index_ * params_.queries + query; }
    Matrix allocate(int64_t rows, int64_t width) {
        return {std::exchange(nextFree_, nextFree_ + rows * padded(width)), padded(width)};
    }

    /// Returns this head's elements at the first time step of a tensor [batch, steps, heads, width].
    Range headRange(int64_t steps, int64_t heads, int64_t width) const {
        const int64_t head = index_ % params_.heads / (params_.heads / heads);
        return {(index_ / params_.heads * steps * heads + head) * width, width};
    }

    Matrix gather(const FloatAccessor& accessor, int64_t steps, int64_t heads, int64_t width) {
        const Matrix matrix = allocate(steps, width);
        if (matrix.stride > width) std::fill(matrix.values, nextFree_, 0.0F);
        accessor.readRows(at_, headRange(steps, heads, width), steps, heads * width, matrix.values, matrix.stride);
        return matrix;
    }

    void scatter(Matrix matrix, const FloatAccessor& accessor, int64_t steps, int64_t width) const {
        if (!accessor.exists()) return;
        Range range = headRange(steps, params_.heads, width);
        for (int64_t step = 0; step < steps; ++step, range.first += params_.heads * width)
            accessor.write(at_, range, matrix.from(step).values);
    }

    /// Transposes a block of rows to [width, kQueryBlock]. A short block is padded by repeating its last query.
    Matrix transposed(Matrix matrix, Range block, int64_t width) const {
        PerQuery<const float*> queryRows{};
        for (int64_t i = 0; i < kQueryBlock; ++i)
            queryRows[i] = matrix.from(block.first + std::min(i, block.count - 1)).values;
        transposeRows(queryRows.data(), kQueryBlock, width, transposed_.values, kQueryBlock);
        return transposed_;
    }

    static bool areFinite(std::span<const float> values) {
        return vectorized(
                   [=] { return simdSum<float>(std::ssize(values), [=](int64_t i) { return 0 * values[i]; }); }) == 0;
    }

    /// Calls use(block of queries, number of keys) with the block's attention weights in `p_`. Where it can, it leaves
    /// out the last keys if the masks hide them from the whole block. `dy` is empty in the forward pass.
    template <class Use>
    void forEachBlock(std::span<const float> dy, const Use& use) {
        // A hidden key's weight of zero would still pass on a NaN, as from a padded token that has overflowed.
        const bool skipsHidden = !accessors_.weights.exists() && !accessors_.dbias.exists() &&
                                 (!params_.isMasked() ||
                                  (!accessors_.scores.rounds() && areFinite({q_.values, p_.values}) && areFinite(dy)));
        for (int64_t first = 0; first < params_.queries; first += kQueryBlock) {
            const Range block{first, std::min(kQueryBlock, params_.queries - first)};
            const bool allSeeAKey = findVisible(block);
            int64_t keys = params_.keys;
            while (skipsHidden && allSeeAKey && visible_[keys - 1] == 0) --keys;
            multiply(rowMajor(k_), transposed(q_, block, params_.depth), p_, {keys, params_.depth, kQueryBlock});
            round(p_, keys);
            if (scalesFirst_) scaleAndAddBias(block, keys);
            applyMasks(keys);
            softmax(keys);
            drawDropout(block, keys);
            use(block, keys);
        }
    }

    void round(Matrix scores, int64_t keys) const {
        accessors_.scores.round(scores.values, scores.values, keys * kQueryBlock);
    }

    void scaleAndAddBias(Range block, int64_t keys) const {
        forEach(keys * kQueryBlock, [scores = p_.values, scale = scale_](int64_t i) { scores[i] *= scale; });
        for (int64_t i = 0; accessors_.bias.exists() && i < block.count; ++i) {
            const float* const bias =
                accessors_.bias.read(at_, {params_.biasOffset(globalQuery(block.first + i)), keys}, 0);
            for (int64_t key = 0; key < keys; ++key) p_.values[key * kQueryBlock + i] += bias[key];
        }
    }

    /// Fills `visible_` and `hasVisibleKey_`, and returns whether every query of the block can attend to some key.
    bool findVisible(Range block) {
        const int64_t row = index_ / params_.heads, head = index_ % params_.heads, keys = params_.keys;
        const uint32_t inBlock = ~0U >> (kQueryBlock - block.count);
        uint32_t active = inBlock;
        for (int64_t i = 0; params_.queryMask != nullptr && i < block.count; ++i)
            active &= params_.queryMask[row * params_.queries + block.first + i] != 0 ? ~0U : ~(1U << i);
        std::fill_n(visible_, keys, active);
        const auto hideWhereZero = [keys, visible = visible_](const int32_t* mask, uint32_t queries) {
            forEach(keys, [=](int64_t key) { visible[key] &= mask[key] != 0 ? ~0U : ~queries; });
        };
        if (params_.keyMask != nullptr) hideWhereZero(params_.keyMask + row * keys, ~0U);
        for (int64_t i = 0; params_.pairMask != nullptr && i < block.count; ++i)
            hideWhereZero(params_.pairMask + row * params_.pairMaskRowStride + head * params_.pairMaskHeadStride +
                              (block.first + i) * keys,
                          1U << i);
        for (int64_t key = block.first; params_.causal && key < keys; ++key)
            visible_[key] &= key - block.first < kQueryBlock ? ~0U << (key - block.first) : 0;
        const uint32_t seeing = std::reduce(visible_, visible_ + keys, 0U, std::bit_or());
        for (int64_t i = 0; i < kQueryBlock; ++i) hasVisibleKey_[i] = static_cast<int32_t>(seeing >> i & 1U);
        return seeing == inBlock;
    }

    /// Sets the hidden scores to minus infinity.
    void applyMasks(int64_t keys) const {
        vectorized([keys, scores = p_.values, visible = visible_] {
            for (int64_t key = 0; key < keys; ++key) {
                if (visible[key] == ~0U) continue;
#pragma omp simd
                for (uint32_t i = 0; i < kQueryBlock; ++i) {
                    float& score = scores[key * kQueryBlock + i];
                    score = (visible[key] >> i & 1U) != 0 ? score : kMaskedScore;
                }
            }
        });
    }

    /// Turns the scores in `p_` into weights, in place.
    void softmax(int64_t keys) const {
        vectorized([keys, p = p_.values, scale = scalesFirst_ ? 1 : scale_, hasVisibleKey = hasVisibleKey_,
                    fullyMaskedWeight = static_cast<float>(params_.fullyMaskedWeight())] {
            PerQuery<float> maximum{}, total{};
            maximum.fill(kMaskedScore);
            forEachWeight(keys,
                          [&](int64_t, int64_t q, int64_t i) { maximum[q] = p[i] > maximum[q] ? p[i] : maximum[q]; });
            // Sum in chunks, so that a long sum does not swallow its small terms.
            for (int64_t first = 0; first < keys; first += kQueryBlock) {
                PerQuery<float> chunkSum{};
                forEachWeight(std::min(kQueryBlock, keys - first),
                              [&, chunk = p + first * kQueryBlock](int64_t, int64_t q, int64_t i) {
                                  // Far below the maximum, a weight would be subnormal, and so slow to compute and to
                                  // multiply by. It is flushed to zero.
                                  constexpr float kMaxGap = 80;
                                  const float gap = (maximum[q] - chunk[i]) * scale;
                                  const float weight = math::expOfMinus(gap > kMaxGap ? kMaxGap : gap);
                                  chunkSum[q] += chunk[i] = gap > kMaxGap ? 0 : weight;
                              });
                simdFor(kQueryBlock, [&](int64_t q) { total[q] += chunkSum[q]; });
            }
            simdFor(kQueryBlock, [&](int64_t q) { total[q] = 1 / total[q]; });
            forEachWeight(keys, [&](int64_t, int64_t q, int64_t i) {
                p[i] = hasVisibleKey[q] != 0 ? p[i] * total[q] : fullyMaskedWeight;
            });
        });
    }

    /// Turns the gradient of the weights into the gradient of the scaled scores, times `scale`, in place.
    void softmaxBackward(float* gradient, int64_t keys, float scale) const {
        vectorized([=, p = p_.values, hasVisibleKey = hasVisibleKey_] {
            PerQuery<float> dot{};
            for (int64_t first = 0; first < keys; first += kQueryBlock) {
                PerQuery<float> chunkSum{};
                forEachWeight(std::min(kQueryBlock, keys - first),
                              [&, start = first * kQueryBlock](int64_t, int64_t q, int64_t i) {
                                  chunkSum[q] += p[start + i] * gradient[start + i];
                              });
                simdFor(kQueryBlock, [&](int64_t q) { dot[q] += chunkSum[q]; });
            }
            forEachWeight(keys, [&](int64_t, int64_t q, int64_t i) {
                const float scoreGradient = p[i] * (gradient[i] - dot[q]) * scale;
                gradient[i] = hasVisibleKey[q] != 0 ? scoreGradient : 0;
            });
        });
    }

    /// Stores a block, which is laid out [key, query], in a tensor [batch, heads, queries, keys].
    void writeByQuery(Range block, Matrix from, const FloatAccessor& to) const {
        float* const weightRow = scratch(0, params_.keys);
        for (int64_t i = 0; i < block.count; ++i) {
            for (int64_t key = 0; key < params_.keys; ++key) weightRow[key] = from.values[key * kQueryBlock + i];
            to.write(at_, {globalQuery(block.first + i) * params_.keys, params_.keys}, weightRow);
        }
    }

    void applyDropout(float* x, int64_t keys) const {
        if (params_.dropout != 0)
            forEach(keys * kQueryBlock, [x, factors = dropoutFactors_.values](int64_t i) { x[i] *= factors[i]; });
    }

    void drawDropout(Range block, int64_t keys) const {
        if (params_.dropout == 0) return;
        std::vector<RandomKey> dropoutKeys(kQueryBlock, RandomKey());
        for (int64_t i = 0; i < block.count; ++i) dropoutKeys[i] = params_.lineKey(globalQuery(block.first + i));
        vectorized([keys, factors = dropoutFactors_.values, params = params_, keyOfQuery = dropoutKeys.data(),
                    keepScale = static_cast<float>(1 / (1 - params_.dropout))] {
            forEachWeight(keys, [=](int64_t key, int64_t q, int64_t i) {
                factors[i] = params.drops(keyOfQuery[q], key) ? 0 : keepScale;
            });
        });
    }

    const math::AttentionParams& params_;
    const Accessors& accessors_;
    Addresses at_;
    int64_t index_;
    float scale_;
    bool scalesFirst_;  // Otherwise the softmax applies the scale as it goes.
    float* nextFree_;
    Matrix q_, k_, v_, p_, dropoutFactors_, transposed_;
    /// For each key, a bit for each query of the block that may attend to it.
    uint32_t* visible_ = reinterpret_cast<uint32_t*>(scratch(2, params_.keys));
    PerQuery<int32_t> hasVisibleKey_{};
};

Executable attentionKernel(const Attention& attention, const std::vector<TensorType>& tensors,
                           const Accessors& accessors, void (AttentionHead::*pass)()) {
    return [=, sizes = math::AttentionParams(attention, tensors)](Addresses at) {
        const math::AttentionParams params = sizes.at(attention, at);
        parallelFor(params.rows * params.heads, params.queries * params.keys * 4, [&](int64_t, int64_t index) {
            AttentionHead head(params, accessors, at, index);
            (head.*pass)();
        });
    };
}

}  // namespace

Executable KernelFactory::operator()(const Sdpa& op) const {
    const FloatAccessor none = accessor(kNoTensor);
    return attentionKernel(
        op.params, tensors_,
        {accessor(op.params.queries), accessor(op.params.keys), accessor(op.params.values), accessor(op.y),
         accessor(op.weights), none, none, none, none, none, accessor(op.params.bias),
         FloatAccessor::rounderTo(op.params.scoreFormat.value_or(kFloat32))},
        &AttentionHead::forward);
}

Executable KernelFactory::operator()(const SdpaGrad& op) const {
    const FloatAccessor none = accessor(kNoTensor);
    return attentionKernel(
        op.params, tensors_,
        {accessor(op.params.queries), accessor(op.params.keys), accessor(op.params.values), none, none, accessor(op.dy),
         accessor(op.dqueries), accessor(op.dkeys), accessor(op.dvalues), accessor(op.dbias), accessor(op.params.bias),
         FloatAccessor::rounderTo(op.params.scoreFormat.value_or(kFloat32))},
        &AttentionHead::backward);
}

}  // namespace mantissa::cpu
