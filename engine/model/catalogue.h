#pragma once

#include "engine/model/fields.h"
#include "engine/model/graph.h"
#include "engine/ops/tensor.h"

namespace mantissa {

class LayerCall;

struct Port {
    std::string name = kMainPort;
    size_t fewest = 1;
    size_t most = 1;
};

inline constexpr const char* kMaskPort = "mask";
inline constexpr const char* kStatePort = "initial_state";

using Tensors = std::vector<TensorId>;

/// All that the product knows about one kind of layer.
struct LayerSpec {
    std::string className;  // Keras's.
    std::string summary;
    Fields fields{};
    /// Checks the inputs' shapes, declares the variables in the order of Keras's get_weights(), and emits operations.
    Tensors (*lower)(LayerCall&) = nullptr;
    /// Shapes of one sample that the layer accepts with its initial settings.
    std::vector<Shape> exampleInputs{{6}};
    std::vector<Port> ports{Port{}};
    /// Whether the first output lines up with the first input, so that its mask holds for that too.
    bool keepsMask = false;
    /// Whether it prepares or augments pictures, and so is a stage of the preview.
    bool preprocesses = false;
    std::string family{};  // For the palette.

    /// The settings that have no default, at their suggested values.
    Config initialConfig() const;
    bool hasField(std::string_view key) const;
};

inline constexpr const char* kInputClass = "InputLayer";
/// Settings of the layers at which Keras may drop or overlook the mask.
inline constexpr const char* kKeepMask = "keep_mask";
inline constexpr const char* kMaskWithStates = "mask_with_states";
inline constexpr const char* kMaskFamily = "Masks";
inline constexpr const char* kActivityRegularizer = "activity_regularizer";

const std::vector<LayerSpec>& layerCatalogue();

/// Null for a class that Mantissa lacks. An old name finds the class that has replaced it.
const LayerSpec* findLayerSpec(const std::string& className);
/// Throws InputError.
const LayerSpec& layerSpec(const std::string& className);

/// A layer, or what it wraps, however deep. One whose `layer` is malformed stands for itself.
Configured innermost(const Layer& layer);
bool isRecurrent(const std::string& className);

}  // namespace mantissa
