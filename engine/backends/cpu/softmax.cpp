

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// It passes over NaN, which then reaches the whole row through its sum.
float maximumOf(const float* x, int64_t count) {
    return vectorized([=] {
        float maximum = -INFINITY;
#pragma omp simd reduction(max : maximum)
        for (int64_t i = 0; i < count; ++i) maximum = x[i] > maximum ? x[i] : maximum;
        return maximum;
    });
}

template <class Term>
float sumOf(int64_t count, const Term& term) {
    return static_cast<float>(vectorized([=] { return simdSum<double>(count, term); }));
}

}  // namespace

Executable KernelFactory::operator()(const Softmax& op) const {
    return [isLog = op.isLog, width = shape(op.x).back(), x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        parallelRanges(x.size(), width, [&](int64_t, Range row) {
            const float* const in = x.read(at, row, 0);
            float* const out = y.outputBuffer(at, row, 1);
            const float maximum = maximumOf(in, width);
            float* const exponentials = isLog ? scratch(2, width) : out;
            forEach(width, [=](int64_t i) { exponentials[i] = math::exp(in[i] - maximum); });
            const float total = sumOf(width, [=](int64_t i) { return exponentials[i]; });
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
                const float total = sumOf(width, [=](int64_t i) { return gradient[i]; });
                forEach(width, [=](int64_t i) { out[i] = gradient[i] - math::exp(probability[i]) * total; });
                return dx.write(at, row, out);
            }
            const float dot = sumOf(width, [=](int64_t i) { return probability[i] * gradient[i]; });
            forEach(width, [=](int64_t i) { out[i] = probability[i] * (gradient[i] - dot); });
            dx.write(at, row, out);
        });
    };
}

}  // namespace mantissa::cpu
