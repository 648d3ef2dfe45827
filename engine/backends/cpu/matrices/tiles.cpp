#include "engine/backends/cpu/matrices/tiles.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/backends/cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mantissa::cpu {
namespace {

// Vectors go by reference, since sumTile() is compiled for no instruction set until it is inlined.
template <class With, int64_t Height, int64_t Width>
void sumTile(const Block& tile) {
    using Vector = typename With::Vector;
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
    Vector sums[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses its attributes.
    const Word *left = tile.left.words, *right = tile.right.words;
    const int64_t row = tile.left.row, leftStep = tile.left.step, rightStep = tile.right.step;
    const Rows<float> out = tile.sums;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i)
        __builtin_prefetch(out.values + i / Width * out.stride + i % Width * kLanes);
    for (int64_t steps = tile.steps; steps > 0; --steps, left += leftStep, right += rightStep) {
        Vector columns[Width], factor;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) With::load(columns[v], right + v * kLanes, kLanes);
#pragma GCC unroll 24
        for (int64_t i = 0; i < Height * Width; ++i) {
            if (i % Width == 0) With::repeat(factor, left + i / Width * row);
            With::addProduct(sums[i], factor, columns[i % Width]);
        }
    }
    const Rows<const float> addend = tile.addend;
    const int64_t lastLanes = tile.columns - (Width - 1) * kLanes;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i) {
        const int64_t r = i / Width, first = i % Width * kLanes, lanes = i % Width + 1 < Width ? kLanes : lastLanes;
        if (addend.values != nullptr) {
            Vector more;
            With::load(more, addend.values + r * addend.stride + first, lanes);
            sums[i] += more;
        }
        With::store(sums[i], out.values + r * out.stride + first, lanes);
    }
}

struct Portable {
    using Vector = float __attribute__((vector_size(16)));
    static constexpr int64_t kVectors = 2;
    static constexpr bool kTakesPairs = false;

    static void load(Vector& to, const float* from, int64_t lanes) {
        to = Vector{};
        std::memcpy(&to, from, lanes * sizeof(float));
    }
    static void store(const Vector& from, float* to, int64_t lanes) { std::memcpy(to, &from, lanes * sizeof(float)); }
    static void repeat(Vector& to, const Word* word) { to = Vector{*word, *word, *word, *word}; }
    static void addProduct(Vector& sum, const Vector& a, const Vector& b) { sum += a * b; }

    template <int64_t Height, int64_t Width>
    [[gnu::flatten]] static void kernel(const Block& tile) {
        sumTile<Portable, Height, Width>(tile);
    }
};

#ifdef __x86_64__

struct Avx2 {
    using Vector = __m256;
    static constexpr int64_t kVectors = 2;
    static constexpr bool kTakesPairs = false;

    [[gnu::target("avx2")]] static __m256i maskOf(int64_t lanes) {
        return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(lanes)),
                                  _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
    [[gnu::target("avx2")]] static void load(Vector& to, const float* from, int64_t lanes) {
        to = lanes == 8 ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, maskOf(lanes));
    }
    [[gnu::target("avx2")]] static void store(const Vector& from, float* to, int64_t lanes) {
        lanes == 8 ? _mm256_storeu_ps(to, from) : _mm256_maskstore_ps(to, maskOf(lanes), from);
    }
    [[gnu::target("avx2")]] static void repeat(Vector& to, const Word* word) { to = _mm256_set1_ps(*word); }
    [[gnu::target("avx2,fma")]] static void addProduct(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm256_fmadd_ps(a, b, sum);
    }

    template <int64_t Height, int64_t Width>
    [[gnu::target("avx2,fma"), gnu::flatten]] static void kernel(const Block& tile) {
        sumTile<Avx2, Height, Width>(tile);
    }
};

struct Avx512 {
    using Vector = __m512;
    static constexpr int64_t kVectors = 4;
    static constexpr bool kTakesPairs = false;

    static __mmask16 maskOf(int64_t lanes) { return static_cast<__mmask16>((1U << static_cast<unsigned>(lanes)) - 1); }
    [[gnu::target("avx512f")]] static void load(Vector& to, const float* from, int64_t lanes) {
        to = lanes == 16 ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(maskOf(lanes), from);
    }
    [[gnu::target("avx512f")]] static void store(const Vector& from, float* to, int64_t lanes) {
        lanes == 16 ? _mm512_storeu_ps(to, from) : _mm512_mask_storeu_ps(to, maskOf(lanes), from);
    }
    [[gnu::target("avx512f")]] static void repeat(Vector& to, const Word* word) { to = _mm512_set1_ps(*word); }
    [[gnu::target("avx512f")]] static void addProduct(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm512_fmadd_ps(a, b, sum);
    }

    template <int64_t Height, int64_t Width>
    [[gnu::target("avx512f"), gnu::flatten]] static void kernel(const Block& tile) {
        sumTile<Avx512, Height, Width>(tile);
    }
};

struct Avx512Pairs : Avx512 {
    static constexpr bool kTakesPairs = true;

    [[gnu::target("avx512f,avx512bf16")]] static void addProduct(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
    }

    template <int64_t Height, int64_t Width>
    [[gnu::target("avx512f,avx512bf16"), gnu::flatten]] static void kernel(const Block& tile) {
        sumTile<Avx512Pairs, Height, Width>(tile);
    }
};

#endif

}  // namespace

template <class With>
Tiler::Tiler(With /*instructions*/)
    : takesPairs_(With::kTakesPairs),
      lanes_(sizeof(typename With::Vector) / sizeof(float)),
      panelWidth_(lanes_ * With::kVectors) {
    [this]<size_t... Index>(std::index_sequence<Index...>) {
        constexpr size_t kWidths = With::kVectors;
        ((kernels_[Index / kWidths][Index % kWidths] = With::template kernel<Index / kWidths + 1, Index % kWidths + 1>),
         ...);
    }(std::make_index_sequence<kStripRows * With::kVectors>());
}

const Tiler& Tiler::ofFloats() {
#ifdef __x86_64__
    static const Tiler avx512{Avx512()}, avx2{Avx2()};
    if (vectorSet() != VectorSet::Baseline) return vectorSet() == VectorSet::Avx512 ? avx512 : avx2;
#endif
    static const Tiler portable{Portable()};
    return portable;
}

const Tiler* Tiler::ofPairs() {
#ifdef __x86_64__
    static const Tiler pairs{Avx512Pairs()};
    if (hasNativeBfloat16()) return &pairs;
#endif
    return nullptr;
}

void Tiler::multiply(const Block& block) const {
    const auto vectorsIn = [&](int64_t columns) { return (columns + lanes_ - 1) / lanes_; };
    const int64_t whole = block.columns / panelWidth_, rest = block.columns % panelWidth_;
    const int64_t widest = vectorsIn(panelWidth_), last = vectorsIn(rest);
    Block tile = block;
    for (int64_t row = 0; row < block.rows; row += kStripRows, tile.left.words += block.left.strip) {
        const auto& ofStrip = kernels_[std::min(kStripRows, block.rows - row) - 1];
        for (int64_t panel = 0; panel < whole + (rest > 0 ? 1 : 0); ++panel) {
            tile.right.words = block.right.words + panel * block.right.panel;
            tile.columns = panel < whole ? panelWidth_ : rest;
            tile.sums = block.sums.from(row, panel * panelWidth_);
            tile.addend = block.addend.from(row, panel * panelWidth_);
            ofStrip[(panel < whole ? widest : last) - 1](tile);
        }
    }
}

}  // namespace mantissa::cpu
