#pragma once

#include "engine/ops/operations.h"
#include "engine/ops/program.h"

namespace mantissa {

/// One operation of a Program, with the layer and pass that it belongs to.
struct Instruction {
    Operation operation;
    Origin origin;
};

}  // namespace mantissa
