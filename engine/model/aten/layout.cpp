// The ATen operations that only move values. The reader writes each of PyTorch's views as the first five of them.

#include <algorithm>
#include <numeric>

#include "engine/model/aten/aten_call.h"
#include "engine/model/layers/layer_helpers.h"
#include "engine/ops/indexing.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// The elements along an axis that Python's start:end:step names.
struct SliceRange {
    size_t axis;
    int64_t start, length, step;

    SliceRange(const AtenCall& call, const AtenTensor& x)
        : axis(call.axis("dim", x.rank(), 0)), step(call.integer("step", 1)) {
        const int64_t size = x.size(axis);
        const auto bounded = [&](int64_t index) {
            return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
        };
        if (step < 1) refuse("its step is {}, but must be positive.", step);
        start = bounded(call.integer("start", 0));
        length = (bounded(call.integer("end", size)) - start + step - 1) / step;
    }
};

AtenTensor slicedPart(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const SliceRange range(call, x);
    return x.sliced(range.axis, range.start, range.length, range.step);
}

/// Returns x with a slice replaced, which is what a write through a view of that slice leaves.
AtenTensor withSliceReplaced(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const auto [axis, start, length, step] = SliceRange(call, x);
    const AtenTensor part = call.tensor("src").castLike(x.type()).expanded(x.sliced(axis, start, length, step).shape());
    const int64_t size = x.size(axis);
    if (step > 1) {
        std::vector<double> positions(size);
        std::iota(positions.begin(), positions.end(), 0);
        for (int64_t i = 0; i < length; ++i) positions[start + i * step] = static_cast<double>(size + i);
        return takenAt(concatenated({x, part}, axis), axis, positions);
    }
    AtenTensors parts{part};
    if (start > 0) parts.insert(parts.begin(), x.sliced(axis, 0, start));
    if (start + length < size) parts.push_back(x.sliced(axis, start + length, size - start - length));
    return concatenated(parts, axis);
}

AtenTensors promotedParts(const AtenCall& call, AtenTensors parts) {
    std::vector<AtenOperand> operands;
    for (const AtenTensor& part : parts) operands.push_back({part});
    const TensorType type = resultTypeOf(call, operands);
    for (AtenTensor& part : parts) part = part.castLike(type);
    return parts;
}

AtenTensor joinedParts(AtenCall& call) {
    const AtenTensors parts = promotedParts(call, call.tensors("tensors"));
    return concatenated(parts, call.axis("dim", parts.front().rank(), 0));
}

AtenTensor stackedParts(AtenCall& call) {
    AtenTensors parts = promotedParts(call, call.tensors("tensors"));
    Shape shape = parts.front().shape();
    const size_t axis = call.axis("dim", shape.size() + 1, 0);
    shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
    for (AtenTensor& part : parts) part = part.reshaped(shape);
    return concatenated(parts, axis);
}

/// Repeats an axis as a whole, or else each of its elements in turn.
AtenTensor repeatedAlong(const AtenTensor& x, size_t axis, int64_t times, bool asWhole) {
    if (times == 1) return x;
    const Shape lines = aroundAxis(x.stored(), x.order().at(axis)).shape();
    Shape spread{lines[0], 1, lines[1], 1, lines[2]}, result = x.stored().shape();
    const AtenTensor source = x.stored().view(spread);
    spread[asWhole ? 1 : 3] = times;
    const Expr copies = source.expanded(spread).dense();
    result[x.order()[axis]] *= times;
    return x.with(copies.view(result));
}

AtenTensor tiled(const AtenCall& call, Shape times) {
    AtenTensor x = call.tensor();
    x = x.withRank(std::max(x.rank(), times.size()));
    times.insert(times.begin(), x.rank() - times.size(), 1);
    for (size_t axis = 0; axis < x.rank(); ++axis) x = repeatedAlong(x, axis, times[axis], true);
    return x;
}

AtenTensor interleaved(AtenCall& call) {
    const AtenTensor given = call.tensor(), x = call.has("dim") ? given : given.reshaped({given.count()});
    std::ignore = call.has("output_size");
    return repeatedAlong(x, call.axis("dim", x.rank(), 0), call.integer("repeats"), false);
}

