#pragma once

// How the primitives are named and called in keras.ops. Import and export must agree on these.

#include <algorithm>
#include <array>

#include "engine/model/primitives/primitive.h"

namespace mantissa {

/// Keras's class and Mantissa's, where they differ by more than kBroadcastPrefix.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kRenamedOperations{
    {{"Reshape", "View"}, {"Concatenate", "Concat"}}};

inline std::string kerasOperationName(const Primitive& primitive) {
    for (const auto& [keras, own] : kRenamedOperations) {
        if (primitive.className == own) return std::string(keras);
    }
    const bool isPrefixed = primitive.className.starts_with(kBroadcastPrefix) && primitive.operands.size() == 2;
    return primitive.className.substr(isPrefixed ? kBroadcastPrefix.size() : 0);
}

/// Whether Keras takes the primitive's inputs as one list.
inline bool takesInputList(const Primitive& primitive) {
    return primitive.className == "Concat" || primitive.className == "Stack";
}

/// Whether Keras takes this setting of a primitive in call(), after the operands, and not in the constructor.
inline bool isCallArgument(std::string_view key) {
    return key == "start_indices" || key == "constant_values" || key == "fill_value" || key == "scale";
}

/// Returns the keyword for one of a primitive's further ports.
inline std::string kerasKeyword(const Port& port) {
    return port.name == "attention_mask" ? "mask" : port.name;
}

}  // namespace mantissa
