#pragma once

#include "engine/numerics/rounding_definition.h"
#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// No tensor has more elements than this counts, and a GPU divides 32 bits far faster than 64.
using Index = uint32_t;

/// The widest that a storage for reals holds.
constexpr Format formatOf(Storage storage) {
    return storage == Storage::Float64   ? kFloat64
           : storage == Storage::Float32 ? kFloat32
           : storage == Storage::Float16 ? kFloat16
                                         : kBfloat16;
}

/// A tensor that a kernel reads. It may be absent.
struct In {
    const void* address = nullptr;
    Storage storage = Storage::Float32;

    MANTISSA_PORTABLE bool exists() const { return address != nullptr; }

    template <class T>
    MANTISSA_PORTABLE T get(Index i) const {
        switch (storage) {
            case Storage::Float32: return static_cast<const float*>(address)[i];
            case Storage::Bfloat16: return widenBfloat16(static_cast<const uint16_t*>(address)[i]);
            case Storage::Float16: return widenFloat16(static_cast<const uint16_t*>(address)[i]);
            case Storage::Int32: return static_cast<T>(static_cast<const int32_t*>(address)[i]);
            case Storage::Float64: break;
        }
        return static_cast<T>(static_cast<const double*>(address)[i]);
    }

    template <class T>
    MANTISSA_PORTABLE T getOr(Index i, T otherwise) const {
        return exists() ? get<T>(i) : otherwise;
    }
};

/// Which rows of a tensor count. Without a mask, all do.
struct RowMask {
    const int32_t* marks;
    Index rowsEach;
    Index rows;
    const double* marksSet;

    MANTISSA_PORTABLE bool counts(Index row) const { return marks == nullptr || marks[row / rowsEach] != 0; }
    /// At least 1.
    MANTISSA_PORTABLE double counted() const {
        return marks == nullptr ? rows : *marksSet == 0 ? 1 : *marksSet * rowsEach;
    }
};

/// A tensor that a kernel writes. Setting an element rounds it to the tensor's format.
class Out {
public:
    Out() = default;
    Out(void* address, Storage storage, Format format, const RoundingRule& rule = {})
        : address_(address),
          storage_(storage),
          format_(format),
          rule_(rule),
          holdsFloats_(format == kFloat64 || (format == kFloat32 && !rule.flushes)),
          rounder_(format == kFloat64 ? kFloat32 : format, rule) {}

    MANTISSA_PORTABLE bool exists() const { return address_ != nullptr; }
    MANTISSA_PORTABLE In in() const { return {address_, storage_}; }

    MANTISSA_PORTABLE float rounded(float value, uint32_t noise = 0) const {
        if (holdsFloats_) return value;
        if (rule_.mode == RoundingMode::Nearest) return rounder_.nearest(value);
        return rule_.mode == RoundingMode::Stochastic ? rounder_.stochastic(value, noise) : rounder_.towardZero(value);
    }

    MANTISSA_PORTABLE double rounded(double value, uint32_t noise = 0) const {
        return storage_ == Storage::Float64 ? value : definition::rounded(value, format_, rule_, noise);
    }

    /// Returns what it has stored.
    template <class T>
    MANTISSA_PORTABLE T set(Index i, T value, uint32_t noise = 0) const {
        const T kept = rounded(value, noise);
        switch (storage_) {
            case Storage::Float64: static_cast<double*>(address_)[i] = kept; break;
            case Storage::Float32: static_cast<float*>(address_)[i] = static_cast<float>(kept); break;
            case Storage::Bfloat16: static_cast<uint16_t*>(address_)[i] = packBfloat16(static_cast<float>(kept)); break;
            case Storage::Float16: static_cast<uint16_t*>(address_)[i] = packFloat16(static_cast<float>(kept)); break;
            case Storage::Int32: static_cast<int32_t*>(address_)[i] = static_cast<int32_t>(kept); break;
        }
        return kept;
    }

    /// As an operation's `then` does.
    template <class T>
    MANTISSA_PORTABLE void setThrough(const ElementFunction& then, Index i, T value) const {
        if (!then.isIdentity())
            math::withCurve<T>(then, [&](const auto& curve) { value = curve.value(rounded(value)); });
        set(i, value);
    }

private:
    void* address_ = nullptr;
    Storage storage_ = Storage::Float32;
    Format format_;
    RoundingRule rule_;
    bool holdsFloats_ = true;
    FloatRounder rounder_{kFloat32};
};

}  // namespace mantissa::gpu
