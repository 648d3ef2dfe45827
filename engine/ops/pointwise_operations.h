#pragma once

// The element-wise operations. See operations.h for the rest.

#include <array>
#include <variant>
#include <vector>

#include "engine/ops/math/activation_functions.h"
#include "engine/ops/math/pointwise_functions.h"
#include "engine/ops/tensor.h"

namespace mantissa {

/// Fills y with these values.
struct Constant {
    std::vector<double> values;
    TensorId y;
};

/// y = function(x), element by element. With the identity function, this is a cast.
struct Map {
    ElementFunction function;
    TensorId x, y;
};

struct MapGrad {
    ElementFunction function;
    TensorId x, dy, dx;
};

/// An element-wise primitive. Its operands, of which the unused ones are absent, have the rank of y and are broadcast
/// to its shape. Any of the tensors may hold integers.
struct Pointwise {
    PointwiseFunction function;
    std::array<TensorId, 3> operands;
    TensorId y;
};

/// A chain of element-wise operations that runs as one loop. Each step rounds its result just as it would alone, but
/// only the `outputs` are stored. All the results have one size.
struct FusedPointwise {
    using Step = std::variant<Map, MapGrad, Pointwise>;
    static constexpr size_t kMaxInputs = 6, kMaxConstants = 8, kMaxSteps = 16;

    std::vector<TensorId> inputs{};
    std::vector<Constant> constants{};  // Each has one element, and needs no memory.
    /// A step names the result of an earlier one by the very id that it was written under, never by a view.
    std::vector<Step> steps{};
    std::vector<TensorId> outputs{};
    /// The shape that the inputs are broadcast to. An input of that size, or of one element, may have any shape.
    Shape shape{};

    static FusedPointwise of(const Pointwise& op, const std::vector<TensorType>& tensors);
};

/// A FusedPointwise in the form that kernels run. Its registers are numbered inputs first, then constants, and then the
/// result of each step.
struct PointwiseLoop {
    static constexpr size_t kMaxRegisters =
        FusedPointwise::kMaxInputs + FusedPointwise::kMaxConstants + FusedPointwise::kMaxSteps;

    struct Input {
        TensorId tensor;
        Shape strides;  // 0 along each axis that it is broadcast over.
    };

    /// What a step computes, and from which registers. It is trivially copyable, for the GPU.
    struct Formula {
        enum class Kind { Map, MapGrad, Pointwise };

        Kind kind = Kind::Map;
        ElementFunction activation{};
        PointwiseFunction function{};
        std::array<uint8_t, 3> operands{};

        template <class T>
        MANTISSA_PORTABLE T evaluate(const T* registers) const {
            const T a = registers[operands[0]], b = registers[operands[1]];
            if (kind == Kind::Pointwise) return math::pointwise(function, a, b, registers[operands[2]]);
            T result = 0;
            math::withEvaluator<T>(activation, [&](const auto& evaluator) {
                result = kind == Kind::Map ? evaluator.value(a) : evaluator.gradient(a, b);
            });
            return result;
        }
    };

    struct Step {
        Formula formula;
        TensorId result;  // Its format is what the step rounds to.
        bool isStored;
    };

    PointwiseLoop(const FusedPointwise& op, const std::vector<TensorType>& tensors);

    Shape shape;  // Adjacent axes are merged where every input allows it.
    std::vector<Input> inputs;
    std::vector<double> constants;  // Already rounded.
    std::vector<Step> steps;
};

/// Whether the operation does arithmetic on integers, which float32 would not hold exactly. Masks do not count.
bool computesOnIntegers(const Pointwise& op, const std::vector<TensorType>& tensors);

}  // namespace mantissa
