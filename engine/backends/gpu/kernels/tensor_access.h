#pragma once

#include "engine/backends/gpu/kernels/conversions.h"
#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// The 32-bit type that packs of T are loaded from and stored to with vector instructions, and its storage.
template <class T>
using Word = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
template <class T>
inline constexpr Storage kWordStorage = std::is_integral_v<T> ? Storage::Int32 : Storage::Float32;

/// A tensor that a kernel reads, converting from its storage. An optional input that is absent has a null address.
struct In {
    const void* address = nullptr;
    Storage storage = Storage::Float32;

    MANTISSA_INLINE bool exists() const { return address != nullptr; }

    template <class T>
    MANTISSA_INLINE T get(Index i) const {
        if (storage == Storage::Float32) return static_cast<T>(static_cast<const float*>(address)[i]);
        if (is16Bit(storage)) return static_cast<T>(widenHalf(storage, static_cast<const uint16_t*>(address)[i]));
        if (storage == Storage::Int32) return static_cast<T>(static_cast<const int32_t*>(address)[i]);
        return static_cast<T>(static_cast<const double*>(address)[i]);
    }

    template <class T>
    MANTISSA_INLINE T getOr(Index i, T fallback) const {
        return exists() ? get<T>(i) : fallback;
    }

    /// The lanes past the span's end are 0.
    template <class T>
    MANTISSA_INLINE Pack<T> load(Span span) const {
        const void* const first = static_cast<const std::byte*>(address) + span.first * bytesPerElement(storage);
        const auto* const vectors = static_cast<const Vector*>(first);
        Pack<T> pack{};
        if (span.count == kPackSize && Vector::fitsAt(first) && storage == kWordStorage<T>) {
            const Vector low = vectors[0], high = vectors[1];
            repeat<kPackSize>([&](Index k) { pack[k] = std::bit_cast<Word<T>>((k < 4 ? low : high).words[k % 4]); });
        } else if (span.count == kPackSize && Vector::fitsAt(first) && is16Bit(storage)) {
            const Vector all = vectors[0];
            const auto widen = [&](Storage known) {
                repeat<kPackSize>(
                    [&](Index k) { pack[k] = static_cast<T>(widenHalf(known, all.words[k / 2], k % 2 == 1)); });
            };
            storage == Storage::Bfloat16 ? widen(Storage::Bfloat16) : widen(Storage::Float16);
        } else {
            pack = gather<T>(*this, span, 1);
        }
        return pack;
    }

    template <class T>
    MANTISSA_INLINE Pack<T> loadOr(Span span, T fallback) const {
        return exists() ? load<T>(span) : Pack<T>::filled(fallback);
    }

    /// Loads along an axis whose stride is 1, or 0 if the tensor is broadcast along it.
    template <class T>
    MANTISSA_INLINE Pack<T> loadBroadcast(Span span, Index stride) const {
        return stride == 0 ? Pack<T>::filled(get<T>(span.first)) : load<T>(span);
    }

    /// Loads elements that lie `stride` apart, one at a time.
    template <class T>
    MANTISSA_OUT_OF_LINE static Pack<T> gather(In from, Span span, Index stride) {
        Pack<T> pack{};
        const auto loadAs = [&](Storage known) {
            // Reading the last element again spares each load a branch, so that all are in flight together.
            const In typed{from.address, known};
            repeat<kPackSize>([&](Index k) {
                const T value = typed.get<T>(span.first + (k < span.count ? k : span.count - 1) * stride);
                pack[k] = k < span.count ? value : 0;
            });
        };
        using enum Storage;
        switch (from.storage) {
            case Float64: loadAs(Float64); break;
            case Float32: loadAs(Float32); break;
            case Bfloat16: loadAs(Bfloat16); break;
            case Float16: loadAs(Float16); break;
            case Int32: loadAs(Int32); break;
        }
        return pack;
    }
};

/// Says which rows of a tensor are valid, and not masked out. With a null mask, all are.
struct RowMask {
    const int32_t* mask;
    Index rowsPerElement;
    Index rows;
    const double* nonzeroCount;

    MANTISSA_PORTABLE bool isValid(Index row) const { return mask == nullptr || mask[row / rowsPerElement] != 0; }
    /// The number of valid rows, but at least 1, so that it is safe to divide by.
    MANTISSA_PORTABLE double validRowCount() const {
        return mask == nullptr ? rows : *nonzeroCount == 0 ? 1 : *nonzeroCount * rowsPerElement;
    }
};

/// The memory of a tensor that a kernel writes. What is put there must be rounded already.
struct Destination {
    void* address = nullptr;
    Storage storage = Storage::Float32;

    MANTISSA_INLINE bool exists() const { return address != nullptr; }
    MANTISSA_INLINE In in() const { return {address, storage}; }

    template <class T>
    MANTISSA_INLINE void put(Index i, T value) const {
        if (storage == Storage::Float32) {
            static_cast<float*>(address)[i] = static_cast<float>(value);
        } else if (is16Bit(storage)) {
            static_cast<uint16_t*>(address)[i] = static_cast<uint16_t>(packHalves(storage, static_cast<float>(value)));
        } else if (storage == Storage::Int32) {
            static_cast<int32_t*>(address)[i] = static_cast<int32_t>(value);
        } else {
            static_cast<double*>(address)[i] = value;
        }
    }

    template <class T>
    MANTISSA_INLINE void put(Span span, const Pack<T>& values) const {
        void* const first = static_cast<std::byte*>(address) + span.first * bytesPerElement(storage);
        auto* const vectors = static_cast<Vector*>(first);
        const auto lane = [&](Index k) { return static_cast<float>(values[k]); };
        const auto vectorOf = [](const auto& wordAt) { return Vector{{wordAt(0), wordAt(1), wordAt(2), wordAt(3)}}; };
        if (span.count == kPackSize && Vector::fitsAt(first) && storage == kWordStorage<T>) {
            const auto wordAt = [&](Index k) { return std::bit_cast<uint32_t>(static_cast<Word<T>>(values[k])); };
            vectors[0] = vectorOf(wordAt);
            vectors[1] = vectorOf([&](Index w) { return wordAt(4 + w); });
        } else if (span.count == kPackSize && Vector::fitsAt(first) && is16Bit(storage)) {
            vectors[0] = vectorOf([&](Index w) { return packHalves(storage, lane(2 * w), lane(2 * w + 1)); });
        } else {
            putOneByOne(*this, span, values);
        }
    }

private:
    template <class T>
    MANTISSA_OUT_OF_LINE static void putOneByOne(Destination to, Span span, Pack<T> values) {
        forEachLane<T>([&](Index k) {
            if (k < span.count) to.put(span.first + k, values[k]);
        });
    }
};

/// A tensor that a kernel writes. Setting an element rounds it to the tensor's format.
struct Out : Destination {
    Rounder rounded{};

    /// Takes an index and a value, or a Span and a Pack.
    template <class Where, class Values>
    MANTISSA_INLINE void set(Where where, const Values& values) const {
        if constexpr (std::is_same_v<Where, Span>) {
            put(where, rounded(values));
        } else {
            put(static_cast<Index>(where), rounded(values));
        }
    }
};

}  // namespace mantissa::gpu
