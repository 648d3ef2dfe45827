#pragma once

// Reads and writes the "model" object of a project file.

#include "engine/io/json.h"
#include "engine/model/graph.h"

namespace mantissa {

Graph readGraph(const JsonCursor& model);
Config writeGraph(const Graph& graph);

}  // namespace mantissa
