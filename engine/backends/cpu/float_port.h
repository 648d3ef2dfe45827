#pragma once

#include "engine/backends/cpu/parallel.h"
#include "engine/ops/backend.h"

namespace mantissa::cpu {

inline constexpr size_t kScratchSlots = 6;

/// One of this thread's work areas. Its contents last until the slot is asked for again.
float* scratch(size_t slot, int64_t count);

/// y = function(x), where y may be x.
void applyFunction(const ElementFunction& function, const float* x, float* y, int64_t count);

/// Shows a tensor as floats, whatever its format and storage, so that each kernel is written once. Where the storage
/// is float32 nothing is copied; elsewhere values pass through the scratch slot that the caller names.
class FloatPort {
public:
    /// `id` may be kNoTensor. Only writeByRule() follows `rule`.
    FloatPort(const std::vector<TensorType>& tensors, TensorId id, const RoundingRule& rule = {});

    bool exists() const { return id_ != kNoTensor; }
    int64_t size() const { return size_; }
    bool rounds() const { return rounding_ != Rounding::None; }

    float* read(Addresses addresses, Range range, size_t slot) const;
    /// A place to compute the values that are then given to write().
    float* prepare(Addresses addresses, Range range, size_t slot) const;
    /// Rounds to the tensor's format.
    void write(Addresses addresses, Range range, const float* values) const;
    /// Rounds, applies `then` and rounds again. Spoils `values`.
    void write(Addresses addresses, Range range, float* values, const ElementFunction& then) const;
    /// Only the rounding of writeByRule().
    void roundByRule(float* values, int64_t count, RandomKey key, int64_t firstDraw) const;
    /// Rounds under the port's rule, and leaves the result in `values` too. Element i of the range takes the noise that
    /// `key` gives to `firstDraw` + i.
    void writeByRule(Addresses addresses, Range range, float* values, RandomKey key, int64_t firstDraw) const;

    /// Only the rounding of write().
    void round(const float* from, float* to, int64_t count) const;

private:
    enum class Rounding { None, Mantissa, Full };

    void prefetchAfter(Addresses addresses, Range range) const;

    TensorId id_;
    int64_t size_ = 0;
    bool packed_ = false;
    Format format_;
    Rounding rounding_ = Rounding::None;
    FloatRounder rounder_{kFloat32};
    RoundingRule rule_;
    FloatRounder ruledRounder_{kFloat32};
};

}  // namespace mantissa::cpu
