#pragma once

#include "engine/model/graph.h"

namespace mantissa {

/// Nodes that can be folded into one.
struct Block {
    std::string name;  // No other block of the graph has it.
    std::string title;
    std::vector<size_t> nodes;
};

/// Nested models, runs of layers whose names begin alike ("block2a_conv", "block2a_bn"), and stretches that repeat one
/// pattern of classes and connections. Two blocks share no node, or else the earlier holds the later.
std::vector<Block> findBlocks(const Graph& graph);

/// The name of the block that is a layer's innermost nested model.
std::string nestedBlockAround(const std::string& layer);

}  // namespace mantissa
