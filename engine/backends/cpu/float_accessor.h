#pragma once

#include "engine/backends/cpu/fast_rounder.h"
#include "engine/backends/cpu/parallel.h"
#include "engine/backends/cpu/scratch.h"
#include "engine/backends/cpu/simd.h"
#include "engine/numerics/random.h"
#include "engine/ops/backend.h"
#include "engine/ops/math/activation_functions.h"

namespace mantissa::cpu {

/// y = function(x), where y may be x.
void applyFunction(const ElementFunction& function, const float* x, float* y, int64_t count,
                   const PrefetchHints& hints = {});

/// The backward pass of applyFunction(): dx = function'(x) * dy.
void applyGradient(const ElementFunction& function, const float* x, const float* dy, float* dx, int64_t count,
                   const PrefetchHints& hints);

/// Reads and writes ranges of a tensor as floats, whatever its format and storage, so that each kernel is written once.
/// Float32 storage is accessed in place. 16-bit storage is converted through the scratch slot that the caller names, so
/// kernels work on a cache-sized block at a time.
class FloatAccessor {
public:
    /// `id` may be kNoTensor. Only writeByRule() follows `rule`.
    FloatAccessor(const std::vector<TensorType>& tensors, TensorId id, const RoundingRule& rule = {});

    /// Returns an accessor of no tensor, which serves only to round.
    static FloatAccessor rounderTo(Format format) { return {{TensorType{{}, format}}, 0}; }

    bool exists() const { return id_ != kNoTensor; }
    int64_t size() const { return size_; }
    Storage storage() const { return storage_; }
    std::byte* addressOf(Addresses addresses, int64_t element) const {
        return addresses[id_] + element * static_cast<int64_t>(bytesPerElement(storage_));
    }
    bool is16Bit() const { return bytesPerElement(storage_) == 2; }
    bool rounds() const { return rounding_ != Rounding::None; }

    /// Points into the tensor if that is stored as float32, and otherwise to a converted copy in scratch.
    float* read(Addresses addresses, Range range, size_t slot) const;
    /// Like read(), but always copies.
    void readInto(Addresses addresses, Range range, float* to) const;
    /// readInto() for `rows` rows that lie `stride` elements apart. `first` is the range of the first row.
    void readRows(Addresses addresses, Range first, int64_t rows, int64_t stride, float* to, int64_t toStride) const;
    /// A hint to prefetch the next range of the same length. Empty if the tensor ends before that range does.
    PrefetchHint hintAfter(Addresses addresses, Range range) const;
    /// A buffer in which to compute the values for write(): the tensor itself if it is stored as float32, or else
    /// scratch.
    float* outputBuffer(Addresses addresses, Range range, size_t slot) const;
    /// Rounds to the tensor's format and stores.
    void write(Addresses addresses, Range range, const float* values) const;
    /// Rounds, applies the activation, rounds again and stores. Overwrites `values`.
    void write(Addresses addresses, Range range, float* values, const ElementFunction& activation,
               const PrefetchHints& hints = {}) const;
    /// Rounds as writeByRule() does, without storing.
    void roundByRule(float* values, int64_t count, RandomKey key, int64_t firstCounter) const;
    /// Rounds under the accessor's rule and stores, leaving the rounded result in `values` too. For stochastic
    /// rounding, element i of the range uses the random bits that `key` gives for the counter `firstCounter` + i.
    void writeByRule(Addresses addresses, Range range, float* values, RandomKey key, int64_t firstCounter) const;

    /// Rounds as write() does, without storing.
    void round(const float* from, float* to, int64_t count) const;
    /// Rounds the first `width` values of each of `rows` rows in place, and adds `addends` to them.
    void roundAndAdd(float* values, int64_t rows, int64_t stride, const float* addends, int64_t width) const;

private:
    enum class Rounding { None, Mantissa, Float16, Fast, Full };

    TensorId id_;
    int64_t size_ = 0;
    Storage storage_ = Storage::Float32;
    Format format_;
    Rounding rounding_ = Rounding::None;
    FloatRounder rounder_{kFloat32};
    FastRounder fastRounder_;
    RoundingRule rule_;
    FloatRounder ruleRounder_{kFloat32};
};

}  // namespace mantissa::cpu
