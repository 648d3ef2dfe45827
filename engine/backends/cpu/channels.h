#pragma once

#include <numeric>
#include <vector>

#include "engine/backends/cpu/float_port.h"

namespace mantissa::cpu {

/// How a tensor with so many channels is worked on. A strip is whole rows, enough for a long loop even where channels
/// are few, and a tile is a few strips.
class Tiling {
public:
    explicit Tiling(int64_t channels) {
        constexpr int64_t kLanes = 16, kStrip = kBlock / kStripsSummed;
        const int64_t inWholeVectors = std::lcm(channels, kLanes);
        const int64_t unit = inWholeVectors <= kBlock / 2 ? inWholeVectors : channels;
        strip_ = unit * ((kStrip + unit - 1) / unit);
    }

    int64_t strip() const { return strip_; }
    int64_t tile() const { return kStripsSummed * strip_; }

    /// Calls body(part, range).
    template <class Body>
    void forEachTile(int64_t size, const Body& body) const {
        parallelRanges(size, tile(), body);
    }

    /// Calls body(place in the tile, place in its strip).
    template <class Body>
    void forEach(int64_t count, const Body& given) const {
        vectorised([count, &given, strip = strip_] {
            const Body body = given;
            for (int64_t first = 0; first < count; first += strip)
                eachLane(std::min(strip, count - first), [=](int64_t c) { body(first + c, c); });
        });
    }

    /// Calls add(place in a strip, term(place in the tile, place in its strip)). A whole tile's strips are summed
    /// first.
    template <class Term, class Add>
    void sum(int64_t count, const Term& givenTerm, const Add& givenAdd) const {
        if (count < tile()) return forEach(count, [=](int64_t i, int64_t c) { givenAdd(c, givenTerm(i, c)); });
        vectorised([&givenTerm, &givenAdd, strip = strip_] {
            eachLane(strip, [strip, term = givenTerm, add = givenAdd](int64_t c) {
                add(c, (term(c, c) + term(strip + c, c)) + (term(2 * strip + c, c) + term(3 * strip + c, c)));
            });
        });
    }

private:
    static constexpr int64_t kStripsSummed = 4;

    int64_t strip_;
};

/// Whole rows of this length, about a block of them.
inline int64_t tileLength(int64_t row) {
    return row * std::max<int64_t>(1, kBlock / row);
}

/// A value for each channel, repeated along a strip.
class ChannelStrip {
public:
    explicit ChannelStrip(int64_t channels) : channels_(channels), values_(Tiling(channels).strip()) {}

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
    LineAligned<float> values_;
};

/// Sums by channel, which each part of a parallel loop gathers in a strip of its own.
class ChannelSums {
public:
    explicit ChannelSums(int64_t channels)
        : length_(Tiling(channels).strip()), strips_(maxParts()), totals_(channels) {}

    double* strip(int64_t part) {
        LineAligned<double>& sums = strips_[part];
        if (sums.empty()) sums.resize(length_);
        return sums.data();
    }

    /// The sums so far. The strips start again from zero.
    const double* collect() {
        const int64_t channels = std::ssize(totals_);
        parallelRanges(channels, kBlock, std::ssize(strips_) / 2, [&](int64_t, Range range) {
            double* const totals = totals_.data() + range.first;
            std::fill_n(totals, range.count, 0);
            for (const LineAligned<double>& sums : strips_) {
                for (int64_t row = range.first; row < std::ssize(sums); row += channels)
                    forEach(range.count, [totals, more = &sums[row]](int64_t c) { totals[c] += more[c]; });
            }
        });
        for (LineAligned<double>& sums : strips_) sums.clear();
        return totals_.data();
    }

private:
    int64_t length_;
    std::vector<LineAligned<double>> strips_;  // Empty until a part asks.
    std::vector<double> totals_;
};

/// Writes valueOf(c) to each element of a small tensor, if it exists. Uses scratch slot 0.
template <class ValueOf>
void writeChannels(const FloatPort& port, Addresses addresses, const ValueOf& valueOf) {
    if (!port.exists()) return;
    float* const values = scratch(0, port.size());
    for (int64_t c = 0; c < port.size(); ++c) values[c] = static_cast<float>(valueOf(c));
    port.write(addresses, {0, port.size()}, values);
}

/// A whole small tensor, or `otherwise` for each channel if it does not exist.
inline const float* readChannels(const FloatPort& port, Addresses addresses, int64_t channels, size_t slot,
                                 float otherwise = 0) {
    if (port.exists()) return port.read(addresses, {0, channels}, slot);
    float* const values = scratch(slot, channels);
    std::fill_n(values, channels, otherwise);
    return values;
}

}  // namespace mantissa::cpu
