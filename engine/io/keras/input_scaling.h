#pragma once

// The Normalization layers that an export adds to standardise a table's columns, so that Keras can be given raw
// numbers.

#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/project/data_spec.h"

namespace mantissa {

struct InputScaling {
    std::string input;  // The name of the input layer.
    /// The input layer's settings that must change for these layers to work, with their new values.
    Config inputSettings;
    /// A chain of Normalization layers. One is enough, unless a standard deviation is too small or too large for it.
    std::vector<Layer> layers;
    Policy policy;
};

/// Returns nothing if the data is not standardised, or if the model has no input that the table's columns fit.
std::optional<InputScaling> inputScalingFor(const Graph& graph, const DataSpec& data);

/// Inserts the layers between the input and its consumers.
void insertScaling(const InputScaling& scaling, Graph& graph, Policies& policies);

/// Returns whether an export added this layer, judging by its class and name, which survive when Keras saves the model
/// again.
bool isScalingLayer(const Layer& layer);

}  // namespace mantissa
