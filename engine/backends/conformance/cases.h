#pragma once

#include <map>
#include <string>

#include "engine/ops/instruction.h"
#include "engine/ops/program.h"

namespace mantissa::conformance {

/// The random values that an input tensor is filled with.
enum class Fill {
    /// Like Signed, but the case is also run with this tensor huge, tiny and non-finite.
    Stress,
    Signed,
    /// Like Stress and Signed, but integers, whose sums are exact in any order.
    StressIntegers,
    SignedIntegers,
    /// From 0.05 to 0.95.
    Fraction,
    /// Integers from 0 to 2.
    Classes,
    /// 0 with a probability of 1/3, and otherwise 1.
    Mask,
    /// From -0.3 to 0.3.
    Small,
    Zero,
};

/// A small program to run on both a back end and the reference. The name also seeds its inputs.
struct Case {
    std::string name;
    Program program{};
    std::map<TensorId, Fill> fills{};
};

std::vector<Case> cases(Format format);
/// Products and convolutions that are large enough for a GPU's libraries to choose the kernels that real models get.
std::vector<Case> largeCases(Format format);

}  // namespace mantissa::conformance
