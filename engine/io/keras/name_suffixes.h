#pragma once

// An export marks the helper layers that it adds by the ends of their names, so that an import can remove them again.

#include <string_view>

namespace mantissa {

/// Marks a nested model that puts a mask back on a tensor where Keras would drop it.
inline constexpr std::string_view kKeepsMaskSuffix = "_keeps_mask";

/// Marks the layer after a RandomCrop that crops at inference.
inline constexpr const char* kInferenceCropSuffix = "_at_inference";

}  // namespace mantissa
