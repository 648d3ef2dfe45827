#include <algorithm>

#include "engine/model/layers/families.h"

namespace mantissa {
namespace {

Tensors lowerFlatten(LayerCall& call) {
    const TensorId x = call.movedInput();
    const Shape shape = call.program.shape(x);
    return {call.program.view(x, {shape[0], elementCount(withoutBatch(shape))})};
}

Tensors lowerReshape(LayerCall& call) {
    const TensorId x = call.movedInput();
    const Shape shape = call.program.shape(x), wanted = call.settings.sizes("target_shape");
    const int64_t size = elementCount(withoutBatch(shape));
    Shape target = wanted;
    const auto open = std::ranges::find(target, -1);
    if (open != target.end()) *open = 1;
    requireWithinLimits(target);
    if (open != target.end()) *open = size / std::max<int64_t>(elementCount(target), 1);
    if (elementCount(target) != size) {
        refuse("cannot turn ", describeBatched(shape), ", which has ", size, " values a sample, into ",
               describe(wanted), ".");
    }
    return {call.program.view(x, withBatch(shape[0], target))};
}

Tensors lowerIdentity(LayerCall& call) {
    return {call.movedInput()};
}

}  // namespace

std::vector<LayerSpec> reshapingLayers() {
    const Field target{"target_shape", FieldKind::Sizes, Value::List{-1, 2},
                       "A sample's new shape. One size may be -1.", -1};
    return {
        {"Flatten", "Lays each sample out in one row.", {channelsLastField()}, lowerFlatten, {{2, 3, 2}}},
        {"Reshape", "Gives each sample another shape.", {required(target)}, lowerReshape},
        {.className = "Identity",
         .summary = "Passes its input on, in its own policy's format.",
         .lower = lowerIdentity,
         .keepsMask = true},
    };
}

}  // namespace mantissa
