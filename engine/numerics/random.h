#pragma once

#include <cstdint>
#include <string_view>

namespace mantissa {

/// Counter-based random numbers. A key is derived from whatever identifies a draw (seed, node, step, row), so no
/// draw depends on the order of evaluation, the thread count or the back end.
class RandomKey {
public:
    constexpr explicit RandomKey(uint64_t seed = 0) : state_(mix64(seed)) {}

    /// Derives an independent key, like JAX's fold_in().
    constexpr RandomKey with(int64_t counter) const {
        return RandomKey(state_ ^ mix64(~static_cast<uint64_t>(counter)));
    }

    constexpr RandomKey with(std::string_view name) const {
        RandomKey key = with(static_cast<int64_t>(name.size()));
        for (const char letter : name) key = key.with(static_cast<unsigned char>(letter));
        return key;
    }

    constexpr uint64_t bits64() const { return state_; }

    /// Returns a uniform number in [0, 1), with 53 random bits.
    constexpr double uniform() const { return static_cast<double>(state_ >> 11U) * 0x1p-53; }

    /// Returns 32 random bits for one element. It uses only 32-bit arithmetic, so that loops over elements vectorise.
    constexpr uint32_t bits32(uint32_t element) const {
        return mix32(mix32(element + static_cast<uint32_t>(state_)) ^ static_cast<uint32_t>(state_ >> 32U));
    }

private:
    // The constants of SplitMix64.
    static constexpr uint64_t mix64(uint64_t x) {
        x += 0x9E37'79B9'7F4A'7C15;
        x = (x ^ (x >> 30U)) * 0xBF58'476D'1CE4'E5B9;
        x = (x ^ (x >> 27U)) * 0x94D0'49BB'1331'11EB;
        return x ^ (x >> 31U);
    }

    // The constants of MurmurHash3's finaliser.
    static constexpr uint32_t mix32(uint32_t x) {
        x = (x ^ (x >> 16U)) * 0x85EB'CA6BU;
        x = (x ^ (x >> 13U)) * 0xC2B2'AE35U;
        return x ^ (x >> 16U);
    }

    uint64_t state_;
};

}  // namespace mantissa
