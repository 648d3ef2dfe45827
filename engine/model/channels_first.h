#pragma once

// Keras's setting "data_format". Layers are written for channels_last. For channels_first, LayerCall moves the channels
// of a layer's inputs to the last axis, and moves those of its outputs back.

namespace mantissa {

inline constexpr const char* kDataFormat = "data_format";
inline constexpr const char* kChannelsFirst = "channels_first";

}  // namespace mantissa
