#pragma once

#include "engine/backends/gpu/kernels/activations.h"
#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Runs a PointwiseLoop: each thread takes a pack along the innermost axis through all the steps.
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

    MANTISSA_PORTABLE Pack<T> load(const Input& input, const PackPosition& at) const {
        Index offset = at.columns.first * input.strides[0];
        for (Index a = 1, rest = at.row; a < rank; rest /= sizes[a++]) offset += rest % sizes[a] * input.strides[a];
        return input.values.template loadBroadcast<T>({offset, at.columns.count}, input.strides[0]);
    }

    MANTISSA_PORTABLE static Pack<T> evaluate(const PointwiseLoop::Formula& formula, const Pack<T>* registers) {
        using Kind = PointwiseLoop::Formula::Kind;
        const Pack<T>&a = registers[formula.operands[0]], &b = registers[formula.operands[1]],
              &c = registers[formula.operands[2]];
        if (formula.kind == Kind::Map) return activated(formula.activation, a);
        if (formula.kind == Kind::MapGrad) return activationGradient(formula.activation, a, b);
        // Only the commonest functions are unrolled, since some of the others are hundreds of instructions long.
        const auto unrolled = [&](PointwiseFunction known) {
            return Pack<T>::of([&](Index k) { return math::pointwise(known, a[k], b[k], c[k]); });
        };
        using enum PointwiseFunction;
        if (formula.function == Add) return unrolled(Add);
        if (formula.function == Subtract) return unrolled(Subtract);
        if (formula.function == Multiply) return unrolled(Multiply);
        if (formula.function == Divide) return unrolled(Divide);
        if (formula.function == Where) return unrolled(Where);
        Pack<T> result{};
        repeat<kPackSize, false>([&](Index k) { result[k] = math::pointwise(formula.function, a[k], b[k], c[k]); });
        return result;
    }

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing it would cost more than a short chain.
        alignas(Vector) std::array<Pack<T>, PointwiseLoop::kMaxRegisters> registers;
        for (Index r = 0; r < inputCount; ++r) registers[r] = load(inputs[r], at);
        for (Index c = 0; c < constantCount; ++c) registers[inputCount + c] = Pack<T>::filled(constants[c]);
        for (Index s = 0; s < stepCount; ++s) {
            const Out& result = steps[s].result;
            const Pack<T> values = result.rounded(evaluate(steps[s].formula, registers.data()));
            registers[inputCount + constantCount + s] = values;
            if (result.exists()) result.put(at.elements, values);
        }
    }
};

}  // namespace mantissa::gpu
