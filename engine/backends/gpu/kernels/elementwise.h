#pragma once

#include "engine/backends/gpu/kernels/forms.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::gpu {

/// A stretch of a constant, which travels as the kernel's argument.
struct Filling {
    static constexpr size_t kMostValues = 64;

    std::array<double, kMostValues> values;
    Index first;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) y.set(first + i, values[i]);
    }
};

template <class T>
struct Mapping {
    ElementFunction function;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            T value = x.get<T>(i);
            math::withCurve<T>(function, [&](const auto& curve) { value = curve.value(value); });
            y.set(i, value);
        }
    }
};

template <class T>
struct MappingBack {
    ElementFunction function;
    In x, dy;
    Out dx;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const T at = x.get<T>(i);
            T gradient = dy.get<T>(i);
            math::withCurve<T>(function, [&](const auto& curve) { gradient = curve.gradient(at, gradient); });
            dx.set(i, gradient);
        }
    }
};

/// What a library leaves undone of a product: the bias, rounding and the activation.
template <class T>
struct Finishing {
    In sums, bias;
    Index width;
    ElementFunction then;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) y.setThrough(then, i, sums.get<T>(i) + bias.getOr<T>(i % width, 0));
    }
};

template <class T>
struct Rounding {
    Round op;
    const StepScalars* now;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const RandomKey key = op.stepKey(*now);
        const auto first = static_cast<uint32_t>(op.firstElement(*now));
        for (const Index i : share) y.set(i, x.get<T>(i), key.bits32(first + i));
    }
};

template <class T>
struct Dropping {
    Dropout op;
    const StepScalars* now;
    Index width;
    T factor;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const StepScalars scalars = *now;
        for (const Index i : share) {
            const bool dropped = op.rowKey(scalars, i / width).bits32(op.shared.drawOf(i % width)) < op.threshold();
            y.set(i, math::gated(dropped ? T(0) : factor, x.get<T>(i)));
        }
    }
};

struct FinitePeak {
    using Sum = Largest<float>;

    In x;
    float* peak;

    MANTISSA_PORTABLE Sum operator()(Index, Share share) const {
        Sum largest{0};
        for (const Index i : share)
            largest += {std::bit_cast<float>(math::Quantizer::finiteMagnitudeBits(x.get<float>(i)))};
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& largest) const { *peak = largest.value; }
};

/// An index is a block of x [outer, length, inner]. Without blocks, each element stands for one.
struct Quantizing {
    math::Quantizer quantizer;
    const float* tensorPeak;  // Null where it plays no part.
    Index length, inner, block;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        math::Quantizer own = quantizer;
        if (tensorPeak != nullptr) own.setTensorPeak(*tensorPeak);
        const Index blocks = (length + block - 1) / block;
        for (const Index item : share) {
            const Index start = item / inner % blocks * block, count = length - start < block ? length - start : block;
            const Index first = (item / inner / blocks * length + start) * inner + item % inner;
            const float scale =
                own.scale(FinitePeak{x, nullptr}(0, {first, first + (count - 1) * inner + 1, inner}).value);
            for (Index k = 0; k < count; ++k)
                y.set(first + k * inner, own.quantized(x.get<float>(first + k * inner), scale));
        }
    }
};

}  // namespace mantissa::gpu
