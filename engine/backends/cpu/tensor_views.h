#pragma once

// Element-wise views for memory-bound loops, where converting bfloat16 to and from float in separate passes would take
// most of the time. A loop is written once, as a template over the view.

#include "engine/backends/cpu/float_accessor.h"
#include "engine/backends/cpu/half_conversions.h"

namespace mantissa::cpu {

/// A range of any tensor, converted to floats by its accessor.
struct FloatView {
    float* values;

    static FloatView of(const FloatAccessor& accessor, Addresses at, Range range, size_t slot) {
        return {accessor.read(at, range, slot)};
    }
    static FloatView forWriting(const FloatAccessor& accessor, Addresses at, Range range, size_t slot) {
        return {accessor.outputBuffer(at, range, slot)};
    }
    void finish(const FloatAccessor& accessor, Addresses at, Range range) const { accessor.write(at, range, values); }

    float operator[](int64_t i) const { return values[i]; }
    void set(int64_t i, float value) const { values[i] = value; }

    /// rounded() on each value, followed by finishRounding() on all, rounds as the accessor would, without storing to
    /// the tensor.
    static float rounded(float value) { return value; }
    static void finishRounding(const FloatAccessor& accessor, float* values, int64_t count) {
        accessor.round(values, values, count);
    }
};

/// A range of a tensor stored as bfloat16, read and written in place.
struct Bfloat16View {
    uint16_t* bits;

    static Bfloat16View of(const FloatAccessor& accessor, Addresses at, Range range, size_t /*slot*/) {
        return {reinterpret_cast<uint16_t*>(accessor.addressOf(at, range.first))};
    }
    static Bfloat16View forWriting(const FloatAccessor& accessor, Addresses at, Range range, size_t slot) {
        return of(accessor, at, range, slot);
    }
    void finish(const FloatAccessor& /*accessor*/, Addresses /*at*/, Range /*range*/) const {}

    float operator[](int64_t i) const { return widenBfloat16(bits[i]); }
    void set(int64_t i, float value) const { bits[i] = static_cast<uint16_t>(nearestBfloat16Bits(value) >> 16U); }

    static float rounded(float value) { return std::bit_cast<float>(nearestBfloat16Bits(value) & 0xFFFF'0000U); }
    static void finishRounding(const FloatAccessor& /*accessor*/, float* /*values*/, int64_t /*count*/) {}
};

/// Calls use(view) with an empty view, as a type tag: Bfloat16View if all the tensors are stored as bfloat16, and
/// FloatView otherwise.
template <class Use, class... Accessors>
void dispatchView(const Use& use, const Accessors&... accessors) {
    ((accessors.storage() == Storage::Bfloat16) && ...) ? use(Bfloat16View{}) : use(FloatView{});
}

}  // namespace mantissa::cpu
