#include "engine/backends/cpu/gemm/packing.h"

#include <cstring>

#include "engine/backends/cpu/gemm/transpose.h"
#include "engine/backends/cpu/half_conversions.h"
#include "engine/backends/cpu/scratch.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kCacheLineWords = kCacheLineBytes / sizeof(Word);

const std::byte* elementAt(const GemmOperand& operand, int64_t outer, int64_t inner) {
    return operand.values + (outer * (operand.depthMajor ? operand.lines : operand.depth) + inner) *
                                static_cast<int64_t>(bytesPerElement(operand.storage));
}

const Word* floatsAt(const GemmOperand& operand, int64_t outer, Range inner, Word* temp) {
    const std::byte* const start = elementAt(operand, outer, inner.first);
    if (operand.storage == Storage::Float32) return reinterpret_cast<const Word*>(start);
    widen(operand.storage, start, temp, inner.count);
    return temp;
}

/// A range of steps of one line, for an operand stored [lines, depth]. Uses `temp` if the words need converting or
/// padding.
const Word* wordsOfLine(const GemmOperand& operand, bool pairs, int64_t line, Range steps, Word* temp) {
    if (!pairs) return floatsAt(operand, line, steps, temp);
    const std::byte* const start = elementAt(operand, line, 2 * steps.first);
    if (operand.depth % 2 == 0) return reinterpret_cast<const Word*>(start);
    // If K is odd, pad the last pair with zero. The next value in memory could be NaN.
    temp[steps.count - 1] = 0;
    std::memcpy(temp, start, std::min(2 * steps.count, operand.depth - 2 * steps.first) * sizeof(uint16_t));
    return temp;
}

/// One step of a range of lines, for an operand stored [depth, lines]. For use inside vectorized().
const Word* wordsOfStep(const GemmOperand& operand, bool pairs, int64_t step, Range lines, Word* temp) {
    constexpr int64_t kPrefetchDistance = 8;
    const int64_t term = pairs ? 2 * step : step, bytes = lines.count * bytesPerElement(operand.storage);
    for (int64_t nextTerm = term + kPrefetchDistance; nextTerm <= term + kPrefetchDistance + (pairs ? 1 : 0);
         ++nextTerm) {
        for (int64_t byte = 0; byte < bytes && nextTerm < operand.depth; byte += kCacheLineBytes)
            __builtin_prefetch(elementAt(operand, nextTerm, lines.first) + byte);
    }
    if (!pairs) return floatsAt(operand, step, lines, temp);
    const auto* const low = reinterpret_cast<const uint16_t*>(elementAt(operand, term, lines.first));
    const bool hasPartner = term + 1 < operand.depth;
    const uint16_t* const high = hasPartner ? low + operand.lines : low;
    simdFor(lines.count, [=, mask = hasPartner ? ~0U : 0U](int64_t i) {
        temp[i] = std::bit_cast<Word>(low[i] | ((static_cast<uint32_t>(high[i]) << 16U) & mask));
    });
    return temp;
}

/// Packs an operand stored [depth, lines] into micro-panels of `Width` lines. The last panel is padded with zeros.
template <int64_t Width>
void packDepthMajor(const GemmOperand& operand, bool pairs, Range lines, Range steps, Word* buffer,
                    int64_t panelStride) {
    vectorized([=, temp = scratch(kPackingTempSlot, lines.count)] {
        const int64_t fullPanels = lines.count / Width, tail = lines.count % Width;
        for (int64_t step = 0; step < steps.count; ++step) {
            const Word* from = wordsOfStep(operand, pairs, steps.first + step, lines, temp);
            Word* to = buffer + step * Width;
            for (int64_t panel = 0; panel < fullPanels; ++panel, from += Width, to += panelStride)
                copyFloats<Width>(from, to);
            if (tail == 0) continue;
            simdFor(Width, [=](int64_t i) { to[i] = i < tail ? from[i] : 0; });
        }
    });
}

/// Transposes an A stored [depth, lines] to row-major, as AMX needs.
PanelsA transposeIntoRows(const GemmOperand& operand, Range rows, Range steps) {
    const int64_t stride = (steps.count / kCacheLineWords + 2) * kCacheLineWords;
    const int64_t tempStride = (rows.count / kCacheLineWords + 1) * kCacheLineWords;
    Word* const buffer = scratch(kPackedASlot, rows.count * stride);
    Word* const temp = scratch(kPackingTempSlot, kCacheLineWords * tempStride);
    std::array<const Word*, kCacheLineWords> lines{};
    for (int64_t i = 0; i < kCacheLineWords; ++i) lines[i] = temp + i * tempStride;
    for (int64_t first = 0; first < steps.count; first += kCacheLineWords) {
        vectorized([=, count = std::min(kCacheLineWords, steps.count - first)] {
            for (int64_t i = 0; i < count; ++i)
                wordsOfStep(operand, true, steps.first + first + i, rows, temp + i * tempStride);
        });
        transposeRows(lines.data(), kCacheLineWords, rows.count, buffer + first, stride);
    }
    return PanelsA::rowMajor(buffer, stride);
}

