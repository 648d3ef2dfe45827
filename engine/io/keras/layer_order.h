#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mantissa {

struct KerasCall {
    std::string layer;
    std::vector<size_t> parents;  // The calls that feed it, in the order of its arguments.
};

/// Of what the outputs depend on. Both have the furthest from the outputs first, but break ties differently.
struct KerasOrder {
    std::vector<std::string> layers;  // As the model lists them, and so numbers their weights.
    std::vector<size_t> calls;        // As it runs them.
};

/// What a Functional model makes of its graph.
KerasOrder kerasOrder(const std::vector<KerasCall>& calls, const std::vector<size_t>& outputs);

}  // namespace mantissa
