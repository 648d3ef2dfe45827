#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Differs& op) const {
    return [op, x = accessor(op.x), maskSize = tensors_[op.y].size()](Addresses at) {
        const int64_t width = x.size() / maskSize;
        parallelFor(maskSize, width, [&](int64_t, int64_t index) {
            const float* const in = x.read(at, {index * width, width}, 0);
            integersAt(at, op.y)[index] =
                std::any_of(in, in + width, [&](double value) { return value != op.value; }) ? 1 : 0;
        });
    };
}

Executable KernelFactory::operator()(const Select& op) const {
    return [op, x = accessor(op.x), y = accessor(op.y), maskSize = tensors_[op.mask].size()](Addresses at) {
        const int64_t width = x.size() / maskSize;
        parallelFor(maskSize, width, [&](int64_t, int64_t index) {
            const Range range{index * width, width};
            const float* const in = x.read(at, range, 0);
            if (integersAt(at, op.mask)[index] != 0) return y.write(at, range, in);
            float* const out = y.outputBuffer(at, range, 1);
            std::transform(in, in + width, out, [&](float value) { return op.maskedValue(value); });
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
