#pragma once

#include <numeric>
#include <vector>

#include "engine/backends/cpu/float_accessor.h"

namespace mantissa::cpu {

/// Divides a channels-last tensor for per-channel loops. A strip is a number of whole rows of channels, enough for a
/// long SIMD loop even if there are few channels. A tile is four strips.
class ChannelTiling {
public:
    explicit ChannelTiling(int64_t channels) {
        constexpr int64_t kLanes = 16, kStrip = kBlock / kStripsSummed;
        const int64_t inWholeVectors = std::lcm(channels, kLanes);
        const int64_t unit = inWholeVectors <= kBlock / 2 ? inWholeVectors : channels;
        strip_ = unit * ((kStrip + unit - 1) / unit);
    }

    int64_t strip() const { return strip_; }
    int64_t tile() const { return kStripsSummed * strip_; }

    /// Calls body(part, range) in parallel for each tile of a tensor of `size` elements.
    template <class Body>
    void forEachTile(int64_t size, const Body& body) const {
        parallelRanges(size, tile(), body);
    }

    /// Calls body(offset in the tile, offset in its strip) for each of a tile's `count` elements.
    template <class Body>
    void forEach(int64_t count, const Body& original) const {
        vectorized([count, &original, strip = strip_] {
            const Body body = original;
            for (int64_t first = 0; first < count; first += strip)
                simdFor(std::min(strip, count - first), [=](int64_t c) { body(first + c, c); });
        });
    }

    /// Calls add(c, term(i, c)), where i is the offset in the tile and c the offset in its strip. For a full tile, the
    /// four strips' terms are summed first, and add() is called once for each c.
    template <class Term, class Add>
    void sum(int64_t count, const Term& originalTerm, const Add& originalAdd) const {
        if (count < tile()) return forEach(count, [=](int64_t i, int64_t c) { originalAdd(c, originalTerm(i, c)); });
        vectorized([&originalTerm, &originalAdd, strip = strip_] {
            simdFor(strip, [strip, term = originalTerm, add = originalAdd](int64_t c) {
                add(c, (term(c, c) + term(strip + c, c)) + (term(2 * strip + c, c) + term(3 * strip + c, c)));
            });
        });
    }

private:
    static constexpr int64_t kStripsSummed = 4;

    int64_t strip_;
};

/// A length of about kBlock elements that is a whole number of rows, and at least one row.
inline int64_t tileLength(int64_t row) {
    return row * std::max<int64_t>(1, kBlock / row);
}

/// One value for each channel, broadcast along a strip of ChannelTiling.
class ChannelStrip {
public:
    explicit ChannelStrip(int64_t channels) : channels_(channels), values_(ChannelTiling(channels).strip()) {}

    template <class ValueOf>
    const float* fill(const ValueOf& valueOf) {
        for (int64_t c = 0; c < channels_; ++c) values_[c] = static_cast<float>(valueOf(c));
        for (auto next = values_.begin() + channels_; next != values_.end(); next += channels_) {
            std::copy_n(values_.begin(), channels_, next);
        }
        return values();
    }

    const float* values() const { return values_.data(); }

private:
    int64_t channels_;
    CacheAlignedVector<float> values_;
};

/// A parallel per-channel reduction in double. Each part of the loop accumulates into a strip of its own.
class ChannelSums {
public:
    explicit ChannelSums(int64_t channels)
        : length_(ChannelTiling(channels).strip()), strips_(maxParts()), totals_(channels) {}

    double* strip(int64_t part) {
        CacheAlignedVector<double>& sums = strips_[part];
        if (sums.empty()) sums.resize(length_);
        return sums.data();
    }

    /// Returns the total for each channel, and resets the strips to zero.
    const double* reduce() {
        const int64_t channels = std::ssize(totals_);
        parallelRanges(channels, kBlock, std::ssize(strips_) / 2, [&](int64_t, Range range) {
            double* const totals = totals_.data() + range.first;
            std::fill_n(totals, range.count, 0);
            for (const CacheAlignedVector<double>& sums : strips_) {
                for (int64_t row = range.first; row < std::ssize(sums); row += channels)
                    forEach(range.count, [totals, partials = &sums[row]](int64_t c) { totals[c] += partials[c]; });
            }
        });
        // Freed strips are the next kernel's, and still in the cache.
        for (CacheAlignedVector<double>& sums : strips_) sums = CacheAlignedVector<double>();
        return totals_.data();
    }

private:
    int64_t length_;
    std::vector<CacheAlignedVector<double>> strips_;  // Allocated on first use.
    std::vector<double> totals_;
};

/// Writes valueOf(c) to each element of a small tensor, if it exists. Uses scratch slot 0.
template <class ValueOf>
void writeChannels(const FloatAccessor& accessor, Addresses addresses, const ValueOf& valueOf) {
    if (!accessor.exists()) return;
    float* const values = scratch(0, accessor.size());
    for (int64_t c = 0; c < accessor.size(); ++c) values[c] = static_cast<float>(valueOf(c));
    accessor.write(addresses, {0, accessor.size()}, values);
}

/// Reads a whole per-channel tensor, such as a bias. If the tensor does not exist, every channel gets `fallback`.
inline const float* readChannels(const FloatAccessor& accessor, Addresses addresses, int64_t channels, size_t slot,
                                 float fallback = 0) {
    if (accessor.exists()) return accessor.read(addresses, {0, channels}, slot);
    float* const values = scratch(slot, channels);
    std::fill_n(values, channels, fallback);
    return values;
}

}  // namespace mantissa::cpu
