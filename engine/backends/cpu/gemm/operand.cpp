#include "engine/backends/cpu/gemm/operand.h"

#include <cstring>

#include "engine/backends/cpu/conversions.h"
#include "engine/backends/cpu/gemm/transposing.h"
#include "engine/backends/cpu/scratch.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kLineWords = kLineBytes / sizeof(Word);

const std::byte* elementAt(const GemmOperand& factor, int64_t outer, int64_t inner) {
    return factor.values + (outer * (factor.byTerms ? factor.lines : factor.terms) + inner) *
                               static_cast<int64_t>(bytesPerElement(factor.storage));
}

const Word* floatsAt(const GemmOperand& factor, int64_t outer, Range inner, Word* spare) {
    const std::byte* const start = elementAt(factor, outer, inner.first);
    if (factor.storage == Storage::Float32) return reinterpret_cast<const Word*>(start);
    widen(factor.storage, start, spare, inner.count);
    return spare;
}

/// Some steps of one line, of a factor that is stored by lines.
const Word* wordsOfLine(const GemmOperand& factor, bool pairs, int64_t line, Range steps, Word* spare) {
    if (!pairs) return floatsAt(factor, line, steps, spare);
    const std::byte* const start = elementAt(factor, line, 2 * steps.first);
    if (factor.terms % 2 == 0) return reinterpret_cast<const Word*>(start);
    // The last term's partner is zero, and not what lies next, which could be NaN.
    spare[steps.count - 1] = 0;
    std::memcpy(spare, start, std::min(2 * steps.count, factor.terms - 2 * steps.first) * sizeof(uint16_t));
    return spare;
}

/// One step of some lines, of a factor that is stored by terms. For use inside vectorised().
const Word* wordsOfStep(const GemmOperand& factor, bool pairs, int64_t step, Range lines, Word* spare) {
    constexpr int64_t kTermsAhead = 8;
    const int64_t term = pairs ? 2 * step : step, bytes = lines.count * bytesPerElement(factor.storage);
    for (int64_t ahead = term + kTermsAhead; ahead <= term + kTermsAhead + (pairs ? 1 : 0); ++ahead) {
        for (int64_t byte = 0; byte < bytes && ahead < factor.terms; byte += kLineBytes)
            __builtin_prefetch(elementAt(factor, ahead, lines.first) + byte);
    }
    if (!pairs) return floatsAt(factor, step, lines, spare);
    const auto* const low = reinterpret_cast<const uint16_t*>(elementAt(factor, term, lines.first));
    const bool hasPartner = term + 1 < factor.terms;
    const uint16_t* const high = hasPartner ? low + factor.lines : low;
    eachLane(lines.count, [=, kept = hasPartner ? ~0U : 0U](int64_t i) {
        spare[i] = std::bit_cast<Word>(low[i] | ((static_cast<uint32_t>(high[i]) << 16U) & kept));
    });
    return spare;
}

/// Deals each step out in pieces of `Width` words. The last piece is filled up with zeros.
template <int64_t Width>
void dealOut(const GemmOperand& factor, bool pairs, Range lines, Range steps, Word* room, int64_t pieceStride) {
    vectorised([=, spare = scratch(kLineSlot, lines.count)] {
        const int64_t whole = lines.count / Width, rest = lines.count % Width;
        for (int64_t step = 0; step < steps.count; ++step) {
            const Word* from = wordsOfStep(factor, pairs, steps.first + step, lines, spare);
            Word* to = room + step * Width;
            for (int64_t piece = 0; piece < whole; ++piece, from += Width, to += pieceStride)
                copyFloats<Width>(from, to);
            if (rest == 0) continue;
            eachLane(Width, [=](int64_t i) { to[i] = i < rest ? from[i] : 0; });
        }
    });
}

/// For AMX, a factor that is stored by terms as one that is stored by lines.
Strips transposeIntoRows(const GemmOperand& factor, Range rows, Range steps) {
    const int64_t stride = (steps.count / kLineWords + 2) * kLineWords;
    const int64_t spareStride = (rows.count / kLineWords + 1) * kLineWords;
    Word *const room = scratch(kStripsSlot, rows.count * stride), *const spare =
                                                                      scratch(kLineSlot, kLineWords * spareStride);
    std::array<const Word*, kLineWords> lines{};
    for (int64_t i = 0; i < kLineWords; ++i) lines[i] = spare + i * spareStride;
    for (int64_t first = 0; first < steps.count; first += kLineWords) {
        vectorised([=, count = std::min(kLineWords, steps.count - first)] {
            for (int64_t i = 0; i < count; ++i)
                wordsOfStep(factor, true, steps.first + first + i, rows, spare + i * spareStride);
        });
        transposeLines(lines.data(), kLineWords, rows.count, room + first, stride);
    }
    return Strips::byRows(room, stride);
}