AtenTensor rolled(AtenCall& call) {
    const AtenTensor given = call.tensor();
    const Shape shifts = call.integers("shifts");
    AxisList axes = call.axes("dims", given.rank());
    AtenTensor x = axes.empty() ? given.reshaped({given.count()}) : given;
    if (axes.empty()) axes = {0};
    for (size_t i = 0; i < axes.size(); ++i) {
        const int64_t size = x.size(axes[i]), shift = (shifts.at(i) % size + size) % size;
        if (shift != 0)
            x = concatenated({x.sliced(axes[i], size - shift, shift), x.sliced(axes[i], 0, size - shift)}, axes[i]);
    }
    return x.reshaped(given.shape());
}

AtenTensor flipped(AtenCall& call) {
    AtenTensor x = call.tensor();
    for (const size_t axis : call.axes("dims", x.rank()))
        x = x.with(slice(x.stored(), x.order()[axis], x.size(axis) - 1, x.size(axis), -1));
    return x;
}

AtenTensor paddedFromItself(const AtenTensor& x, size_t axis, int64_t before, int64_t after, const std::string& mode) {
    const int64_t size = x.size(axis);
    if (mode != "reflect" && mode != "replicate" && mode != "circular") refuse("the mode '{}' is not supported.", mode);
    if (std::max(before, after) > (mode == "replicate" ? kMaxWindowExtent : size) || size + before + after < 1)
        refuse("it cannot pad an axis of {} by {} and {}.", size, before, after);
    std::vector<double> positions;
    for (int64_t i = -before; i < size + after; ++i) {
        const int64_t mirrored = i < size ? std::abs(i) : 2 * (size - 1) - i;
        positions.push_back(static_cast<double>(mode == "reflect"    ? mirrored
                                                : mode == "circular" ? (i + size) % size
                                                                     : std::clamp<int64_t>(i, 0, size - 1)));
    }
    return takenAt(x, axis, positions);
}

AtenTensor paddedAxes(AtenCall& call) {
    AtenTensor x = call.tensor();
    const Shape amounts = call.integers("pad");
    const std::string mode = call.text("mode", "constant");
    const double value = call.has("value") ? call.operand("value").numberIn(x.type()) : 0;
    for (size_t i = 0; i < amounts.size(); i += 2) {
        const size_t axis = x.rank() - 1 - i / 2;
        const int64_t before = amounts[i], after = amounts.at(i + 1);
        if (before == 0 && after == 0) continue;
        x = mode == "constant" ? paddedWith(x, axis, before, after, value)
                               : paddedFromItself(x, axis, before, after, mode);
    }
    return x;
}

AtenOperation triangular(bool isLower) {
    return single([=](AtenCall& call) {
        const AtenTensor x = call.tensor();
        const int64_t height = x.size(x.rank() - 2);
        const Expr columns = arange(call.program, x.size(x.rank() - 1)).widened();
        const Expr diagonal = arange(call.program, height).widened().view({height, 1}) + call.real("diagonal", 0);
        return where(apply(PointwiseFunction::LessEqual, isLower ? columns : diagonal, isLower ? diagonal : columns),
                     x.dense(), 0);
    });
}

AtenTensor differences(AtenCall& call) {
    AtenTensors parts{call.tensor()};
    if (call.has("prepend")) parts.insert(parts.begin(), call.tensor("prepend"));
    if (call.has("append")) parts.push_back(call.tensor("append"));
    const size_t axis = call.axis("dim", parts.front().rank(), -1);
    AtenTensor x = concatenated(promotedParts(call, parts), axis);
    for (int64_t left = call.integer("n", 1); left > 0; --left)
        x = x.with(x.sliced(axis, 1, x.size(axis) - 1).stored() - x.sliced(axis, 0, x.size(axis) - 1).stored());
    return x;
}

