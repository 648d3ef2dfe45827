#pragma once

#include "engine/backends/cpu/gemm/micro_kernels.h"
#include "engine/backends/cpu/parallel.h"
#include "engine/ops/tensor.h"

namespace mantissa::cpu {

/// An operand of a product as it is stored, and the copies of its parts that tiles read. A line is a row of the left
/// operand or a column of the right one, and has a term for each place in the sum.
struct GemmOperand {
    Storage storage;
    int64_t lines, terms;
    /// Whether it is stored [terms, lines]. Else it is [lines, terms].
    bool byTerms;
    const std::byte* values = nullptr;

    int64_t steps(const MicroKernel& tiler) const { return tiler.takesPairs() ? (terms + 1) / 2 : terms; }

    /// Adds what is stored of these, as far as they exist.
    void announce(Prefetcher& fetcher, const MicroKernel& tiler, Range some, Range steps) const;

    /// In place if that is as quick, or else in scratch that lasts until the thread's next call.
    Strips strips(const MicroKernel& tiler, Range rows, Range steps) const;

    /// The words that panels() needs.
    static int64_t roomForPanels(const MicroKernel& tiler, int64_t columns, int64_t steps);
    /// How they lie in that room.
    static Panels panelsIn(const MicroKernel& tiler, const Word* room, int64_t steps);
    Panels panels(const MicroKernel& tiler, Range columns, Range steps, Word* room) const;
};

}  // namespace mantissa::cpu
