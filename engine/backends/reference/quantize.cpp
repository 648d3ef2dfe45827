#include "engine/backends/reference/interpreter.h"
#include "engine/ops/fake_quantize.h"

namespace mantissa::reference {
void Interpreter::operator()(const Round& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const StepScalars& now = scalars(op.scalars);
    const RandomKey key = op.stepKey(now);
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, x[i], op.rule, key.bits32(static_cast<uint32_t>(op.firstElement(now) + i)));
}

void Interpreter::operator()(const Quantize& op) const {
    const Elements x = at(op.x), y = at(op.y);
    FakeQuantizeOptions options{.undoesHadamard = op.undoesHadamard, .omitsTensorScale = op.tensorScale != kNoTensor};
    if (op.tensorAmax != kNoTensor) options.tensorAmax = static_cast<float>(at(op.tensorAmax)[0]);
    if (op.scalars != kNoTensor) options.key = op.stepKey(scalars(op.scalars));
    std::vector<float> given(x.size());
    for (int64_t i = 0; i < std::ssize(given); ++i) given[i] = static_cast<float>(x[i]);
    const FakeQuantized result = fakeQuantize(std::move(given), x.shape(), op.quantization, options);
    for (int64_t i = 0; i < std::ssize(result.values); ++i) y.set(i, result.values[i]);
    if (op.tensorScale != kNoTensor) at(op.tensorScale).set(0, result.tensorScale);
}

}  // namespace mantissa::reference
