#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::gpu {

MANTISSA_INLINE MaxAccumulator<float> finiteMagnitude(float x) {
    return {std::bit_cast<float>(math::Quantizer::finiteMagnitudeBits(x))};
}

/// The largest finite magnitude in x. Each index is a pack.
struct FiniteAmaxKernel {
    using Sum = MaxAccumulator<float>;

    Index size;
    In x;
    float* amax;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange packs) const {
        Sum largest{0};
        PackRange{packs, size}.forEach([&](Span span) {
            const Pack<float> values = x.load<float>(span);
            largest += sumOverLanes(span, [&](Index k) { return finiteMagnitude(values[k]); });
        });
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& largest) const { *amax = largest.value; }
};

/// Fake quantization of x [outer, length, inner]. Each index is one scaling block along the middle axis. Without block
/// scaling, `block` is the size of a pack, and all blocks have the tensor's scale.
struct QuantizeKernel {
    math::Quantizer quantizer;
    const float* tensorAmax;  // Null if there is no per-tensor scale.
    Index length, inner, block;
    In x;
    Out y, tensorScale;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        math::Quantizer local = quantizer;
        if (tensorAmax != nullptr) local.setTensorAmax(*tensorAmax);
        if (tensorScale.exists() && indices.first == 0) tensorScale.set(0, local.tensorScale());
        const Index blocks = ceilDiv(length, block);
        for (const Index item : indices) {
            const Index start = item / inner % blocks * block, count = length - start < block ? length - start : block;
            const Index first = (item / inner / blocks * length + start) * inner + item % inner;
            const auto forEachPack = [&](const auto& work) {
                PackRange{{0, ceilDiv(count, kPackSize), 1}, count}.forEach([&](Span part) {
                    const Span span{first + part.first * inner, part.count};
                    work(span, inner == 1 ? x.load<float>(span) : In::gather<float>(x, span, inner));
                });
            };
            MaxAccumulator<float> largest{0};
            forEachPack([&](Span span, const Pack<float>& values) {
                largest += sumOverLanes(span, [&](Index k) { return finiteMagnitude(values[k]); });
            });
            const float scale = local.scale(largest.value);
            forEachPack([&](Span span, const Pack<float>& values) {
                auto quantized = Pack<float>::of([&](Index k) { return local.quantized(values[k], scale); });
                if (tensorScale.exists()) forEachLane<float>([&](Index k) { quantized[k] /= local.tensorScale(); });
                quantized = y.rounded(quantized);
                if (inner == 1) return y.put(span, quantized);
                forEachLane<float>([&](Index k) {
                    if (k < span.count) y.put(span.first + k * inner, quantized[k]);
                });
            });
        }
    }
};

}  // namespace mantissa::gpu
