#pragma once

// The layers with which an exported model standardises a table's columns itself, so that Keras can be given raw
// numbers.

#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/project/data_spec.h"

namespace mantissa {

struct InputScaling {
    std::string input;
    /// The input's settings that the layers need otherwise, as they need them.
    Config inputSettings;
    /// Each reads the one before. There is one, unless a deviation is beyond what a Normalization can divide by.
    std::vector<Layer> layers;
    Policy policy;
};

/// Empty if the data is not standardised, or if the model has no input that its columns would fit.
std::optional<InputScaling> inputScalingFor(const Graph& graph, const DataSpec& data);

/// Puts the layers between the input and all that it feeds.
void insertScaling(const InputScaling& scaling, Graph& graph, Policies& policies);

/// Whether an export added this layer, by its class and its name. Those survive when Keras saves the model again.
bool isScalingLayer(const Layer& layer);

}  // namespace mantissa
