#include "engine/model/channels_first.h"

#include <algorithm>
#include <span>

#include "engine/model/layer_call.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

/// Rotates the last `spatialRank` + 1 axes of x, which hold its channels and its spatial axes, so that the channels
/// come last, or else first. A tensor with too few axes for both, such as a global pool's output, stays as it is.
TensorId moveChannels(const Expr& x, int64_t spatialRank, bool toLast) {
    std::vector<size_t> order = allAxes(x);
    if (spatialRank < 1 || std::ssize(order) < spatialRank + 2) return x.id();
    const std::span moved = std::span(order).last(spatialRank + 1);
    std::ranges::rotate(moved, toLast ? moved.begin() + 1 : moved.end() - 1);
    return transpose(x, order).id();
}

}  // namespace

Tensors LayerCall::lowerChannelsFirst(const LayerSpec& spec) {
    const MaskedTensor first = rawInputs().front();
    const int64_t leadingAxes = spec.has(LayerTrait::Recurrent) ? 2 : 1;
    const int64_t spatialRank = std::ssize(program.shape(first.tensor)) - leadingAxes - 1;
    const bool ignoresMask = spec.hasField("use_mask") && !settings.flag("use_mask");
    if (spec.hasPort(kMaskPort) && !ignoresMask && rawInputs(kMaskPort).empty() && first.mask != kNoTensor &&
        std::ssize(program.shape(first.mask)) > leadingAxes)
        refuse("under channels_first, its input's mask covers the channels. Connect a mask of the steps instead.");
    for (auto& [port, given] : context_.ports) {
        if (port == kMaskPort) continue;
        for (MaskedTensor& input : given) {
            const bool needsCast = rule_.castsInputs && program.type(input.tensor).isReal();
            input.tensor = moveChannels(expr(needsCast ? cast(input.tensor) : input.tensor), spatialRank, true);
            input.shape = program.shape(input.tensor);
        }
    }
    Tensors outputs = within("with its channels moved to the last axis", [&] { return spec.lower(*this); });
    for (TensorId& output : outputs) output = moveChannels(expr(output), spatialRank, false);
    return outputs;
}

}  // namespace mantissa