void transposeIntoPanels(const GemmOperand& factor, const MicroKernel& tiler, Range columns, Range steps, Word* room) {
    const int64_t width = tiler.panelWidth(), group = std::min(kLineWords, width);
    const int64_t panelStride = GemmOperand::panelsIn(tiler, room, steps.count).panel;
    Word* const spare = scratch(kLineSlot, group * steps.count);
    for (int64_t first = 0; first < columns.count; first += group) {
        std::array<const Word*, kLineWords> lines{};
        for (int64_t i = 0; i < group; ++i) {
            lines[i] = first + i >= columns.count ? lines[0]
                                                  : wordsOfLine(factor, tiler.takesPairs(), columns.first + first + i,
                                                                steps, spare + i * steps.count);
        }
        transposeLines(lines.data(), group, steps.count, room + first / width * panelStride + first % width, width);
    }
}

}  // namespace

void GemmOperand::announce(Prefetcher& fetcher, const MicroKernel& tiler, Range some, Range steps) const {
    const int64_t each = tiler.takesPairs() ? 2 : 1, bytes = static_cast<int64_t>(bytesPerElement(storage));
    const Range ofLines{some.first, std::min(some.count, lines - some.first)};
    const Range ofTerms{steps.first * each, std::min(steps.count * each, terms - steps.first * each)};
    const Range &outer = byTerms ? ofTerms : ofLines, &inner = byTerms ? ofLines : ofTerms;
    fetcher.add(elementAt(*this, outer.first, inner.first), inner.count * bytes, outer.count,
                (byTerms ? lines : terms) * bytes);
}

Strips GemmOperand::strips(const MicroKernel& tiler, Range rows, Range steps) const {
    // Steps that lie further apart would fight for a few of the cache's sets.
    constexpr int64_t kMostLinesInPlace = 96;
    const bool pairs = tiler.takesPairs(), isFloat = storage == Storage::Float32;
    const auto start = [&](int64_t outer, int64_t inner) {
        return reinterpret_cast<const Word*>(elementAt(*this, outer, inner));
    };
    if (byTerms && isFloat && lines <= kMostLinesInPlace)
        return Strips::byColumns(start(steps.first, rows.first), lines);
    if (!byTerms && (isFloat || (pairs && terms % 2 == 0)))
        return Strips::byRows(start(rows.first, steps.first * (pairs ? 2 : 1)), this->steps(tiler));
    if (byTerms && tiler.usesAmx()) return transposeIntoRows(*this, rows, steps);

    const int64_t stripStride = kStripRows * steps.count + kLineWords;
    Word* const room = scratch(kStripsSlot, (rows.count / kStripRows + 1) * stripStride);
    if (byTerms) {
        dealOut<kStripRows>(*this, pairs, rows, steps, room, stripStride);
        return {room, 1, kStripRows, stripStride};
    }
    if (!pairs && steps.count == terms) {
        floatsAt(*this, rows.first, {0, rows.count * terms}, room);
    } else {
        for (int64_t row = 0; row < rows.count; ++row)
            wordsOfLine(*this, pairs, rows.first + row, steps, room + row * steps.count);
    }
    return Strips::byRows(room, steps.count);
}

int64_t GemmOperand::roomForPanels(const MicroKernel& tiler, int64_t columns, int64_t steps) {
    return (columns + tiler.panelWidth() - 1) / tiler.panelWidth() * panelsIn(tiler, nullptr, steps).panel;
}

Panels GemmOperand::panelsIn(const MicroKernel& tiler, const Word* room, int64_t steps) {
    // The gap staggers them in the cache.
    return {room, tiler.panelWidth(), (tiler.stepsRead(steps) + 1) * tiler.panelWidth()};
}

Panels GemmOperand::panels(const MicroKernel& tiler, Range columns, Range steps, Word* room) const {
    const Panels packed = panelsIn(tiler, room, steps.count);
    if (byTerms) {
        const auto deal = packed.step == 64   ? dealOut<64>
                          : packed.step == 32 ? dealOut<32>
                          : packed.step == 16 ? dealOut<16>
                                              : dealOut<8>;
        deal(*this, tiler.takesPairs(), columns, steps, room, packed.panel);
    } else {
        transposeIntoPanels(*this, tiler, columns, steps, room);
    }
    const int64_t filling = (tiler.stepsRead(steps.count) - steps.count) * packed.step;
    for (int64_t panel = 0; filling > 0 && panel * packed.step < columns.count; ++panel)
        std::fill_n(room + panel * packed.panel + steps.count * packed.step, filling, 0.0F);
    return packed;
}

}  // namespace mantissa::cpu
