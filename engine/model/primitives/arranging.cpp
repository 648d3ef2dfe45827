// The primitives that reshape, reorder, join, split, repeat and pad.

#include <numeric>

#include "engine/model/layer_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/indexing.h"

namespace mantissa {
namespace {

Exprs viewed(const PrimitiveCall& call) {
    const Shape wanted = call.settings.sizes("newshape"), given = call.x[0].shape();
    Shape shape = wanted;
    const auto open = std::ranges::find(shape, -1);
    if (open != shape.end()) *open = 1;
    requireWithinLimits(shape);
    if (open != shape.end()) *open = elementCount(given) / std::max<int64_t>(elementCount(shape), 1);
    if (elementCount(shape) != elementCount(given))
        refuse("cannot turn {} into {}.", describe(given), describe(wanted));
    return {call.x[0].view(shape)};
}

Exprs stretched(const PrimitiveCall& call) {
    Shape shape = call.settings.sizes("shape");
    if (!shape.empty() && shape[0] == kDynamicSize) shape[0] = call.layer.rows();
    requireWithinLimits(shape);
    return {broadcastTo(call.x[0], shape)};
}

Exprs swappedAxes(const PrimitiveCall& call) {
    std::vector<size_t> order = allAxes(call.x[0]);
    const size_t first = call.axis("axis1"), second = call.axis("axis2");
    std::swap(order[first], order[second]);
    return {transpose(call.x[0], order)};
}

Exprs movedAxes(const PrimitiveCall& call) {
    const size_t rank = call.x[0].shape().size();
    const std::vector<size_t> from = listedAxes(call.settings, "source", rank),
                              to = listedAxes(call.settings, "destination", rank);
    if (from.size() != to.size()) refuse("source and destination must name equally many axes.");
    std::vector<size_t> order = allAxes(call.x[0]);
    std::erase_if(order, [&](size_t axis) { return std::ranges::count(from, axis) > 0; });
    for (const size_t place : sortedAxes(call.settings, "destination", rank))
        order.insert(order.begin() + static_cast<int64_t>(place), from[std::ranges::find(to, place) - to.begin()]);
    return {transpose(call.x[0], order)};
}

Expr withNewAxis(const Expr& x, size_t axis) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + static_cast<int64_t>(std::min(axis, shape.size())), 1);
    return x.view(shape);
}

Exprs stacked(const PrimitiveCall& call) {
    const size_t axis = normalizedAxis(call.settings.integer("axis"), call.x[0].shape().size() + 1, "axis");
    Exprs parts;
    for (const Expr& part : call.x) {
        if (part.shape() != call.x[0].shape())
            refuse("cannot stack {} and {}.", describe(call.x[0].shape()), describe(part.shape()));
        parts.push_back(withNewAxis(part, axis));
    }
    return {concat(parts, axis)};
}

Exprs equalParts(const Expr& x, size_t axis, int64_t count) {
    const int64_t size = x.shape()[axis];
    if (count < 1 || size % count != 0)
        refuse("cannot split axis {}, of size {}, into {} equal parts.", axis, size, count);
    if (count > static_cast<int64_t>(kMaxNodes)) refuse("{} parts are past the limit of {}.", count, kMaxNodes);
    Exprs parts;
    for (int64_t i = 0; i < count; ++i) parts.push_back(slice(x, axis, i * (size / count), size / count));
    return parts;
}

Exprs splitParts(const PrimitiveCall& call) {
    const size_t axis = call.axis();
    std::vector<int64_t> ends = call.settings.sizes("indices_or_sections");
    if (call.settings.value("indices_or_sections").isNumber()) return equalParts(call.x[0], axis, ends.front());
    const int64_t size = call.x[0].shape()[axis];
    ends.push_back(size);
    Exprs parts;
    for (int64_t start = 0; const int64_t given : ends) {
        const int64_t end = given < 0 ? given + size : given;
        if (end <= start || end > size)
            refuse("indices_or_sections must rise, and lie inside axis {}, of size {}.", axis, size);
        parts.push_back(slice(call.x[0], axis, start, end - start));
        start = end;
    }
    return parts;
}

Exprs unstacked(const PrimitiveCall& call) {
    const size_t axis = call.axis();
    const Shape shape = call.x[0].shape();
    if (call.settings.has("num") && call.settings.integer("num") != shape[axis])
        refuse("num must be the size of axis {}, which is {}.", axis, shape[axis]);
    Exprs parts = equalParts(call.x[0], axis, shape[axis]);
    for (Expr& part : parts) part = part.view(withoutAxes(shape, {axis}));
    return parts;
}

