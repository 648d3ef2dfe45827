#include "engine/backends/cpu/float_accessor.h"

#include "engine/backends/cpu/half_conversions.h"

namespace mantissa::cpu {

void applyFunction(const ElementFunction& function, const float* x, float* y, int64_t count,
                   const PrefetchHints& hints) {
    math::withEvaluator<float>(function, [&](const auto& evaluator) {
        forEach(count, hints, [=](int64_t i) { y[i] = evaluator.value(x[i]); });
    });
}

void applyGradient(const ElementFunction& function, const float* x, const float* dy, float* dx, int64_t count,
                   const PrefetchHints& hints) {
    math::withEvaluator<float>(function, [&](const auto& evaluator) {
        forEach(count, hints, [=](int64_t i) { dx[i] = evaluator.gradient(x[i], dy[i]); });
    });
}

FloatAccessor::FloatAccessor(const std::vector<TensorType>& tensors, TensorId id, const RoundingRule& rule)
    : id_(id), rule_(rule) {
    if (!exists()) return;
    const TensorType& type = tensors[id];
    size_ = type.size();
    storage_ = type.storage;
    format_ = type.format;
    if (format_ == kFloat64) return;
    rounder_ = FloatRounder(format_);
    ruleRounder_ = FloatRounder(format_, rule);
    if (format_ != kFloat32)
        rounding_ = FloatRounder::canRoundMantissaOnly(format_) ? Rounding::Mantissa : Rounding::Full;
    if (FastRounder::supports(format_) && format_.top != Format::Top::Numbers)
        std::tie(rounding_, fastRounder_) = std::pair(Rounding::Fast, FastRounder(format_));
    if (format_ == kFloat16) rounding_ = Rounding::Float16;
}

PrefetchHint FloatAccessor::hintAfter(Addresses addresses, Range range) const {
    const int64_t next = range.first + range.count;
    if (next + range.count > size_) return {};
    return {addressOf(addresses, next), static_cast<int64_t>(bytesPerElement(storage_))};
}

float* FloatAccessor::outputBuffer(Addresses addresses, Range range, size_t slot) const {
    return is16Bit() ? scratch(slot, range.count) : reinterpret_cast<float*>(addresses[id_]) + range.first;
}

float* FloatAccessor::read(Addresses addresses, Range range, size_t slot) const {
    float* const values = outputBuffer(addresses, range, slot);
    if (is16Bit()) widen(storage_, addressOf(addresses, range.first), values, range.count);
    return values;
}

void FloatAccessor::readInto(Addresses addresses, Range range, float* to) const {
    if (is16Bit()) return widen(storage_, addressOf(addresses, range.first), to, range.count);
    std::memcpy(to, addressOf(addresses, range.first), range.count * sizeof(float));
}

void FloatAccessor::readRows(Addresses addresses, Range first, int64_t rows, int64_t stride, float* to,
                             int64_t toStride) const {
    const auto copy = [=](const auto* from, const auto& widened) {
        vectorized([=] {
            for (int64_t row = 0; row < rows; ++row)
                simdFor(first.count, [=](int64_t i) { to[row * toStride + i] = widened(from[row * stride + i]); });
        });
    };
    const std::byte* const start = addressOf(addresses, first.first);
    if (storage_ == Storage::Float32) return copy(reinterpret_cast<const float*>(start), std::identity());
    if (storage_ == Storage::Bfloat16)
        return copy(reinterpret_cast<const uint16_t*>(start), [](uint16_t bits) { return widenBfloat16(bits); });
    for (int64_t row = 0; row < rows; ++row)
        readInto(addresses, {first.first + row * stride, first.count}, to + row * toStride);
}

void FloatAccessor::round(const float* from, float* to, int64_t count) const {
    if (rounding_ == Rounding::Mantissa) {
        vectorized([=, this] {
            simdFor(count, [=, rounder = rounder_](int64_t i) { to[i] = rounder.mantissaOnly(from[i]); });
        });
    } else if (rounding_ == Rounding::Float16) {
        roundToFloat16(from, to, count);
    } else if (rounding_ == Rounding::Fast) {
        vectorized([=, this] {
            simdFor(count, [=, rounder = fastRounder_](int64_t i) { to[i] = rounder.nearest(from[i]); });
        });
    } else if (rounding_ == Rounding::Full) {
        vectorized(
            [=, this] { simdFor(count, [=, rounder = rounder_](int64_t i) { to[i] = rounder.nearest(from[i]); }); });
    } else if (from != to) {
        std::copy_n(from, count, to);
    }
}

void FloatAccessor::roundAndAdd(float* values, int64_t rows, int64_t stride, const float* addends,
                                int64_t width) const {
    const auto addTo = [=](const auto& rounded) {
        vectorized([=] {
            for (float* row = values; row != values + rows * stride; row += stride)
                simdFor(width, [=](int64_t i) { row[i] = rounded(row[i]) + addends[i]; });
        });
    };
    if (rounding_ == Rounding::Mantissa)
        return addTo([rounder = rounder_](float x) { return rounder.mantissaOnly(x); });
    const bool isDense = stride == width;
    for (int64_t row = 0; row < (isDense ? 1 : rows); ++row)
        round(values + row * stride, values + row * stride, isDense ? rows * width : width);
    addTo(std::identity());
}

void FloatAccessor::write(Addresses addresses, Range range, const float* values) const {
    if (is16Bit()) return narrow(storage_, values, addressOf(addresses, range.first), range.count);
    round(values, reinterpret_cast<float*>(addresses[id_]) + range.first, range.count);
}

void FloatAccessor::write(Addresses addresses, Range range, float* values, const ElementFunction& activation,
                          const PrefetchHints& hints) const {
    if (!activation.isIdentity()) {
        // ReLU commutes with rounding, unless that turns a large negative value into NaN.
        if (activation.kind != Function::Relu || !format_.hasInfinity()) round(values, values, range.count);
        applyFunction(activation, values, values, range.count, hints);
    }
    write(addresses, range, values);
}

void FloatAccessor::roundByRule(float* values, int64_t count, RandomKey key, int64_t firstCounter) const {
    if (rule_ == RoundingRule{}) return round(values, values, count);
    const FloatRounder rounder = ruleRounder_;
    if (rule_.mode == RoundingMode::Nearest) {
        forEach(count, [=](int64_t i) { values[i] = rounder.nearest(values[i]); });
    } else if (rule_.mode == RoundingMode::TowardZero) {
        forEach(count, [=](int64_t i) { values[i] = rounder.towardZero(values[i]); });
    } else {
        forEach(count, [=, first = static_cast<uint32_t>(firstCounter)](int64_t i) {
            values[i] = rounder.stochastic(values[i], key.bits32(first + static_cast<uint32_t>(i)));
        });
    }
}

void FloatAccessor::writeByRule(Addresses addresses, Range range, float* values, RandomKey key,
                                int64_t firstCounter) const {
    roundByRule(values, range.count, key, firstCounter);
    if (is16Bit()) return write(addresses, range, values);
    float* const stored = reinterpret_cast<float*>(addresses[id_]) + range.first;
    if (stored != values) std::copy_n(values, range.count, stored);
}

}  // namespace mantissa::cpu
