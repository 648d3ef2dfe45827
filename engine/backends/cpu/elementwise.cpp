#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Constant& op) const {
    return [values = std::vector<float>(op.values.begin(), op.values.end()), y = accessor(op.y)](Addresses at) {
        y.write(at, {0, y.size()}, values.data());
    };
}

Executable KernelFactory::castFromIntegers(const Map& op) const {
    return [op, type = tensors_[op.y], y = accessor(op.y)](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            constexpr int32_t kMaxExactInteger = 1 << 24;
            const int32_t* const in = integersAt(at, op.x) + range.first;
            float* const out = y.outputBuffer(at, range, 0);
            forEach(range.count, [=](int64_t i) { out[i] = static_cast<float>(in[i]); });
            y.write(at, range, out);
            // An integer beyond 2^24 was rounded twice, to float and then to y's format, so convert it again directly.
            for (int64_t i = 0; i < range.count; ++i) {
                if (in[i] > kMaxExactInteger || in[i] < -kMaxExactInteger)
                    Elements(type, at[op.y]).set(range.first + i, in[i]);
            }
        });
    };
}

Executable KernelFactory::operator()(const Map& op) const {
    if (!tensors_[op.x].isReal()) return castFromIntegers(op);
    return [function = op.function, x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            if (function.isIdentity()) return y.write(at, range, in);
            float* const out = y.outputBuffer(at, range, 1);
            applyFunction(function, in, out, range.count, {x.hintAfter(at, range), y.hintAfter(at, range)});
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const MapGrad& op) const {
    return [function = op.function, x = accessor(op.x), dy = accessor(op.dy), dx = accessor(op.dx)](Addresses at) {
        parallelRanges(dx.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            const float* const gradient = dy.read(at, range, 1);
            float* const out = dx.outputBuffer(at, range, 2);
            applyGradient(function, in, gradient, out, range.count,
                          {x.hintAfter(at, range), dy.hintAfter(at, range), dx.hintAfter(at, range)});
            dx.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Dropout& op) const {
    const int64_t rows = shape(op.x).front(), width = tensors_[op.x].size() / rows;
    std::vector<uint32_t> counters(op.shared.rank == 0 ? 0 : width);
    for (uint32_t i = 0; i < counters.size(); ++i) counters[i] = op.shared.counterFor(i);
    return [op, rows, width, counters, x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const auto keepScale = static_cast<float>(op.keepScale());
        const uint32_t threshold = op.threshold();
        parallelFor(rows, width, [&](int64_t, int64_t row) {
            const RandomKey key = op.rowKey(stepScalarsAt(at, op.scalars), row);
            const Range range{row * width, width};
            const float* const in = x.read(at, range, 0);
            float* const out = y.outputBuffer(at, range, 1);
            const auto drop = [=](int64_t i, uint32_t counter) {
                out[i] = math::gatedMultiply(key.bits32(counter) < threshold ? 0 : keepScale, in[i]);
            };
            if (counters.empty()) {
                forEach(width, [=](int64_t i) { drop(i, static_cast<uint32_t>(i)); });
            } else {
                forEach(width, [=, counter = counters.data()](int64_t i) { drop(i, counter[i]); });
            }
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Round& op) const {
    return [op, x = accessor(op.x), y = accessor(op.y, op.rule)](Addresses at) {
        const StepScalars& scalars = stepScalarsAt(at, op.scalars);
        const RandomKey key = op.stepKey(scalars);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            float* const out = y.outputBuffer(at, range, 1);
            std::copy_n(x.read(at, range, 0), range.count, out);
            y.writeByRule(at, range, out, key, op.firstElement(scalars) + range.first);
        });
    };
}

}  // namespace mantissa::cpu
