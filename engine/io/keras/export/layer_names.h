#pragma once

// Keras allows no slash in a name, while the layers of a nested model have names such as "base/conv1" here.

#include "engine/model/graph.h"

namespace mantissa {

/// Replaces each slash by an underscore.
std::string withoutSlashes(std::string name);

/// Maps each layer's name to its name in Keras: the last part of its path if that is unique, or else the whole path
/// without slashes.
std::map<std::string, std::string> exportedNames(const Graph& graph);

}  // namespace mantissa