void transposeIntoPanels(const GemmOperand& operand, const MicroKernel& microKernel, Range columns, Range steps,
                         Word* buffer) {
    const int64_t width = microKernel.nr(), group = std::min(kCacheLineWords, width);
    const int64_t panelStride = GemmOperand::packedBLayout(microKernel, buffer, steps.count).panelStride;
    Word* const temp = scratch(kPackingTempSlot, group * steps.count);
    for (int64_t first = 0; first < columns.count; first += group) {
        std::array<const Word*, kCacheLineWords> lines{};
        for (int64_t i = 0; i < group; ++i) {
            lines[i] = first + i >= columns.count
                           ? lines[0]
                           : wordsOfLine(operand, microKernel.usesBfloat16Pairs(), columns.first + first + i, steps,
                                         temp + i * steps.count);
        }
        transposeRows(lines.data(), group, steps.count, buffer + first / width * panelStride + first % width, width);
    }
}

}  // namespace

void GemmOperand::queuePrefetch(Prefetcher& prefetcher, const MicroKernel& microKernel, Range lineRange,
                                Range steps) const {
    const int64_t valuesPerWord = microKernel.usesBfloat16Pairs() ? 2 : 1,
                  bytes = static_cast<int64_t>(bytesPerElement(storage));
    const Range clippedLines{lineRange.first, std::min(lineRange.count, lines - lineRange.first)};
    const Range clippedDepth{steps.first * valuesPerWord,
                             std::min(steps.count * valuesPerWord, depth - steps.first * valuesPerWord)};
    const Range &outer = depthMajor ? clippedDepth : clippedLines, &inner = depthMajor ? clippedLines : clippedDepth;
    prefetcher.add(elementAt(*this, outer.first, inner.first), inner.count * bytes, outer.count,
                   (depthMajor ? lines : depth) * bytes);
}

PanelsA GemmOperand::packA(const MicroKernel& microKernel, Range rows, Range steps) const {
    // With a larger leading dimension, successive steps would conflict in a few cache sets.
    constexpr int64_t kMaxLinesUnpacked = 96;
    const bool pairs = microKernel.usesBfloat16Pairs(), isFloat = storage == Storage::Float32;
    const auto start = [&](int64_t outer, int64_t inner) {
        return reinterpret_cast<const Word*>(elementAt(*this, outer, inner));
    };
    if (depthMajor && isFloat && lines <= kMaxLinesUnpacked)
        return PanelsA::columnMajor(start(steps.first, rows.first), lines);
    if (!depthMajor && (isFloat || (pairs && depth % 2 == 0)))
        return PanelsA::rowMajor(start(rows.first, steps.first * (pairs ? 2 : 1)), this->steps(microKernel));
    if (depthMajor && microKernel.usesAmx()) return transposeIntoRows(*this, rows, steps);

    const int64_t panelStride = kMr * steps.count + kCacheLineWords;
    Word* const buffer = scratch(kPackedASlot, (rows.count / kMr + 1) * panelStride);
    if (depthMajor) {
        packDepthMajor<kMr>(*this, pairs, rows, steps, buffer, panelStride);
        return {buffer, 1, kMr, panelStride};
    }
    if (!pairs && steps.count == depth) {
        floatsAt(*this, rows.first, {0, rows.count * depth}, buffer);
    } else {
        for (int64_t row = 0; row < rows.count; ++row)
            wordsOfLine(*this, pairs, rows.first + row, steps, buffer + row * steps.count);
    }
    return PanelsA::rowMajor(buffer, steps.count);
}

int64_t GemmOperand::packedBSize(const MicroKernel& microKernel, int64_t columns, int64_t steps) {
    return (columns + microKernel.nr() - 1) / microKernel.nr() * packedBLayout(microKernel, nullptr, steps).panelStride;
}

PanelsB GemmOperand::packedBLayout(const MicroKernel& microKernel, const Word* buffer, int64_t steps) {
    // One extra step of padding keeps the panels from mapping to the same cache sets.
    return {buffer, microKernel.nr(), (microKernel.paddedSteps(steps) + 1) * microKernel.nr()};
}

PanelsB GemmOperand::packB(const MicroKernel& microKernel, Range columns, Range steps, Word* buffer) const {
    const PanelsB packed = packedBLayout(microKernel, buffer, steps.count);
    if (depthMajor) {
        const auto pack = packed.stepStride == 64   ? packDepthMajor<64>
                          : packed.stepStride == 32 ? packDepthMajor<32>
                          : packed.stepStride == 16 ? packDepthMajor<16>
                                                    : packDepthMajor<8>;
        pack(*this, microKernel.usesBfloat16Pairs(), columns, steps, buffer, packed.panelStride);
    } else {
        transposeIntoPanels(*this, microKernel, columns, steps, buffer);
    }
    const int64_t padding = (microKernel.paddedSteps(steps.count) - steps.count) * packed.stepStride;
    for (int64_t panel = 0; padding > 0 && panel * packed.stepStride < columns.count; ++panel)
        std::fill_n(buffer + panel * packed.panelStride + steps.count * packed.stepStride, padding, 0.0F);
    return packed;
}

}  // namespace mantissa::cpu
