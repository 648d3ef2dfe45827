#pragma once

#include <vector>

#include "engine/backends/cpu/float_port.h"

namespace mantissa::cpu {

/// The length of the ranges in which a tensor with so many channels is worked on: whole rows, about a block of them.
inline int64_t tileLength(int64_t channels) {
    return channels * std::max<int64_t>(1, kBlock / channels);
}

/// A value for each channel, repeated along a tile, so that loops are long even where channels are few.
class ChannelTile {
public:
    explicit ChannelTile(int64_t channels) : channels_(channels), values_(tileLength(channels)) {}

    template <class ValueOf>
    const float* fill(const ValueOf& valueOf) {
        for (int64_t c = 0; c < channels_; ++c) values_[c] = static_cast<float>(valueOf(c));
        for (auto next = values_.begin() + channels_; next != values_.end(); next += channels_) {
            std::copy_n(values_.begin(), channels_, next);
        }
        return values_.data();
    }

private:
    int64_t channels_;
    std::vector<float> values_;
};

/// Sums by channel, which each part of a parallel loop gathers in a tile of its own.
class ChannelSums {
public:
    explicit ChannelSums(int64_t channels)
        : channels_(channels), tiles_(maxParts() * tileLength(channels)), totals_(channels) {}

    double* tile(int64_t part) { return tiles_.data() + part * tileLength(channels_); }

    /// The sums so far. The tiles start again from zero.
    const double* collect() {
        std::ranges::fill(totals_, 0);
        for (size_t row = 0; row < tiles_.size(); row += totals_.size()) {
            for (size_t c = 0; c < totals_.size(); ++c) totals_[c] += tiles_[row + c];
        }
        std::ranges::fill(tiles_, 0);
        return totals_.data();
    }

private:
    int64_t channels_;
    std::vector<double> tiles_;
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
