#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The number of terms that one launch can take. A longer Combine is folded in several launches.
inline constexpr size_t kMaxTerms = 4;

/// The kept or the reduced axes of a Combine, the innermost first.
struct CombinedAxes {
    struct Axis {
        Index size = 1;
        std::array<Index, kMaxTerms> strides{};  // By term.
    };

    Index rank = 0;
    std::array<Axis, kMaxRank> list{};

    /// Returns an axis of size 1 if there is none.
    Axis removeInnermost() {
        const Axis first = list.front();
        std::shift_left(list.begin(), list.end(), 1);
        rank -= rank > 0 ? 1 : 0;
        return first;
    }

    MANTISSA_PORTABLE Index offsetOf(Index term, Index index) const {
        Index offset = 0;
        for (Index a = 0; a + 1 < rank; index /= list[a++].size) offset += index % list[a].size * list[a].strides[term];
        return rank == 0 ? 0 : offset + index * list[rank - 1].strides[term];
    }
};

/// A weighted sum or a product of broadcast terms, summed over the `reduced` axes. Packs run along the innermost axis,
/// which is in neither list. If that axis is kept, an output is a pack of y, and otherwise an element of it.
template <class T>
struct CombineKernel {
    using Sum = Pack<T>;

    bool isProduct;
    Index count;
    std::array<In, kMaxTerms> terms;
    std::array<T, kMaxTerms> weights;
    bool keepsInnermost;
    CombinedAxes::Axis innermost;  // Its strides are 1 or 0.
    CombinedAxes kept, reduced;
    Out y;

    MANTISSA_PORTABLE Sum operator()(Index output, IndexRange indices) const {
        Sum sum{};
        for (const Index index : indices) {
            const auto at = PackPosition::of(keepsInnermost ? output : index, innermost.size);
            auto combined = Pack<T>::filled(isProduct ? 1 : 0);
            for (Index t = 0; t < count; ++t) {
                const Index offset = kept.offsetOf(t, keepsInnermost ? at.row : output) +
                                     reduced.offsetOf(t, keepsInnermost ? index : at.row) +
                                     at.columns.first * innermost.strides[t];
                const auto values =
                    terms[t].template loadBroadcast<T>({offset, at.columns.count}, innermost.strides[t]);
                forEachLane<T>([&](Index k) {
                    combined[k] = isProduct ? combined[k] * values[k] : combined[k] + weights[t] * values[k];
                });
            }
            sum += Pack<T>::of([&](Index k) { return k < at.columns.count ? combined[k] : 0; });
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index output, const Sum& sum) const {
        if (keepsInnermost) return y.set(PackPosition::of(output, innermost.size).elements, sum);
        y.set(output, sumOverLanes({0, kPackSize}, [&](Index k) { return sum[k]; }));
    }
};

}  // namespace mantissa::gpu
