// One head of one row at a time, and a block of its queries at a time, so that the weights never leave the cache and
// memory grows only with the length. The backward pass works them out again. A block's weights lie by key, with a lane
// for each query, so that no sum runs across a vector.

#include <utility>

#include "engine/backends/cpu/gemm/micro_kernels.h"
#include "engine/backends/cpu/gemm/transposing.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/ops/math/attention.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kQueries = 32;  // In a block.
constexpr float kHidden = -std::numeric_limits<float>::infinity();

using Matrix = Rows<float>;
template <class T>
using ByQuery = std::array<T, kQueries>;

/// Calls body(key, query, place in the block). The body may keep sums by query.
template <class Body>
void forEachWeight(int64_t keys, Body body) {
    for (int64_t key = 0; key < keys; ++key) {
#pragma omp simd
        for (int64_t query = 0; query < kQueries; ++query) body(key, query, key * kQueries + query);
    }
}

struct Ports {
    FloatPort queries, keys, values, y, weights, dy, dqueries, dkeys, dvalues;
};

class Head {
public:
    Head(const math::AttentionParams& sight, const Ports& ports, Addresses at, int64_t index)
        : sight_(sight),
          ports_(ports),
          at_(at),
          index_(index),
          scale_(static_cast<float>(sight.scale())),
          next_(scratch(
              1, (2 * (sight.queries + sight.keys) + kQueries) * (padded(sight.depth) + padded(sight.valueDepth)) +
                     2 * kQueries * sight.keys)),
          q_(gathered(ports.queries, sight.queries, sight.depth)),
          k_(gathered(ports.keys, sight.keys, sight.depth)),
          v_(gathered(ports.values, sight.keys, sight.valueDepth)),
          p_(room(sight.keys, kQueries)),
          turned_(room(std::max(sight.depth, sight.valueDepth), kQueries)) {}

    void forward() {
        const Matrix y = room(sight_.queries, sight_.valueDepth);
        forEachBlock([&](Range block, int64_t keys) {
            if (ports_.weights.exists()) writeWeights(block);
            drop(block, p_.values, keys);
            multiply(byQuery(p_), v_, y.from(block.first), {block.count, keys, sight_.valueDepth});
        });
        scatter(y, ports_.y, sight_.queries, sight_.valueDepth);
    }

    void backward() {
        const int64_t depth = sight_.depth, width = sight_.valueDepth;
        const Matrix dy = gathered(ports_.dy, sight_.queries, width), dq = room(sight_.queries, depth),
                     dk = room(sight_.keys, depth), dv = room(sight_.keys, width), dp = room(sight_.keys, kQueries);
        std::fill(dk.values, dp.values, 0.0F);
        forEachBlock([&](Range block, int64_t keys) {
            multiply(byRows(v_), transposed(dy, block, width), dp, {keys, width, kQueries});
            drop(block, dp.values, keys);
            passThroughSoftmax(dp.values, keys);
            drop(block, p_.values, keys);
            multiply(byRows(p_), dy.from(block.first), dv, {keys, block.count, width}, true);
            multiply(byQuery(dp), k_, dq.from(block.first), {block.count, keys, depth});
            multiply(byRows(dp), q_.from(block.first), dk, {keys, block.count, depth}, true);
        });
        scatter(dq, ports_.dqueries, sight_.queries, depth);
        scatter(dk, ports_.dkeys, sight_.keys, depth);
        scatter(dv, ports_.dvalues, sight_.keys, width);
    }

private:
    struct Sizes {
        int64_t rows, terms, columns;
    };

    static int64_t padded(int64_t width) { return (width + 15) / 16 * 16; }
    static Strips byRows(Matrix matrix) { return Strips::byRows(matrix.values, matrix.stride); }
    static Strips byQuery(Matrix weights) { return Strips::byColumns(weights.values, kQueries); }

    static void multiply(Strips left, Matrix right, Matrix sums, Sizes sizes, bool adds = false) {
        const MicroKernel& tiler = MicroKernel::ofFloats();
        tiler.multiply({left, tiler.inPlace(right.values, right.stride), sizes.rows, sizes.terms, sizes.columns, sums,
                        adds ? sums.readOnly() : Rows<const float>{}});
    }

    int64_t lineOf(int64_t query) const { return index_ * sight_.queries + query; }
    Matrix room(int64_t rows, int64_t width) {
        return {std::exchange(next_, next_ + rows * padded(width)), padded(width)};
    }

