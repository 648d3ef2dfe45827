#pragma once

// The catalogue of layer classes. Each class is one LayerSpec, written in a file under layers/.

#include <array>
#include <set>

#include "engine/model/config_schema.h"
#include "engine/model/graph.h"
#include "engine/model/layer_traits.h"
#include "engine/ops/tensor.h"

namespace mantissa {

class LayerCall;

/// A named input of a layer, with the number of connections that it accepts.
struct Port {
    std::string name = kMainPort;
    size_t minConnections = 1;
    size_t maxConnections = 1;
};

inline constexpr const char* kMaskPort = "mask";
inline constexpr const char* kStatePort = "initial_state";
inline constexpr const char* kCountWeightsPort = "count_weights";

/// The flags that are arguments of call() in Keras. Here they are settings of the layer, which a Node may override.
inline constexpr std::array kCallFlags{"use_causal_mask", "return_attention_scores", "reverse"};

using Tensors = std::vector<TensorId>;

/// One layer class: its settings, ports, traits and lowering. The palette, the inspector, the file formats and the
/// tests are all driven by these rows.
struct LayerSpec {
    std::string className;  // Keras's name for the class.
    std::string summary;
    Fields fields{};
    /// Checks the inputs' shapes, declares the variables in the order of Keras's get_weights(), and emits operations.
    Tensors (*lower)(LayerCall&) = nullptr;
    /// Shapes of one sample that the layer accepts with its initial settings.
    std::vector<Shape> exampleInputs{{6}};
    std::vector<Port> ports{Port{}};
    std::set<LayerTrait> traits{};
    std::string family{};  // The palette's group.
    /// What a new layer starts with where NumPy's default would act on the batch axis.
    Config suggestedSettings{};

    /// The suggested settings, and those that have no default at their suggested values.
    Config initialConfig() const;
    bool has(LayerTrait trait) const { return traits.contains(trait); }
    bool hasField(std::string_view key) const;
    bool hasPort(std::string_view name) const;
    /// Whether the layer computes a mask from its inputs, which it reads without a cast. ExpandDims is listed with the
    /// mask layers, but only reshapes.
    bool computesMask() const;
    /// How many state tensors a Recurrent layer carries: two for an LSTM (h and c), else one. 0 for any other layer.
    size_t stateCount() const;
};

inline constexpr const char* kInputClass = "InputLayer";
inline constexpr const char* kConstantClass = "Constant";
/// Keys of the settings that reproduce where Keras drops or ignores a mask.
inline constexpr const char* kKeepMask = "keep_mask";
inline constexpr const char* kMaskWithStates = "mask_with_states";
inline constexpr const char* kMaskFamily = "Masks";
inline constexpr const char* kCategoryFamily = "Categories";
inline constexpr const char* kActivityRegularizer = "activity_regularizer";
/// Keras 2's hard sigmoid has the slope 1/5 and Keras 3's has 1/6, so keras2(x) = keras3(1.2 * x).
inline constexpr double kKeras2HardSigmoidScale = 1.2;

/// Every layer class, in the palette's order.
const std::vector<LayerSpec>& layerCatalogue();

/// Returns null for a class that Mantissa lacks. CuDNNLSTM and CuDNNGRU find LSTM and GRU, since project files as well
/// as Keras files may use those names. GroupQueryAttention finds GroupedQueryAttention, as which Keras saves it.
/// Module is found too, although it is not in the catalogue: only an import can make one.
const LayerSpec* findLayerSpec(const std::string& className);
/// As findLayerSpec(), but throws an InputError that suggests similar names.
const LayerSpec& layerSpec(const std::string& className);

/// Returns the layer inside any wrappers (Bidirectional, TimeDistributed), or the layer itself if it wraps none.
/// Unwrapping stops at a malformed "layer" setting.
ClassConfig innermost(const Layer& layer);

/// Returns false for a class that Mantissa lacks.
bool hasTrait(const std::string& className, LayerTrait trait);
/// Whether the class takes no inputs: InputLayer, Parameter or Constant.
bool isSourceClass(const std::string& className);
inline bool isRecurrent(const std::string& className) {
    return hasTrait(className, LayerTrait::Recurrent);
}

}  // namespace mantissa