/// Makes an axis `times` as long, by repeating each run of `run` elements along it.
Expr repeatedRuns(const Expr& x, size_t axis, int64_t run, int64_t times) {
    Shape shape = x.shape();
    const int64_t width = run * elementCount(shape, axis + 1, shape.size()), runs = elementCount(shape) / width;
    shape[axis] *= times;
    requireWithinLimits(shape);
    return broadcastTo(x.view({runs, 1, width}), {runs, times, width}).view(shape);
}

Exprs repeated(const PrimitiveCall& call) {
    const auto [x, axis] = call.alongAxisOrFlat();
    const std::vector<int64_t> repeats = call.settings.sizes("repeats");
    if (repeats.empty() || std::ranges::min(repeats) < 0 || std::ranges::max(repeats) == 0)
        refuse("repeats must hold counts, of which one is above 0.");
    if (repeats.size() == 1) return {repeatedRuns(x, axis, 1, repeats[0])};
    if (std::ssize(repeats) != x.shape()[axis])
        refuse("repeats must be one number, or one for each of the {} elements.", x.shape()[axis]);
    Exprs parts;
    for (int64_t i = 0; i < std::ssize(repeats); ++i) {
        if (repeats[i] > 0) parts.push_back(repeatedRuns(slice(x, axis, i, 1), axis, 1, repeats[i]));
    }
    return {concat(parts, axis)};
}

Exprs tiled(const PrimitiveCall& call) {
    const std::vector<int64_t> repeats = call.settings.sizes("repeats");
    if (std::ranges::count(repeats, kDynamicSize) > 0) refuse("repeats must hold no None.");
    Expr x = call.x[0];
    while (x.shape().size() < repeats.size()) x = withNewAxis(x, 0);
    for (size_t axis = x.shape().size() - repeats.size(); const int64_t times : repeats) {
        x = repeatedRuns(x, axis, x.shape()[axis], times);
        ++axis;
    }
    return {x};
}

Exprs flipped(const PrimitiveCall& call) {
    Expr x = call.x[0];
    for (const size_t axis : listedAxes(call.settings, "axis", x.shape().size()))
        x = slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
    return {x};
}

Exprs rolled(const PrimitiveCall& call) {
    const Shape shape = call.x[0].shape();
    const bool isFlat = !call.settings.has("axis");
    Expr x = isFlat ? call.x[0].view({elementCount(shape)}) : call.x[0];
    const std::vector<int64_t> shifts = call.settings.sizes("shift"),
                               axes = isFlat ? std::vector<int64_t>{0} : call.settings.sizes("axis");
    if (shifts.size() != 1 && shifts.size() != axes.size()) refuse("shift must be one number, or one for each axis.");
    for (size_t i = 0; i < axes.size(); ++i) {
        const size_t axis = normalizedAxis(axes[i], x.shape().size(), "axis");
        const int64_t size = x.shape()[axis], shift = (shifts[i % shifts.size()] % size + size) % size;
        if (shift != 0) x = concat({slice(x, axis, size - shift, shift), slice(x, axis, 0, size - shift)}, axis);
    }
    return {x.view(shape)};
}

/// Returns the `width` elements that go before x along the axis, or after it.
Expr margin(const PrimitiveCall& call, const Expr& x, size_t axis, int64_t width, bool isAfter) {
    const std::string& mode = call.settings.choice("mode");
    Shape shape = x.shape();
    const int64_t size = std::exchange(shape[axis], width), skipped = mode == "reflect" ? 1 : 0;
    requireWithinLimits(shape);
    if (mode == "constant") {
        const bool isGiven = call.settings.has("constant_values");
        return broadcastTo(
            isGiven ? constantSetting(x.program(), call.settings, "constant_values", x.resultType({})) : x.scalar(0),
            shape);
    }
    if (width > size - skipped)
        refuse("a {} margin of {} is too wide for axis {}, of size {}.", mode, width, axis, size);
    return slice(x, axis, isAfter ? size - 1 - skipped : width - 1 + skipped, width, -1);
}

Exprs padded(const PrimitiveCall& call) {
    Expr x = call.x[0];
    const auto [listed, widths] = call.settings.numberArray("pad_width");
    const int64_t rank = std::ssize(x.shape()), sides = listed.empty() ? 1 : listed.back(),
                  pairs = listed.size() == 2 ? listed[0] : 1;
    if (listed.size() > 2 || sides > 2 || (pairs != 1 && pairs != rank) ||
        !holdsIntegers(call.settings.value("pad_width")))
        refuse("pad_width must hold a pair of whole numbers for each of the {} axes, or one for all.", rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
        const int64_t first = axis % pairs * sides, before = std::llround(widths[first]),
                      after = std::llround(widths[first + sides - 1]);
        Exprs parts{x};
        if (before > 0) parts.insert(parts.begin(), margin(call, x, axis, before, false));
        if (after > 0) parts.push_back(margin(call, x, axis, after, true));
        x = concat(parts, axis);
    }
    return {x};
}

