#pragma once

#include "engine/numerics/rounding_definition.h"
#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// An element index. Every tensor's size fits in 32 bits, and a GPU divides 32-bit integers far faster than 64-bit
/// ones.
using Index = uint32_t;

/// The widest format that a floating-point storage holds.
constexpr Format formatOf(Storage storage) {
    return storage == Storage::Float64   ? kFloat64
           : storage == Storage::Float32 ? kFloat32
           : storage == Storage::Float16 ? kFloat16
                                         : kBfloat16;
}

/// A tensor that a kernel reads, converting from its storage. An optional input that is absent has a null address.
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
    MANTISSA_PORTABLE T getOr(Index i, T fallback) const {
        return exists() ? get<T>(i) : fallback;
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

/// A tensor that a kernel writes. Setting an element rounds it to the tensor's format.
class Out {
public:
    Out() = default;
    Out(void* address, Storage storage, Format format, const RoundingRule& rule = {})
        : address_(address),
          storage_(storage),
          format_(format),
          rule_(rule),
          storesFloatExactly_(format == kFloat64 || (format == kFloat32 && !rule.flushes)),
          rounder_(format == kFloat64 ? kFloat32 : format, rule) {}

    MANTISSA_PORTABLE bool exists() const { return address_ != nullptr; }
    MANTISSA_PORTABLE In in() const { return {address_, storage_}; }

    MANTISSA_PORTABLE float rounded(float value, uint32_t noise = 0) const {
        if (storesFloatExactly_) return value;
        if (rule_.mode == RoundingMode::Nearest) return rounder_.nearest(value);
        return rule_.mode == RoundingMode::Stochastic ? rounder_.stochastic(value, noise) : rounder_.towardZero(value);
    }

    MANTISSA_PORTABLE double rounded(double value, uint32_t noise = 0) const {
        return storage_ == Storage::Float64 ? value : definition::rounded(value, format_, rule_, noise);
    }

    /// Returns the rounded value that was stored.
    template <class T>
    MANTISSA_PORTABLE T set(Index i, T value, uint32_t noise = 0) const {
        const T stored = rounded(value, noise);
        switch (storage_) {
            case Storage::Float64: static_cast<double*>(address_)[i] = stored; break;
            case Storage::Float32: static_cast<float*>(address_)[i] = static_cast<float>(stored); break;
            case Storage::Bfloat16:
                static_cast<uint16_t*>(address_)[i] = packBfloat16(static_cast<float>(stored));
                break;
            case Storage::Float16: static_cast<uint16_t*>(address_)[i] = packFloat16(static_cast<float>(stored)); break;
            case Storage::Int32: static_cast<int32_t*>(address_)[i] = static_cast<int32_t>(stored); break;
        }
        return stored;
    }

    /// Stores the value through a fused activation. The value is rounded before the activation as well as after it.
    template <class T>
    MANTISSA_PORTABLE void setActivated(const ElementFunction& activation, Index i, T value) const {
        if (!activation.isIdentity())
            math::withEvaluator<T>(activation, [&](const auto& evaluator) { value = evaluator.value(rounded(value)); });
        set(i, value);
    }

private:
    void* address_ = nullptr;
    Storage storage_ = Storage::Float32;
    Format format_;
    RoundingRule rule_;
    bool storesFloatExactly_ = true;
    FloatRounder rounder_{kFloat32};
};

}  // namespace mantissa::gpu
