#pragma once

// For light loops, where widening and narrowing bfloat16 in passes of their own would take most of the time.

#include "engine/backends/cpu/conversions.h"
#include "engine/backends/cpu/float_port.h"

namespace mantissa::cpu {

/// Any tensor, as its port shows it.
struct FloatView {
    float* values;

    static FloatView of(const FloatPort& port, Addresses at, Range range, size_t slot) {
        return {port.read(at, range, slot)};
    }
    static FloatView toFill(const FloatPort& port, Addresses at, Range range, size_t slot) {
        return {port.prepare(at, range, slot)};
    }
    void finish(const FloatPort& port, Addresses at, Range range) const { port.write(at, range, values); }

    float operator[](int64_t i) const { return values[i]; }
    void set(int64_t i, float value) const { values[i] = value; }

    /// Between them, these two round values as the port would, without storing them.
    static float rounded(float value) { return value; }
    static void finishRounding(const FloatPort& port, float* values, int64_t count) {
        port.round(values, values, count);
    }
};

/// A packed bfloat16 tensor, as it lies.
struct Bfloat16View {
    uint16_t* bits;

    static Bfloat16View of(const FloatPort& port, Addresses at, Range range, size_t /*slot*/) {
        return {reinterpret_cast<uint16_t*>(port.placeOf(at, range.first))};
    }
    static Bfloat16View toFill(const FloatPort& port, Addresses at, Range range, size_t slot) {
        return of(port, at, range, slot);
    }
    void finish(const FloatPort& /*port*/, Addresses /*at*/, Range /*range*/) const {}

    float operator[](int64_t i) const { return widenBfloat16(bits[i]); }
    void set(int64_t i, float value) const { bits[i] = static_cast<uint16_t>(nearestBfloat16Bits(value) >> 16U); }

    static float rounded(float value) { return std::bit_cast<float>(nearestBfloat16Bits(value) & 0xFFFF'0000U); }
    static void finishRounding(const FloatPort& /*port*/, float* /*values*/, int64_t /*count*/) {}
};

/// Calls use(an empty view of the kind that suits all these ports).
template <class Use, class... Ports>
void withViewOf(const Use& use, const Ports&... ports) {
    ((ports.storage() == Storage::Bfloat16) && ...) ? use(Bfloat16View{}) : use(FloatView{});
}

}  // namespace mantissa::cpu