std::vector<Primitive> reshapingAndJoining() {
    using enum FieldKind;
    const Field axis{"axis", Integer, 0, "The axis, of which the batch is 0."};
    const Config last{{"axis", -1}};
    return {
        {.className = "View",
         .summary = "Gives the whole tensor another shape, as reshape does in NumPy.",
         .compute = viewed,
         .fields = {required({"newshape", Sizes, Value::List{-1, 2, 6}, "With the batch. One size may be -1.", -1})},
         .traits = {LayerTrait::PassesValuesThrough}},
        {.className = "BroadcastTo",
         .summary = "Stretches axes of size 1, and adds axes in front.",
         .compute = stretched,
         .fields = {required({"shape", Sizes, Value::List{1, 4, 3}, "A None in the first place is the batch.", 1})},
         .exampleInputs = {{1, 3}}},
        {.className = "Swapaxes",
         .summary = "Exchanges two axes.",
         .compute = swappedAxes,
         .fields = {required({"axis1", Integer, -1, "One axis."}), required({"axis2", Integer, -2, "The other."})}},
        {.className = "Moveaxis",
         .summary = "Moves some axes, and keeps the order of the others.",
         .compute = movedAxes,
         .fields = {required({"source", Sizes, 1, "The axis or axes that move."}),
                    required({"destination", Sizes, -1, "Where each goes."})}},
        {.className = "Concat",
         .summary = "Joins its inputs along any axis. It heeds no mask.",
         .compute = [](const PrimitiveCall& call) { return Exprs{concat(call.x, call.axis())}; },
         .operands = {},
         .fields = {axis},
         .suggestedSettings = last,
         .exampleInputs = {{4, 3}, {4, 2}},
         .traits = {LayerTrait::PerTimeStep}},
        {.className = "Stack",
         .summary = "Joins its inputs along a new axis.",
         .compute = stacked,
         .operands = {},
         .fields = {axis},
         .suggestedSettings = last,
         .exampleInputs = {{4, 3}, {4, 3}}},
        {.className = "Split",
         .summary = "Cuts its input into parts, each of which is an output.",
         .compute = splitParts,
         .fields = {required({"indices_or_sections", Sizes, 2, "A number of equal parts, or a list of places to cut."}),
                    axis},
         .suggestedSettings = last,
         .exampleInputs = {{3, 4}}},
        {.className = "Unstack",
         .summary = "Makes an output of each element along an axis.",
         .compute = unstacked,
         .fields = {{"num", Integer, nullptr, "The size that the axis must have.", 1}, axis},
         .suggestedSettings = last},
    };
}

std::vector<Primitive> repeatingAndPadding() {
    using enum FieldKind;
    const Value::List none{0, 0};
    return {
        {.className = "Repeat",
         .summary = "Repeats each element along an axis.",
         .compute = repeated,
         .fields = {required({"repeats", Sizes, 2, "How often, for all elements or for each.", 0}),
                    {"axis", Integer, nullptr, "The axis that grows. None flattens the input."}},
         .suggestedSettings = {{"axis", 1}}},
        {.className = "Tile",
         .summary = "Repeats the whole of its input.",
         .compute = tiled,
         .fields = {required({"repeats", Sizes, Value::List{2, 3}, "How often along each of the last axes.", 1})}},
        {.className = "Flip",
         .summary = "Reverses some axes.",
         .compute = flipped,
         .fields = {{"axis", Sizes, nullptr, "The axis or axes. None means all, and the batch too."}},
         .suggestedSettings = {{"axis", 1}}},
        {.className = "Roll",
         .summary = "Shifts elements along some axes. Those that pass the end come round to the start.",
         .compute = rolled,
         .fields = {required({"shift", Sizes, 1, "How far, for all axes or for each."}),
                    {"axis", Sizes, nullptr, "The axis or axes. None rolls the flattened input."}},
         .suggestedSettings = {{"axis", 1}}},
        {.className = "Pad",
         .summary = "Adds margins.",
         .compute = padded,
         .fields = {required({"pad_width", FieldKind::NumberArray, Value::List{none, Value::List{2, 1}, none},
                              "The widths before and after each axis, with the batch.", 0}),
                    choiceField("mode", "constant",
                                "What fills them. symmetric repeats the edge, and reflect does not.",
                                {"constant", "reflect", "symmetric"}),
                    {"constant_values", Real, nullptr, "The value of a constant margin, if not 0."}}},
    };
}

}  // namespace

const std::vector<Primitive>& arrangingPrimitives() {
    static const std::vector<Primitive> all = [] {
        std::vector<Primitive> rows = reshapingAndJoining();
        std::ranges::move(repeatingAndPadding(), std::back_inserter(rows));
        return rows;
    }();
    return all;
}

}  // namespace mantissa
