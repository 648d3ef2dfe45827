#pragma once

#include "engine/model/modules.h"
#include "engine/project/editing/block_finder.h"

namespace mantissa {

/// Returns a block for each call of a module that has several nodes, and for each list of modules, such as an
/// nn.ModuleList.
std::vector<Block> findModuleBlocks(const Graph& graph);

/// Returns the end of a module's path, back to the last name that is not a number: "q_proj", or "layers.3".
std::string shortModuleName(const std::string& path);

/// Returns the operations of a node that do more than view or cast, or else all of them, each once.
std::vector<std::string> mainOperationsOf(const ModuleCode& code);

}  // namespace mantissa
