#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Concat& op) const {
    std::vector<FloatAccessor> parts;
    parts.reserve(op.parts.size());
    for (const TensorId part : op.parts) parts.push_back(accessor(part));
    return [parts, y = accessor(op.y), rows = elementCount(shape(op.y), 0, op.axis)](Addresses at) {
        parallelFor(rows, y.size() / rows, [&](int64_t, int64_t row) {
            int64_t next = y.size() / rows * row;
            for (const FloatAccessor& part : parts) {
                const int64_t width = part.size() / rows;
                y.write(at, {next, width}, part.read(at, {row * width, width}, 0));
                next += width;
            }
        });
    };
}

Executable KernelFactory::operator()(const Slice& op) const {
    const Shape& whole = shape(op.x);
    const int64_t rows = elementCount(whole, 0, op.axis);
    const int64_t inner = elementCount(whole, op.axis + 1, whole.size());
    return [op, rows, inner, x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const int64_t width = y.size() / rows;
        parallelFor(rows, width, [&](int64_t, int64_t row) {
            const Range range{row * width, width};
            const float* const in =
                x.read(at, {x.size() / rows * row + op.start * inner, (width - inner) * op.step + inner}, 0);
            if (op.step == 1) return y.write(at, range, in);
            float* const out = y.outputBuffer(at, range, 1);
            for (int64_t i = 0; i < width; i += inner) std::copy_n(in + i * op.step, inner, out + i);
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Transpose& op) const {
    const StridedView source = transposedView(op, shape(op.x));
    return [start = source.start, strides = source.strides, result = shape(op.y), x = accessor(op.x),
            y = accessor(op.y)](Addresses at) {
        if (strides.back() == 1) {
            return parallelRanges(y.size(), result.back(), [&](int64_t, Range range) {
                y.write(at, range, x.read(at, {start + stridedOffset(range.first, result, strides), range.count}, 0));
            });
        }
        const float* const in = x.read(at, {0, x.size()}, 0) + start;
        parallelRanges(y.size(), result.back(), [&](int64_t, Range range) {
            const float* const line = in + stridedOffset(range.first, result, strides);
            float* const out = y.outputBuffer(at, range, 1);
            for (int64_t i = 0; i < range.count; ++i) out[i] = line[i * strides.back()];
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
