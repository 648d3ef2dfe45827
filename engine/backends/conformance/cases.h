#pragma once

#include <map>
#include <string>

#include "engine/ops/instruction.h"
#include "engine/ops/program.h"

namespace mantissa::conformance {

/// What a tensor that the case reads is filled with.
enum class Fill {
    /// Signed values, which also take their turn at being extreme and at being non-finite.
    Signal,
    Signed,
    /// From 0.05 to 0.95.
    Fraction,
    /// Whole numbers below 3.
    Classes,
    /// 1, and a third of the time 0.
    Marks,
    /// From -0.3 to 0.3.
    Small,
    Zero,
};

struct Case {
    std::string name;
    Program program{};
    std::map<TensorId, Fill> fills{};
};

std::vector<Case> cases(Format format);

}  // namespace mantissa::conformance
