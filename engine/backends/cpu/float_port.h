#pragma once

#include "engine/backends/cpu/parallel.h"
#include "engine/backends/cpu/quick_rounder.h"
#include "engine/backends/cpu/scratch.h"
#include "engine/backends/cpu/simd.h"
#include "engine/numerics/random.h"
#include "engine/ops/backend.h"
#include "engine/ops/math/element_function.h"

namespace mantissa::cpu {

/// y = function(x), where y may be x.
void applyFunction(const ElementFunction& function, const float* x, float* y, int64_t count, const Ahead& ahead = {});

/// dx = the gradient of x, given that of function(x).
void applyGradient(const ElementFunction& function, const float* x, const float* dy, float* dx, int64_t count,
                   const Ahead& ahead);

/// Shows a tensor as floats, whatever its format and storage, so that each kernel is written once. Where the storage
/// is float32 nothing is copied; elsewhere values pass through the scratch slot that the caller names.
class FloatPort {
public:
    /// `id` may be kNoTensor. Only writeByRule() follows `rule`.
    FloatPort(const std::vector<TensorType>& tensors, TensorId id, const RoundingRule& rule = {});

    bool exists() const { return id_ != kNoTensor; }
    int64_t size() const { return size_; }
    Storage storage() const { return storage_; }
    std::byte* placeOf(Addresses addresses, int64_t element) const {
        return addresses[id_] + element * static_cast<int64_t>(bytesPerElement(storage_));
    }
    bool isPacked() const { return bytesPerElement(storage_) == 2; }
    bool rounds() const { return rounding_ != Rounding::None; }

    float* read(Addresses addresses, Range range, size_t slot) const;
    /// Always a copy.
    void readInto(Addresses addresses, Range range, float* to) const;
    /// The same for rows that lie `stride` elements apart, of which `first` is the first.
    void readRows(Addresses addresses, Range first, int64_t rows, int64_t stride, float* to, int64_t toStride) const;
    /// What follows this range.
    Upcoming after(Addresses addresses, Range range) const;
    /// A place to compute the values that are then given to write().
    float* prepare(Addresses addresses, Range range, size_t slot) const;
    /// Rounds to the tensor's format.
    void write(Addresses addresses, Range range, const float* values) const;
    /// Rounds, applies `then` and rounds again. Spoils `values`.
    void write(Addresses addresses, Range range, float* values, const ElementFunction& then,
               const Ahead& ahead = {}) const;
    /// Only the rounding of writeByRule().
    void roundByRule(float* values, int64_t count, RandomKey key, int64_t firstDraw) const;
    /// Rounds under the port's rule, and leaves the result in `values` too. Element i of the range takes the noise that
    /// `key` gives to `firstDraw` + i.
    void writeByRule(Addresses addresses, Range range, float* values, RandomKey key, int64_t firstDraw) const;

    /// Only the rounding of write().
    void round(const float* from, float* to, int64_t count) const;

private:
    enum class Rounding { None, Mantissa, Float16, Quick, Full };

    TensorId id_;
    int64_t size_ = 0;
    Storage storage_ = Storage::Float32;
    Format format_;
    Rounding rounding_ = Rounding::None;
    FloatRounder rounder_{kFloat32};
    QuickRounder quickRounder_;
    RoundingRule rule_;
    FloatRounder ruledRounder_{kFloat32};
};

}  // namespace mantissa::cpu
