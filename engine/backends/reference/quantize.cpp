#include "engine/backends/reference/interpreter.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::reference {
namespace {

float finitePeak(const Elements& x, int64_t first, int64_t count, int64_t stride) {
    double peak = 0;
    for (int64_t i = first; i < first + count * stride; i += stride) {
        if (std::isfinite(x[i])) peak = std::max(peak, std::abs(x[i]));
    }
    return static_cast<float>(peak);
}

}  // namespace

void Interpreter::operator()(const Round& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const StepScalars& now = scalars(op.scalars);
    const RandomKey key = op.stepKey(now);
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, x[i], op.rule, key.bits32(static_cast<uint32_t>(op.firstElement(now) + i)));
}

void Interpreter::operator()(const Quantize& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const math::Quantizer quantizer(op.quantization, finitePeak(x, 0, x.size(), 1));
    const int64_t length = x.shape()[1], inner = x.shape()[2];
    const int64_t block = op.quantization.block > 0 ? op.quantization.block : length;
    const float divisor = op.tensorScale == kNoTensor ? 1 : quantizer.tensorScale();
    if (op.tensorScale != kNoTensor) at(op.tensorScale).set(0, divisor);
    for (int64_t line = 0, lines = x.size() / length; line < lines; ++line) {
        for (int64_t start = 0; start < length; start += block) {
            const int64_t first = (line / inner * length + start) * inner + line % inner;
            const int64_t count = std::min(block, length - start);
            const float scale = quantizer.scale(finitePeak(x, first, count, inner));
            for (int64_t i = first; i < first + count * inner; i += inner)
                y.set(i, quantizer.quantized(static_cast<float>(x[i]), scale) / divisor);
        }
    }
}

}  // namespace mantissa::reference
