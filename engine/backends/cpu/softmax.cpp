#include <numeric>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Softmax& op) const {
    return [width = shape(op.x).back(), x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        parallelRanges(x.size(), width, [&](int64_t, Range row) {
            const float* const in = x.read(at, row, 0);
            float* const out = y.outputBuffer(at, row, 1);
            const float maximum = *std::max_element(in, in + width);
            forEach(width, [=](int64_t i) { out[i] = math::exp(in[i] - maximum); });
            const auto total = static_cast<float>(std::reduce(out, out + width, 0.0));
            forEach(width, [=](int64_t i) { out[i] /= total; });
            y.write(at, row, out);
        });
    };
}

Executable KernelFactory::operator()(const SoftmaxGrad& op) const {
    return [width = shape(op.y).back(), y = accessor(op.y), dy = accessor(op.dy), dx = accessor(op.dx)](Addresses at) {
        parallelRanges(y.size(), width, [&](int64_t, Range row) {
            const float* const probability = y.read(at, row, 0);
            const float* const gradient = dy.read(at, row, 1);
            float* const out = dx.outputBuffer(at, row, 2);
            const auto dot = static_cast<float>(std::transform_reduce(probability, probability + width, gradient, 0.0));
            forEach(width, [=](int64_t i) { out[i] = probability[i] * (gradient[i] - dot); });
            dx.write(at, row, out);
        });
    };
}

}  // namespace mantissa::cpu
