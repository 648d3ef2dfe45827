#pragma once

#include "engine/io/pytorch/exported_program.h"

namespace mantissa {

/// Groups the operations of a functionalized program by module, and gives each weight to the first module that reads
/// it. Throws InputError.
std::pair<Graph, Weights> buildModuleGraph(const ExportedProgram& program);

}  // namespace mantissa
