#pragma once

#include <tuple>

#include "engine/ops/operations.h"
#include "engine/ops/step_scalars.h"

namespace mantissa::math {

/// The sizes, masks and dropout of an Attention, in a form that kernels can copy. A line is one query of one head of
/// one batch row, and has the index (row * heads + head) * queries + query.
struct AttentionParams {
    int64_t rows, queries, keys, heads, keyHeads, depth, valueDepth;
    bool causal, uniformIfFullyMasked;
    int64_t pairMaskRowStride = 0, pairMaskHeadStride = 0, biasRowStride = 0, biasHeadStride = 0;
    double dropout, scale;
    RandomKey key;
    const int32_t *queryMask = nullptr, *keyMask = nullptr, *pairMask = nullptr;
    const StepScalars* now = nullptr;

    AttentionParams(const Attention& attention, const std::vector<TensorType>& tensors)
        : rows(tensors[attention.queries].shape[0]),
          queries(tensors[attention.queries].shape[1]),
          keys(tensors[attention.keys].shape[1]),
          heads(tensors[attention.queries].shape[2]),
          keyHeads(tensors[attention.keys].shape[2]),
          depth(tensors[attention.keys].shape[3]),
          valueDepth(tensors[attention.values].shape[3]),
          causal(attention.causal),
          uniformIfFullyMasked(attention.uniformIfFullyMasked),
          dropout(attention.dropout),
          scale(attention.scale.value_or(1 / std::sqrt(static_cast<double>(depth)))),
          key(attention.key) {
        const auto leadingStrides = [&](TensorId id) {
            const Shape strides = id == kNoTensor ? Shape{0, 0} : broadcastStrides(tensors[id].shape);
            return std::pair(strides[0], strides[1]);
        };
        std::tie(pairMaskRowStride, pairMaskHeadStride) = leadingStrides(attention.pairMask);
        std::tie(biasRowStride, biasHeadStride) = leadingStrides(attention.bias);
    }

    /// Returns a copy that points at the masks and the step scalars. The pointers are null if `addresses` is empty.
    AttentionParams at(const Attention& attention, Addresses addresses) const {
        const auto addressOf = [&](TensorId id) {
            return id == kNoTensor || addresses.empty() ? nullptr : addresses[id];
        };
        AttentionParams params = *this;
        params.queryMask = reinterpret_cast<const int32_t*>(addressOf(attention.queryMask));
        params.keyMask = reinterpret_cast<const int32_t*>(addressOf(attention.keyMask));
        params.pairMask = reinterpret_cast<const int32_t*>(addressOf(attention.pairMask));
        params.now = reinterpret_cast<const StepScalars*>(addressOf(attention.scalars));
        return params;
    }

    MANTISSA_PORTABLE bool isMasked() const {
        return queryMask != nullptr || keyMask != nullptr || pairMask != nullptr;
    }
    MANTISSA_PORTABLE int64_t keyHeadOf(int64_t head) const { return head / (heads / keyHeads); }
    /// Returns the offset in the bias of a line's first key.
    MANTISSA_PORTABLE int64_t biasOffset(int64_t line) const {
        return line / queries / heads * biasRowStride + line / queries % heads * biasHeadStride + line % queries * keys;
    }

    /// Whether the masks let a line attend to key j.
    MANTISSA_PORTABLE bool isVisible(int64_t line, int64_t j) const {
        const int64_t i = line % queries, head = line / queries % heads, row = line / queries / heads;
        return (!causal || j <= i) && (queryMask == nullptr || queryMask[row * queries + i] != 0) &&
               (keyMask == nullptr || keyMask[row * keys + j] != 0) &&
               (pairMask == nullptr ||
                pairMask[row * pairMaskRowStride + head * pairMaskHeadStride + i * keys + j] != 0);
    }

    /// Returns the weight of each key for a query whose keys are all masked.
    MANTISSA_PORTABLE double fullyMaskedWeight() const {
        return uniformIfFullyMasked ? 1 / static_cast<double>(keys) : 0;
    }

    /// Returns the key of a line's dropout. It may be called only if there is dropout.
    MANTISSA_PORTABLE RandomKey lineKey(int64_t line) const {
        return key.with(static_cast<int64_t>(now->step))
            .with(static_cast<int64_t>(now->firstRow) * heads * queries + line);
    }
    MANTISSA_PORTABLE bool drops(RandomKey dropoutKey, int64_t j) const {
        return dropoutKey.bits32(static_cast<uint32_t>(j)) < static_cast<uint32_t>(dropout * 0x1p32);
    }
    /// Returns the factor that dropout multiplies a weight by.
    MANTISSA_PORTABLE double dropoutFactor(int64_t line, int64_t j) const {
        return dropout == 0 ? 1 : drops(lineKey(line), j) ? 0 : 1 / (1 - dropout);
    }
};

}  // namespace mantissa::math
