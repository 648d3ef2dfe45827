#pragma once

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::math {

/// The sizes, masks and dropout of an Attention, in a form that kernels can copy. A line is one query of one head of
/// one batch row, and has the index (row * heads + head) * queries + query.
struct AttentionParams {
    int64_t rows, queries, keys, heads, depth, valueDepth;
    bool causal, blindQueriesAverage;
    int64_t pairsByRow = 0, pairsByHead = 0;
    double dropout;
    RandomKey key;
    const int32_t *queryMask = nullptr, *keyMask = nullptr, *pairMask = nullptr;
    const StepScalars* now = nullptr;

    AttentionParams(const Attention& of, const std::vector<TensorType>& tensors)
        : rows(tensors[of.queries].shape[0]),
          queries(tensors[of.queries].shape[1]),
          keys(tensors[of.keys].shape[1]),
          heads(tensors[of.keys].shape[2]),
          depth(tensors[of.keys].shape[3]),
          valueDepth(tensors[of.values].shape[3]),
          causal(of.causal),
          blindQueriesAverage(of.blindQueriesAverage),
          dropout(of.dropout),
          key(of.key) {
        if (of.pairMask == kNoTensor) return;
        const Shape strides = broadcastStrides(tensors[of.pairMask].shape);
        pairsByRow = strides[0];
        pairsByHead = strides[1];
    }

    /// Returns a copy that points at the masks and the step scalars. The pointers are null if `addresses` is empty.
    AttentionParams at(const Attention& of, Addresses addresses) const {
        const auto addressOf = [&](TensorId id) {
            return id == kNoTensor || addresses.empty() ? nullptr : addresses[id];
        };
        AttentionParams sight = *this;
        sight.queryMask = reinterpret_cast<const int32_t*>(addressOf(of.queryMask));
        sight.keyMask = reinterpret_cast<const int32_t*>(addressOf(of.keyMask));
        sight.pairMask = reinterpret_cast<const int32_t*>(addressOf(of.pairMask));
        sight.now = reinterpret_cast<const StepScalars*>(addressOf(of.scalars));
        return sight;
    }

    MANTISSA_PORTABLE bool isMasked() const {
        return queryMask != nullptr || keyMask != nullptr || pairMask != nullptr;
    }
    MANTISSA_PORTABLE double scale() const { return 1 / std::sqrt(static_cast<double>(depth)); }

    /// Whether the masks let a line attend to key j.
    MANTISSA_PORTABLE bool sees(int64_t line, int64_t j) const {
        const int64_t i = line % queries, head = line / queries % heads, row = line / queries / heads;
        return (!causal || j <= i) && (queryMask == nullptr || queryMask[row * queries + i] != 0) &&
               (keyMask == nullptr || keyMask[row * keys + j] != 0) &&
               (pairMask == nullptr || pairMask[row * pairsByRow + head * pairsByHead + i * keys + j] != 0);
    }

    /// Returns the weight of each key for a query whose keys are all masked.
    MANTISSA_PORTABLE double blindWeight() const { return blindQueriesAverage ? 1 / static_cast<double>(keys) : 0; }

    /// Returns the key of a line's dropout. It may be called only if there is dropout.
    MANTISSA_PORTABLE RandomKey lineKey(int64_t line) const {
        return key.with(static_cast<int64_t>(now->step))
            .with(static_cast<int64_t>(now->firstRow) * heads * queries + line);
    }
    MANTISSA_PORTABLE bool drops(RandomKey ofLine, int64_t j) const {
        return ofLine.bits32(static_cast<uint32_t>(j)) < static_cast<uint32_t>(dropout * 0x1p32);
    }
    /// Returns the factor that dropout multiplies a weight by.
    MANTISSA_PORTABLE double kept(int64_t line, int64_t j) const {
        return dropout == 0 ? 1 : drops(lineKey(line), j) ? 0 : 1 / (1 - dropout);
    }
};

}  // namespace mantissa::math
