#pragma once

#include "engine/backends/cpu/matrices/tiles.h"
#include "engine/backends/cpu/parallel.h"
#include "engine/ops/tensor.h"

namespace mantissa::cpu {

/// An operand of a product as it is stored, and the copies of its parts that tiles read. A line is a row of the left
/// operand or a column of the right one, and has a term for each place in the sum.
struct Factor {
    Storage storage;
    int64_t lines, terms;
    /// Whether it is stored [terms, lines]. Else it is [lines, terms].
    bool byTerms;
    const std::byte* values = nullptr;

    int64_t steps(const Tiler& tiler) const { return tiler.takesPairs() ? (terms + 1) / 2 : terms; }

    /// Adds what is stored of these, as far as they exist.
    void announce(Fetcher& fetcher, const Tiler& tiler, Range some, Range steps) const;

    /// In place if that is as quick, or else in scratch that lasts until the thread's next call.
    Strips strips(const Tiler& tiler, Range rows, Range steps) const;

    /// The words that panels() needs.
    static int64_t roomForPanels(const Tiler& tiler, int64_t columns, int64_t steps);
    /// How they lie in that room.
    static Panels panelsIn(const Tiler& tiler, const Word* room, int64_t steps);
    Panels panels(const Tiler& tiler, Range columns, Range steps, Word* room) const;
};

}  // namespace mantissa::cpu
