#pragma once

// FarmHash's Fingerprint64 of an integer's decimal digits, which is what Keras's Hashing layer computes.

#include <array>
#include <cstdint>

#include "engine/support/host_device.h"

namespace mantissa::math {

/// A 32-bit integer as ASCII text, with its sign.
class DecimalText {
public:
    MANTISSA_PORTABLE explicit DecimalText(int32_t number) {
        int64_t rest = number < 0 ? -int64_t{number} : number;
        for (; rest > 0 || length_ == 0; rest /= 10) reversed_[length_++] = static_cast<uint8_t>('0' + rest % 10);
        if (number < 0) reversed_[length_++] = '-';
    }

    MANTISSA_PORTABLE uint64_t length() const { return length_; }

    /// Returns `count` characters from `first` on, as a little-endian number.
    MANTISSA_PORTABLE uint64_t word(uint64_t first, uint64_t count) const {
        uint64_t bits = 0;
        for (uint64_t i = 0; i < count; ++i) bits |= uint64_t{reversed_[length_ - 1 - first - i]} << (8 * i);
        return bits;
    }

private:
    std::array<uint8_t, 11> reversed_{};
    uint64_t length_ = 0;
};

/// The text has at most 11 characters, so only FarmHash's formulas for up to 16 bytes are needed.
MANTISSA_PORTABLE inline uint64_t decimalFingerprint(int32_t number) {
    constexpr uint64_t kPrime0 = 0xC3A5'C85C'97CB'3127, kPrime2 = 0x9AE1'6A3B'2F90'404F;
    const DecimalText text(number);
    const uint64_t length = text.length(), factor = kPrime2 + 2 * length;
    const auto fold = [](uint64_t bits) { return bits ^ (bits >> 47U); };
    const auto rotate = [](uint64_t bits, uint64_t by) { return (bits >> by) | (bits << (64 - by)); };
    const auto mix = [&](uint64_t u, uint64_t v) { return fold((v ^ fold((u ^ v) * factor)) * factor) * factor; };
    if (length >= 8) {
        const uint64_t head = text.word(0, 8) + kPrime2, tail = text.word(length - 8, 8);
        return mix(rotate(tail, 37) * factor + head, (rotate(head, 25) + tail) * factor);
    }
    if (length >= 4) return mix(length + (text.word(0, 4) << 3U), text.word(length - 4, 4));
    const uint64_t head = text.word(0, 1) + (text.word(length / 2, 1) << 8U);
    const uint64_t tail = length + (text.word(length - 1, 1) << 2U);
    return fold((head * kPrime2) ^ (tail * kPrime0)) * kPrime2;
}

/// Returns the fingerprint of `number` modulo `buckets`, both truncated. It is 0 unless both fit a 32-bit integer and
/// there is a bucket.
template <class T>
MANTISSA_PORTABLE T hashBucket(T number, T buckets) {
    const bool fits = number >= T(-0x1p31) && number < T(0x1p31) && buckets >= 1 && buckets < T(0x1p31);
    return fits ? static_cast<T>(decimalFingerprint(static_cast<int32_t>(number)) % static_cast<uint64_t>(buckets)) : 0;
}

}  // namespace mantissa::math
