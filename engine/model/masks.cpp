#include "engine/model/masks.h"

#include <algorithm>

#include "engine/ops/instruction.h"

namespace mantissa {

TensorId notEqualMask(Program& program, TensorId x, double value, size_t rank) {
    Shape shape = program.shape(x);
    shape.resize(rank);
    if (program.type(x).isReal() && program.format(x) != kFloat64) value = roundTo(value, program.format(x));
    for (const Instruction& instruction : program.instructions) {
        const auto* const earlier = std::get_if<Differs>(&instruction.operation);
        if (earlier == nullptr) continue;
        if (earlier->x == x && earlier->value == value && program.shape(earlier->y) == shape) return earlier->y;
        if (earlier->y == x && value == 0) return notEqualMask(program, earlier->x, earlier->value, rank);
    }
    const TensorId y = program.add(TensorType::integers(shape));
    program.emit(Differs{value, x, y});
    return y;
}

TensorId asMask(Program& program, TensorId x) {
    return notEqualMask(program, x, 0, program.shape(x).size());
}

TensorId combineMasks(Program& program, Combine::Kind kind, const std::vector<TensorId>& masks, const Shape& shape) {
    const auto isFirstAtFullSize = [&](TensorId mask) { return mask == masks.front() && program.shape(mask) == shape; };
    if (std::ranges::all_of(masks, isFirstAtFullSize)) return masks.front();
    std::vector<TensorId> terms;
    terms.reserve(masks.size());
    for (const TensorId mask : masks) terms.push_back(program.cast(mask, kFloat32));
    const TensorId joined = program.add({shape});
    program.emit(Combine{kind, terms, joined});
    return asMask(program, joined);
}

TensorId applyMask(Program& program, TensorId mask, TensorId x, double otherwise) {
    if (mask == kNoTensor) return x;
    const TensorId y = program.addLike(x);
    program.emit(Select{otherwise, mask, x, y});
    return y;
}

}  // namespace mantissa
