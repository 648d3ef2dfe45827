#pragma once

// Reads one entry of a Keras model's "layers" list, and the arguments of its calls. Each function throws InputError.

#include "engine/io/keras/import/dtype_policy.h"
#include "engine/model/graph.h"

namespace mantissa {

struct KerasLayer {
    Layer layer;
    KerasDtype dtype{};
    /// The subgroup that holds the layer's variables within its own group of model.weights.h5, such as "/layer".
    std::string weightSubgroup{};
    /// A layer object that was given as the "activation" setting. It becomes a separate layer after this one.
    std::optional<ClassConfig> activation{};
};

/// Returns false for a Lambda, for a custom class whatever its name, and for a class that the catalogue lacks.
bool isSupportedKerasLayer(const JsonCursor& entry);

/// `trainable` applies unless the entry has its own. An unsupported layer gets no settings and a class name that the
/// catalogue lacks, so that lowering refuses it.
KerasLayer readKerasLayer(const JsonCursor& entry, const std::string& name, bool trainable);

/// Returns the arguments of a call that Mantissa keeps as settings of the layer, such as use_causal_mask.
Config readCallSettings(const JsonCursor& call);

/// Returns the arguments of a call that hold tensors, by the name of the port that receives them.
std::map<std::string, std::vector<JsonCursor>> readCallTensors(const std::string& className, const JsonCursor& call);

}  // namespace mantissa
