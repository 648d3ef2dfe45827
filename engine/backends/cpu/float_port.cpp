#include "engine/backends/cpu/float_port.h"

#include <array>
#include <memory>

#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

float* scratch(size_t slot, int64_t count) {
    thread_local std::array<std::vector<float>, kScratchSlots> slots;
    std::vector<float>& area = slots.at(slot);
    const size_t needed = static_cast<size_t>(count) + kBufferAlignment / sizeof(float);
    if (area.size() < needed) area.resize(needed);
    void* start = area.data();
    size_t room = area.size() * sizeof(float);
    return static_cast<float*>(std::align(kBufferAlignment, 1, start, room));
}

void applyFunction(const ElementFunction& function, const float* x, float* y, int64_t count) {
    math::withCurve<float>(function,
                           [&](const auto& curve) { forEach(count, [=](int64_t i) { y[i] = curve.value(x[i]); }); });
}

FloatPort::FloatPort(const std::vector<TensorType>& tensors, TensorId id, const RoundingRule& rule)
    : id_(id), rule_(rule) {
    if (!exists()) return;
    const TensorType& type = tensors[id];
    size_ = type.size();
    packed_ = type.storage == Storage::Bfloat16;
    format_ = type.format;
    if (format_ == kFloat64) return;
    rounder_ = FloatRounder(format_);
    ruledRounder_ = FloatRounder(format_, rule);
    if (format_ != kFloat32) rounding_ = FloatRounder::hasShortCut(format_) ? Rounding::Mantissa : Rounding::Full;
}

// Kernels go through a large tensor tile by tile, and would leave the memory idle while they compute.
void FloatPort::prefetchAfter(Addresses addresses, Range range) const {
    constexpr int64_t kFitsTheCache = 1 << 18, kLineBytes = 64;
    const int64_t next = range.first + range.count, each = packed_ ? sizeof(uint16_t) : sizeof(float);
    if (range.count > 2 * kBlock || size_ < kFitsTheCache || next + range.count > size_) return;
    for (int64_t byte = next * each; byte < (next + range.count) * each; byte += kLineBytes)
        __builtin_prefetch(addresses[id_] + byte, 0, 2);
}

float* FloatPort::prepare(Addresses addresses, Range range, size_t slot) const {
    prefetchAfter(addresses, range);
    return packed_ ? scratch(slot, range.count) : reinterpret_cast<float*>(addresses[id_]) + range.first;
}

float* FloatPort::read(Addresses addresses, Range range, size_t slot) const {
    float* const values = prepare(addresses, range, slot);
    if (packed_) {
        const uint16_t* const stored = reinterpret_cast<const uint16_t*>(addresses[id_]) + range.first;
        forEach(range.count, [=](int64_t i) { values[i] = widenBfloat16(stored[i]); });
    }
    return values;
}

void FloatPort::round(const float* from, float* to, int64_t count) const {
    if (rounding_ == Rounding::Mantissa) {
        forEach(count, [=, rounder = rounder_](int64_t i) { to[i] = rounder.mantissaOnly(from[i]); });
    } else if (rounding_ == Rounding::Full) {
        forEach(count, [=, rounder = rounder_](int64_t i) { to[i] = rounder.nearest(from[i]); });
    } else if (from != to) {
        std::copy_n(from, count, to);
    }
}

void FloatPort::write(Addresses addresses, Range range, const float* values) const {
    if (packed_) {
        uint16_t* const stored = reinterpret_cast<uint16_t*>(addresses[id_]) + range.first;
        forEach(range.count,
                [=, rounder = rounder_](int64_t i) { stored[i] = packBfloat16(rounder.mantissaOnly(values[i])); });
    } else {
        round(values, reinterpret_cast<float*>(addresses[id_]) + range.first, range.count);
    }
}

void FloatPort::write(Addresses addresses, Range range, float* values, const ElementFunction& then) const {
    if (!then.isIdentity()) {
        // ReLU commutes with rounding, unless that turns a large negative value into NaN.
        if (then.kind != Function::Relu || !format_.hasInfinity()) round(values, values, range.count);
        applyFunction(then, values, values, range.count);
    }
    write(addresses, range, values);
}

void FloatPort::roundByRule(float* values, int64_t count, RandomKey key, int64_t firstDraw) const {
    const FloatRounder rounder = ruledRounder_;
    if (rule_ == RoundingRule{}) {
        round(values, values, count);
    } else if (rule_.mode == RoundingMode::Nearest) {
        forEach(count, [=](int64_t i) { values[i] = rounder.nearest(values[i]); });
    } else if (rule_.mode == RoundingMode::TowardZero) {
        forEach(count, [=](int64_t i) { values[i] = rounder.towardZero(values[i]); });
    } else {
        forEach(count, [=, first = static_cast<uint32_t>(firstDraw)](int64_t i) {
            values[i] = rounder.stochastic(values[i], key.bits32(first + static_cast<uint32_t>(i)));
        });
    }
}

void FloatPort::writeByRule(Addresses addresses, Range range, float* values, RandomKey key, int64_t firstDraw) const {
    roundByRule(values, range.count, key, firstDraw);
    if (packed_) return write(addresses, range, values);
    float* const stored = reinterpret_cast<float*>(addresses[id_]) + range.first;
    if (stored != values) std::copy_n(values, range.count, stored);
}

}  // namespace mantissa::cpu
