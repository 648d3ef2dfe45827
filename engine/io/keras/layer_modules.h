#pragma once

// The Python module under which Keras saves each layer class.

#include <string_view>

namespace mantissa {

/// Returns the module of a class that keras.applications defines for itself, or null for any other class.
inline const char* applicationModuleOf(std::string_view className) {
    if (className == "LayerScale" || className == "StochasticDepth") return "keras.src.applications.convnext";
    return className == "CustomScaleLayer" ? "keras.src.applications.inception_resnet_v2" : nullptr;
}

inline const char* kerasModuleOf(std::string_view className) {
    const char* const application = applicationModuleOf(className);
    return application != nullptr ? application : className == "Sequential" ? "keras" : "keras.layers";
}

}  // namespace mantissa
