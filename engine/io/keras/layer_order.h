#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mantissa {

/// One call of a layer, which Keras calls a node.
struct KerasCall {
    std::string layer;
    std::vector<size_t> parents;  // The indices of the calls that feed this one, in argument order.
};

/// The layers and calls that the outputs depend on. Both lists are sorted by decreasing depth (distance from the
/// outputs), but they break ties differently.
struct KerasOrder {
    std::vector<std::string> layers;  // The order of model.layers, by which weights are stored.
    std::vector<size_t> calls;        // The order of execution.
};

/// Orders a graph as a Functional model's constructor does. `outputs` holds indices into `calls`.
KerasOrder kerasOrder(const std::vector<KerasCall>& calls, const std::vector<size_t>& outputs);

}  // namespace mantissa
