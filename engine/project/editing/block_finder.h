#pragma once

#include "engine/model/graph.h"

namespace mantissa {

/// A group of nodes that the canvas can fold into one box.
struct Block {
    std::string name;  // Unique within the graph.
    std::string title;
    std::vector<size_t> nodes;
    /// What it is made of, if more is known than the number of its nodes.
    std::string kind{};
    /// Whether it starts unfolded even in a large graph, as it wraps much of the model.
    bool isWrapper = false;
};

/// Finds nested models, runs of layers whose names share a prefix ("block2a_conv", "block2a_bn"), and runs that repeat
/// one pattern of classes and connections. In a PyTorch model it finds the calls of modules instead. Two blocks are
/// either disjoint, or the earlier contains the later.
std::vector<Block> findBlocks(const Graph& graph);

/// Returns the paths that a layer's name lies under, the outermost first: "base" and "base/block2a" for
/// "base/block2a_conv". A dot divides a path as a slash does.
std::vector<std::string> pathsAbove(const std::string& layer);

/// Returns the name of the block that is a layer's innermost nested model.
std::string enclosingBlockName(const std::string& layer);

}  // namespace mantissa
