#include "engine/ops/pointwise_operations.h"

#include <algorithm>
#include <map>

#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

/// Merges each axis into the one before it where no input's strides tell them apart, and drops axes of size 1.
void coalesce(Shape& shape, std::vector<PointwiseLoop::Input>& inputs) {
    for (size_t axis = shape.size(); axis-- > 0 && shape.size() > 1;) {
        const auto continues = [&](const PointwiseLoop::Input& input) {
            return input.strides[axis] == input.strides[axis + 1] * shape[axis + 1];
        };
        if (shape[axis] != 1) {
            if (axis + 1 == shape.size() || !std::ranges::all_of(inputs, continues)) continue;
            shape[axis + 1] *= shape[axis];
        }
        const auto erased = static_cast<int64_t>(axis);
        shape.erase(shape.begin() + erased);
        for (PointwiseLoop::Input& input : inputs) input.strides.erase(input.strides.begin() + erased);
    }
}

}  // namespace

FusedPointwise FusedPointwise::of(const Pointwise& op, const std::vector<TensorType>& tensors) {
    FusedPointwise fused{.steps = {op}, .outputs = {op.y}, .shape = tensors[op.y].shape};
    std::ranges::remove_copy(op.operands, std::back_inserter(fused.inputs), kNoTensor);
    return fused;
}

PointwiseLoop::PointwiseLoop(const FusedPointwise& op, const std::vector<TensorType>& tensors)
    : shape(op.shape.empty() ? Shape{1} : op.shape) {
    std::map<TensorId, uint8_t> registers{{kNoTensor, 0}};
    uint8_t next = 0;
    for (const TensorId id : op.inputs) {
        const int64_t size = tensors[id].size();
        inputs.push_back({id, size == 1                     ? Shape(shape.size())
                              : size == elementCount(shape) ? broadcastStrides(shape)
                                                            : broadcastStrides(tensors[id].shape)});
        registers[id] = next++;
    }
    coalesce(shape, inputs);
    for (const auto& [values, y] : op.constants) {
        constants.push_back(tensors[y].format == kFloat64 ? values[0] : roundTo(values[0], tensors[y].format));
        registers[y] = next++;
    }
    const auto add = [&](Formula formula, const std::array<TensorId, 3>& operands, TensorId result) {
        std::ranges::transform(operands, formula.operands.begin(), [&](TensorId id) { return registers.at(id); });
        steps.push_back({formula, result, std::ranges::count(op.outputs, result) > 0});
        registers[result] = next++;
    };
    using Kind = Formula::Kind;
    for (const FusedPointwise::Step& step : op.steps) {
        std::visit(
            Overloaded{
                [&](const Map& map) { add({Kind::Map, map.function}, {map.x, kNoTensor, kNoTensor}, map.y); },
                [&](const MapGrad& map) { add({Kind::MapGrad, map.function}, {map.x, map.dy, kNoTensor}, map.dx); },
                [&](const Pointwise& each) { add({Kind::Pointwise, {}, each.function}, each.operands, each.y); }},
            step);
    }
}

bool computesOnIntegers(const Pointwise& op, const std::vector<TensorType>& tensors) {
    if (op.function == PointwiseFunction::And || op.function == PointwiseFunction::Or) return false;
    const auto values = std::span(op.operands).subspan(op.function == PointwiseFunction::Where ? 1 : 0);
    return std::ranges::any_of(values, [&](TensorId id) { return id != kNoTensor && !tensors[id].isReal(); });
}

}  // namespace mantissa