    Range placeOf(int64_t step, int64_t steps, int64_t width) const {
        return {((index_ / sight_.heads * steps + step) * sight_.heads + index_ % sight_.heads) * width, width};
    }

    Matrix gathered(const FloatPort& port, int64_t steps, int64_t width) {
        const Matrix matrix = room(steps, width);
        if (matrix.stride > width) std::fill(matrix.values, next_, 0.0F);
        port.readRows(at_, placeOf(0, steps, width), steps, sight_.heads * width, matrix.values, matrix.stride);
        return matrix;
    }

    void scatter(Matrix matrix, const FloatPort& port, int64_t steps, int64_t width) const {
        if (!port.exists()) return;
        Range place = placeOf(0, steps, width);
        for (int64_t step = 0; step < steps; ++step, place.first += sight_.heads * width)
            port.write(at_, place, matrix.from(step).values);
    }

    /// A short block repeats its last query.
    Matrix transposed(Matrix matrix, Range block, int64_t width) const {
        ByQuery<const float*> lines{};
        for (int64_t i = 0; i < kQueries; ++i)
            lines[i] = matrix.from(block.first + std::min(i, block.count - 1)).values;
        transposeLines(lines.data(), kQueries, width, turned_.values, kQueries);
        return turned_;
    }

    /// Calls use(queries, keys) with their weights in `p_`. Keys that none of them weighs are left out.
    template <class Use>
    void forEachBlock(const Use& use) {
        const bool skipsFuture = sight_.causal && !sight_.isMasked() && !ports_.weights.exists();
        for (int64_t first = 0; first < sight_.queries; first += kQueries) {
            const Range block{first, std::min(kQueries, sight_.queries - first)};
            const int64_t keys = skipsFuture ? std::min(first + block.count, sight_.keys) : sight_.keys;
            multiply(byRows(k_), transposed(q_, block, sight_.depth), p_, {keys, sight_.depth, kQueries});
            hide(block, keys);
            weigh(keys);
            use(block, keys);
        }
    }

    /// Also notes which queries see any key.
    void hide(Range block, int64_t keys) {
        const int64_t row = index_ / sight_.heads, head = index_ % sight_.heads;
        if (!sight_.isMasked()) {
            sees_.fill(1);
            if (!sight_.causal) return;
            return vectorised([later = p_.from(block.first).values, count = keys - block.first] {
                forEachWeight(count, [=](int64_t key, int64_t query, int64_t i) {
                    later[i] = static_cast<int32_t>(key) > static_cast<int32_t>(query) ? kHidden : later[i];
                });
            });
        }
        ByQuery<int32_t> lastKey{}, paired{};
        for (int64_t i = 0; i < kQueries; ++i) {
            const int64_t query = block.first + i;
            const bool asks =
                i < block.count && (sight_.queryMask == nullptr || sight_.queryMask[row * sight_.queries + query] != 0);
            lastKey[i] = static_cast<int32_t>(!asks ? -1 : sight_.causal ? query : keys);
        }
        paired.fill(1);
        sees_.fill(0);
        const int64_t firstPair = row * sight_.pairsByRow + head * sight_.pairsByHead + block.first * keys;
        vectorised([&, scores = p_.values, sees = sees_.data()] {
            for (int32_t key = 0; key < keys; ++key) {
                const int32_t shown = sight_.keyMask == nullptr || sight_.keyMask[row * keys + key] != 0 ? 1 : 0;
                for (int64_t i = 0; sight_.pairMask != nullptr && i < block.count; ++i)
                    paired[i] = sight_.pairMask[firstPair + i * keys + key] != 0 ? 1 : 0;
                eachLane(kQueries, [&, ofKey = scores + key * kQueries](int64_t i) {
                    const int32_t seen = shown & paired[i] & static_cast<int32_t>(key <= lastKey[i]);
                    ofKey[i] = seen != 0 ? ofKey[i] : kHidden;
                    sees[i] |= seen;
                });
            }
        });
    }