AtenTensor pixelShuffled(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const int64_t factor = std::clamp<int64_t>(call.integer("upscale_factor"), 1, kMaxWindowExtent);
    Shape shape = x.shape();
    const int64_t height = x.size(x.rank() - 2), width = shape.back(),
                  planes = x.count() / height / width / factor / factor;
    const AtenTensor spread = x.reshaped({planes, factor, factor, height, width}).permuted({0, 3, 1, 4, 2});
    shape.at(x.rank() - 3) /= factor * factor;
    std::tie(shape.end()[-2], shape.back()) = std::pair(height * factor, width * factor);
    return spread.reshaped(shape);
}

AtenTensor pixelUnshuffled(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const int64_t factor = std::clamp<int64_t>(call.integer("downscale_factor"), 1, kMaxWindowExtent);
    Shape shape = x.shape();
    const int64_t height = x.size(x.rank() - 2), width = shape.back();
    const AtenTensor gathered =
        x.reshaped({x.count() / height / width, height / factor, factor, width / factor, factor})
            .permuted({0, 2, 4, 1, 3});
    shape.at(x.rank() - 3) *= factor * factor;
    std::tie(shape.end()[-2], shape.back()) = std::pair(height / factor, width / factor);
    return gathered.reshaped(shape);
}

AtenTensor channelShuffled(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const int64_t groups = std::max<int64_t>(call.integer("groups"), 1);
    return x.reshaped({x.size(0), groups, x.size(1) / groups, x.count() / x.size(0) / x.size(1)})
        .permuted({0, 2, 1, 3})
        .reshaped(x.shape());
}

AtenTensor diagonalOf(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const size_t first = call.axis("dim1", x.rank(), 0), second = call.axis("dim2", x.rank(), 1);
    const int64_t offset = call.integer("offset", 0), rows = x.size(first), columns = x.size(second);
    const AtenTensor matrices = x.permuted(withAxesLast(x.rank(), {first, second}));
    Shape flat = matrices.shape();
    flat.pop_back();
    flat.back() = rows * columns;
    const int64_t top = std::max<int64_t>(-offset, 0), left = std::max<int64_t>(offset, 0);
    return matrices.reshaped(flat).sliced(flat.size() - 1, top * columns + left, std::min(rows - top, columns - left),
                                          columns + 1);
}

}  // namespace

AtenTensor paddedWith(const AtenTensor& x, size_t axis, int64_t before, int64_t after, double value) {
    const int64_t start = std::max<int64_t>(-before, 0);
    AtenTensors parts{x.sliced(axis, start, x.size(axis) - start + std::min<int64_t>(after, 0))};
    const auto border = [&](int64_t length) {
        Shape shape = x.stored().shape();
        shape[x.order()[axis]] = length;
        return x.with(filledWith(x.stored().program(), x.type(), shape, value));
    };
    if (before > 0) parts.insert(parts.begin(), border(before));
    if (after > 0) parts.push_back(border(after));
    return concatenated(parts, axis);
}

AtenOperations atenLayout() {
    using Call = const AtenCall&;
    return {
        {"alias", single([](Call call) { return call.tensor(); })},
        {"view", single([](Call call) { return call.tensor().reshaped(call.integers("size")); })},
        {"expand", single([](Call call) { return call.tensor().expanded(call.integers("size")); })},
        {"permute", single([](Call call) { return call.tensor().permuted(call.axes("dims", call.tensor().rank())); })},
        {"slice", single(slicedPart)},
        {"slice_scatter", single(withSliceReplaced)},
        {"cat", single(joinedParts)},
        {"stack", single(stackedParts)},
        {"repeat", single([](Call call) { return tiled(call, call.integers("repeats")); })},
        {"tile", single([](Call call) { return tiled(call, call.integers("dims")); })},
        {"repeat_interleave", single(interleaved)},
        {"roll", single(rolled)},
        {"flip", single(flipped)},
        {"pad", single(paddedAxes)},
        {"tril", triangular(true)},
        {"triu", triangular(false)},
        {"diagonal", single(diagonalOf)},
        {"diff", single(differences)},
        {"pixel_shuffle", single(pixelShuffled)},
        {"pixel_unshuffle", single(pixelUnshuffled)},
        {"channel_shuffle", single(channelShuffled)},
    };
}

}  // namespace mantissa
