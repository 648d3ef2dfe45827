#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::gpu {

/// Writes a chunk of a constant. The values are passed in the kernel's arguments.
struct FillConstantKernel {
    static constexpr size_t kMaxValues = 64;

    std::array<double, kMaxValues> values;
    Index first;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) y.set(first + i, values[i]);
    }
};

/// y = function(x). With the identity function, it is a cast.
template <class T>
struct MapKernel {
    ElementFunction function;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            T value = x.get<T>(i);
            math::withEvaluator<T>(function, [&](const auto& evaluator) { value = evaluator.value(value); });
            y.set(i, value);
        }
    }
};

template <class T>
struct MapGradKernel {
    ElementFunction function;
    In x, dy;
    Out dx;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const T at = x.get<T>(i);
            T gradient = dy.get<T>(i);
            math::withEvaluator<T>(function,
                                   [&](const auto& evaluator) { gradient = evaluator.gradient(at, gradient); });
            dx.set(i, gradient);
        }
    }
};

/// The epilogue of a cuBLASLt or cuDNN call: bias, rounding and activation.
template <class T>
struct EpilogueKernel {
    In sums, bias;
    Index width;
    bool roundsBeforeBias;
    ElementFunction activation;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const T sum = roundsBeforeBias ? y.rounded(sums.get<T>(i)) : sums.get<T>(i);
            y.setActivated(activation, i, sum + bias.getOr<T>(i % width, 0));
        }
    }
};

template <class T>
struct RoundKernel {
    Round op;
    const StepScalars* stepScalars;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const RandomKey key = op.stepKey(*stepScalars);
        const auto first = static_cast<uint32_t>(op.firstElement(*stepScalars));
        for (const Index i : indices) y.set(i, x.get<T>(i), key.bits32(first + i));
    }
};

template <class T>
struct DropoutKernel {
    Dropout op;
    const StepScalars* stepScalars;
    Index width;
    T factor;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const StepScalars scalars = *stepScalars;
        for (const Index i : indices) {
            const bool dropped = op.rowKey(scalars, i / width).bits32(op.shared.counterFor(i % width)) < op.threshold();
            y.set(i, math::gatedMultiply(dropped ? T(0) : factor, x.get<T>(i)));
        }
    }
};

/// The largest finite magnitude in x.
struct FiniteAmaxKernel {
    using Sum = MaxAccumulator<float>;

    In x;
    float* amax;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum largest{0};
        for (const Index i : indices)
            largest += {std::bit_cast<float>(math::Quantizer::finiteMagnitudeBits(x.get<float>(i)))};
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& largest) const { *amax = largest.value; }
};

/// Fake quantization. Each index is one scaling block along the middle axis of x [outer, length, inner]. Without block
/// scaling, `block` is 1.
struct QuantizeKernel {
    math::Quantizer quantizer;
    const float* tensorAmax;  // Null if there is no per-tensor scale.
    Index length, inner, block;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        math::Quantizer local = quantizer;
        if (tensorAmax != nullptr) local.setTensorAmax(*tensorAmax);
        const Index blocks = (length + block - 1) / block;
        for (const Index item : indices) {
            const Index start = item / inner % blocks * block, count = length - start < block ? length - start : block;
            const Index first = (item / inner / blocks * length + start) * inner + item % inner;
            const float scale =
                local.scale(FiniteAmaxKernel{x, nullptr}(0, {first, first + (count - 1) * inner + 1, inner}).value);
            for (Index k = 0; k < count; ++k)
                y.set(first + k * inner, local.quantized(x.get<float>(first + k * inner), scale));
        }
    }
};

}  // namespace mantissa::gpu
