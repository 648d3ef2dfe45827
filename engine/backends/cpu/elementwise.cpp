#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelMaker::operator()(const Map& op) const {
    return [function = op.function, x = port(op.x), y = port(op.y)](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            if (function.isIdentity()) return y.write(at, range, in);
            float* const out = y.prepare(at, range, 1);
            applyFunction(function, in, out, range.count);
            y.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const MapGrad& op) const {
    return [function = op.function, x = port(op.x), dy = port(op.dy), dx = port(op.dx)](Addresses at) {
        parallelRanges(dx.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            const float* const given = dy.read(at, range, 1);
            float* const out = dx.prepare(at, range, 2);
            math::withCurve<float>(function, [&](const auto& curve) {
                forEach(range.count, [=](int64_t i) { out[i] = curve.gradient(in[i], given[i]); });
            });
            dx.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const Dropout& op) const {
    return [op, rows = shape(op.x).front(), x = port(op.x), y = port(op.y)](Addresses at) {
        const int64_t width = x.size() / rows;
        const auto boost = static_cast<float>(1 / (1 - op.rate));
        const uint32_t threshold = op.threshold();
        parallelFor(rows, width, [&](int64_t, int64_t row) {
            const RandomKey key = op.rowKey(controlsAt(at, op.controls), row);
            const Range range{row * width, width};
            const float* const in = x.read(at, range, 0);
            float* const out = y.prepare(at, range, 1);
            forEach(width, [=](int64_t i) {
                out[i] = math::gated(key.bits32(static_cast<uint32_t>(i)) < threshold ? 0 : boost, in[i]);
            });
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
