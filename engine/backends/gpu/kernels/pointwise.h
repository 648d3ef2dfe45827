#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Runs a PointwiseLoop: each thread takes an element through all the steps.
template <class T>
struct PointwiseKernel {
    struct Input {
        In values;
        std::array<Index, kMaxRank> strides;
    };

    struct Step {
        PointwiseLoop::Formula formula;
        Out result;  // It has no address unless the step is stored.
    };

    Index rank, inputCount, constantCount, stepCount;
    std::array<Index, kMaxRank> sizes;  // The innermost axis first, as in the strides.
    std::array<Input, FusedPointwise::kMaxInputs> inputs;
    std::array<T, FusedPointwise::kMaxConstants> constants;
    std::array<Step, FusedPointwise::kMaxSteps> steps;

    MANTISSA_PORTABLE Index offsetIn(const Input& input, Index index) const {
        Index offset = 0;
        for (Index a = 0; a + 1 < rank; index /= sizes[a++]) offset += index % sizes[a] * input.strides[a];
        return offset + index * input.strides[rank - 1];
    }

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        std::array<T, PointwiseLoop::kMaxRegisters> registers{};
        for (Index c = 0; c < constantCount; ++c) registers[inputCount + c] = constants[c];
        for (const Index i : indices) {
            for (Index r = 0; r < inputCount; ++r)
                registers[r] = inputs[r].values.template get<T>(offsetIn(inputs[r], i));
            for (Index s = 0; s < stepCount; ++s) {
                const Out& result = steps[s].result;
                const T value = steps[s].formula.evaluate(registers.data());
                registers[inputCount + constantCount + s] =
                    result.exists() ? result.set(i, value) : result.rounded(value);
            }
        }
    }
};

}  // namespace mantissa::gpu
