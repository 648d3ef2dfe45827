#include <numeric>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Softmax& op) const {
    return [isLog = op.isLog, width = shape(op.x).back(), x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        parallelRanges(x.size(), width, [&](int64_t, Range row) {
            const float* const in = x.read(at, row, 0);
            float* const out = y.outputBuffer(at, row, 1);
            const float maximum = *std::max_element(in, in + width);
            float* const exponentials = isLog ? scratch(2, width) : out;
            forEach(width, [=](int64_t i) { exponentials[i] = math::exp(in[i] - maximum); });
            const auto total = static_cast<float>(std::reduce(exponentials, exponentials + width, 0.0));
            if (isLog) {
                forEach(width, [=, logTotal = std::log(total)](int64_t i) { out[i] = in[i] - maximum - logTotal; });
            } else {
                forEach(width, [=](int64_t i) { out[i] /= total; });
            }
            y.write(at, row, out);
        });
    };
}

Executable KernelFactory::operator()(const SoftmaxGrad& op) const {
    return [isLog = op.isLog, width = shape(op.y).back(), y = accessor(op.y), dy = accessor(op.dy),
            dx = accessor(op.dx)](Addresses at) {
        parallelRanges(y.size(), width, [&](int64_t, Range row) {
            const float* const probability = y.read(at, row, 0);
            const float* const gradient = dy.read(at, row, 1);
            float* const out = dx.outputBuffer(at, row, 2);
            if (isLog) {
                const auto total = static_cast<float>(std::reduce(gradient, gradient + width, 0.0));
                forEach(width, [=](int64_t i) { out[i] = gradient[i] - math::exp(probability[i]) * total; });
                return dx.write(at, row, out);
            }
            const auto dot = static_cast<float>(std::transform_reduce(probability, probability + width, gradient, 0.0));
            forEach(width, [=](int64_t i) { out[i] = probability[i] * (gradient[i] - dot); });
            dx.write(at, row, out);
        });
    };
}

}  // namespace mantissa::cpu
