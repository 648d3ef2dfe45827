#pragma once

#include "engine/backends/gpu/kernels/activations.h"
#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Writes a chunk of a constant. The values are passed in the kernel's arguments.
struct FillConstantKernel {
    static constexpr size_t kMaxValues = 512;

    std::array<double, kMaxValues> values;
    Index first;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) y.set(first + i, values[i]);
    }
};

/// Casts tensors to one format.
template <class T>
struct CastKernel {
    using Sum = Index;  // Nothing is summed.
    struct Tensor {
        In x;
        Destination y;
    };

    Rounder rounded;

    MANTISSA_PORTABLE Sum operator()(const Tensor& tensor, const PackRange& packs) const {
        packs.forEach([&](Span span) { tensor.y.put(span, rounded(tensor.x.template load<T>(span))); });
        return 0;
    }
    MANTISSA_PORTABLE void finish(const Tensor&, Sum) const {}
};

/// y = function(x), or with a dy the gradient of x.
template <class T>
struct MapKernel {
    ElementFunction function;
    In x, dy;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const Pack<T> values = x.load<T>(at.elements);
        y.set(at.elements, dy.exists() ? activationGradient(function, values, dy.load<T>(at.elements))
                                       : activated(function, values));
    }
};

/// The epilogue of a cuBLASLt or cuDNN call: bias, rounding and activation.
template <class T>
struct EpilogueKernel {
    In sums;
    Index sumsRowStride;
    In bias;
    bool roundsBeforeBias;
    ElementFunction activation;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        Pack<T> values = sums.load<T>(at.columns + at.row * sumsRowStride);
        const Pack<T> biases = bias.loadOr<T>(at.columns, 0);
        if (roundsBeforeBias) values = y.rounded(values);
        values += biases;
        setActivated(y, activation, at.elements, values);
    }
};

template <class T>
struct RoundKernel {
    Round op;
    const StepScalars* stepScalars;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const auto first = static_cast<uint32_t>(op.firstElement(*stepScalars));
        y.put(at.elements, y.rounded(x.load<T>(at.elements), op.stepKey(*stepScalars), first + at.elements.first));
    }
};

template <class T>
struct DropoutKernel {
    Dropout op;
    const StepScalars* stepScalars;
    T factor;
    uint32_t threshold;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const Pack<T> values = x.load<T>(at.elements);
        const RandomKey key = op.rowKey(*stepScalars, at.row);
        y.set(at.elements, Pack<T>::of([&](Index k) {
                  const bool dropped = key.bits32(op.shared.counterFor(at.columns.first + k)) < threshold;
                  return math::gatedMultiply(dropped ? T(0) : factor, values[k]);
              }));
    }
};

}  // namespace mantissa::gpu