    /// Turns scores into weights.
    void weigh(int64_t keys) const {
        vectorised([keys, p = p_.values, scale = scale_, sees = sees_,
                    blind = static_cast<float>(sight_.blindWeight())] {
            ByQuery<float> top{}, total{};
            top.fill(kHidden);
            forEachWeight(keys, [&](int64_t, int64_t q, int64_t i) { top[q] = p[i] > top[q] ? p[i] : top[q]; });
            // In stretches, so that a long sum does not swallow its small terms.
            for (int64_t first = 0; first < keys; first += kQueries) {
                ByQuery<float> some{};
                forEachWeight(std::min(kQueries, keys - first),
                              [&, own = p + first * kQueries](int64_t, int64_t q, int64_t i) {
                                  // Far below the top, a weight would be subnormal, and slow to work out and to
                                  // multiply by.
                                  constexpr float kFarthest = 80;
                                  const float below = (top[q] - own[i]) * scale;
                                  const float weight = math::expOfMinus(below > kFarthest ? kFarthest : below);
                                  some[q] += own[i] = below > kFarthest ? 0 : weight;
                              });
                eachLane(kQueries, [&](int64_t q) { total[q] += some[q]; });
            }
            eachLane(kQueries, [&](int64_t q) { total[q] = 1 / total[q]; });
            forEachWeight(keys, [&](int64_t, int64_t q, int64_t i) { p[i] = sees[q] != 0 ? p[i] * total[q] : blind; });
        });
    }

    /// Turns the weights' gradient into that of the unscaled scores.
    void passThroughSoftmax(float* slope, int64_t keys) const {
        vectorised([=, p = p_.values, scale = scale_, sees = sees_] {
            ByQuery<float> expected{};
            for (int64_t first = 0; first < keys; first += kQueries) {
                ByQuery<float> some{};
                forEachWeight(std::min(kQueries, keys - first),
                              [&, start = first * kQueries](int64_t, int64_t q, int64_t i) {
                                  some[q] += p[start + i] * slope[start + i];
                              });
                eachLane(kQueries, [&](int64_t q) { expected[q] += some[q]; });
            }
            forEachWeight(keys, [&](int64_t, int64_t q, int64_t i) {
                const float passed = p[i] * (slope[i] - expected[q]) * scale;
                slope[i] = sees[q] != 0 ? passed : 0;
            });
        });
    }

    void writeWeights(Range block) const {
        float* const line = scratch(0, sight_.keys);
        for (int64_t i = 0; i < block.count; ++i) {
            for (int64_t key = 0; key < sight_.keys; ++key) line[key] = p_.values[key * kQueries + i];
            ports_.weights.write(at_, {lineOf(block.first + i) * sight_.keys, sight_.keys}, line);
        }
    }

    void drop(Range block, float* x, int64_t keys) const {
        if (sight_.dropout == 0) return;
        std::vector<RandomKey> lines(kQueries, RandomKey());
        for (int64_t i = 0; i < block.count; ++i) lines[i] = sight_.lineKey(lineOf(block.first + i));
        vectorised([=, sight = sight_, ofLine = lines.data(), boost = static_cast<float>(1 / (1 - sight_.dropout))] {
            forEachWeight(keys,
                          [=](int64_t key, int64_t q, int64_t i) { x[i] *= sight.drops(ofLine[q], key) ? 0 : boost; });
        });
    }

    const math::AttentionParams& sight_;
    const Ports& ports_;
    Addresses at_;
    int64_t index_;
    float scale_;
    float* next_;
    Matrix q_, k_, v_, p_, turned_;
    ByQuery<int32_t> sees_{};
};

Executable attending(const Attention& of, const std::vector<TensorType>& tensors, const Ports& ports,
                     void (Head::*pass)()) {
    return [=, sizes = math::AttentionParams(of, tensors)](Addresses at) {
        const math::AttentionParams sight = sizes.at(of, at);
        parallelFor(sight.rows * sight.heads, sight.queries * sight.keys * 4, [&](int64_t, int64_t index) {
            Head head(sight, ports, at, index);
            (head.*pass)();
        });
    };
}

}  // namespace

Executable KernelMaker::operator()(const Sdpa& op) const {
    const FloatPort none = port(kNoTensor);
    return attending(op.of, tensors_,
                     {port(op.of.queries), port(op.of.keys), port(op.of.values), port(op.y), port(op.weights), none,
                      none, none, none},
                     &Head::forward);
}

Executable KernelMaker::operator()(const SdpaGrad& op) const {
    const FloatPort none = port(kNoTensor);
    return attending(op.of, tensors_,
                     {port(op.of.queries), port(op.of.keys), port(op.of.values), none, none, port(op.dy),
                      port(op.dqueries), port(op.dkeys), port(op.dvalues)},
                     &Head::backward);
}

}  // namespace mantissa::cpu
