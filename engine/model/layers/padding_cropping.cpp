// ZeroPadding, Cropping and UpSampling, in 1D and 2D.

#include <cmath>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

/// Returns the setting `key` as margins at the top, bottom, left and right.
std::array<int64_t, 4> marginsOf(const Settings& settings, const char* key) {
    const auto [shape, values] = settings.numberArray(key);
    const bool allIntegers = std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
    if (!allIntegers || (!shape.empty() && shape != Shape{2} && shape != Shape{2, 2}))
        refuse("{} is {}, but must be a whole number, one for each axis, or [[top, bottom], [left, right]].", key,
               settings.value(key).describe());
    std::array<int64_t, 4> margins{};
    for (size_t side = 0; side < margins.size(); ++side)
        margins.at(side) = static_cast<int64_t>(values[side * values.size() / margins.size()]);
    return margins;
}

Tensors lowerZeroPadding2D(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x);
    const auto [top, bottom, left, right] = marginsOf(call.settings, "padding");
    return {padOrCrop(call.program, x, -top, -left, shape[1] + top + bottom, shape[2] + left + right)};
}

Tensors lowerCropping2D(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x);
    const auto [top, bottom, left, right] = marginsOf(call.settings, "cropping");
    if (top + bottom >= shape[1] || left + right >= shape[2])
        refuse("cropping {} leaves nothing of an image of {} x {}.", call.settings.value("cropping").describe(),
               shape[1], shape[2]);
    return {padOrCrop(call.program, x, top, left, shape[1] - top - bottom, shape[2] - left - right)};
}

Tensors lowerUpSampling2D(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x);
    const auto [down, across] = call.settings.pair("size");
    return {resizeImages(call, x, shape[1] * down, shape[2] * across)};
}

/// Pads a sequence if `Sign` is 1, and crops it if -1.
template <int Sign>
Tensors lowerPadOrCrop1D(LayerCall& call) {
    const char* const key = Sign > 0 ? "padding" : "cropping";
    const TensorId x = inputAsImage(call, true);
    const auto [before, after] = call.settings.pair(key);
    const int64_t steps = call.program.shape(x)[2], length = steps + Sign * (before + after);
    if (length < 1)
        refuse("cropping {} leaves nothing of {}.", call.settings.value(key).describe(), counted(steps, "step"));
    return {undoImageView(call.program, padOrCrop(call.program, x, 0, -Sign * before, 1, length), true)};
}

Tensors lowerUpSampling1D(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.sequenceInput();
    const Shape shape = program.shape(x);
    const int64_t times = call.settings.integer("size");
    const TensorId repeated = program.sum({program.view(x, {shape[0], shape[1], 1, shape[2]})},
                                          call.resultType({shape[0], shape[1], times, shape[2]}));
    return {program.view(repeated, {shape[0], shape[1] * times, shape[2]})};
}

}  // namespace

TensorId padOrCrop(Program& program, TensorId x, int64_t top, int64_t left, int64_t height, int64_t width) {
    TensorType type = program.type(x);
    if (top == 0 && left == 0 && height == type.shape[1] && width == type.shape[2]) return x;
    type.shape[1] = height;
    type.shape[2] = width;
    const TensorId y = program.add(type);
    program.emit(Pad{top, left, x, y});
    return y;
}

std::vector<LayerSpec> paddingAndCroppingLayers() {
    using enum LayerTrait;
    const auto margins = [](const char* key, int initial) {
        return Fields{{key, FieldKind::NumberArray, initial,
                       "Pixels on every side; or for each axis; or (top, bottom), (left, right).", 0,
                       static_cast<double>(kMaxElements)},
                      channelsLastField()};
    };
    const std::vector<Shape> image{{4, 5, 2}}, sequence{{5, 2}};
    const char* const ends = "Steps at each end, or at the start and at the end.";
    return {
        {.className = "ZeroPadding2D",
         .summary = "Puts a border of zeros round an image.",
         .fields = margins("padding", 1),
         .lower = lowerZeroPadding2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "Cropping2D",
         .summary = "Cuts the edges off an image.",
         .fields = margins("cropping", 0),
         .lower = lowerCropping2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "UpSampling2D",
         .summary = "Enlarges an image by whole factors.",
         .fields = {{"size", FieldKind::Pair, 2, "The factors on height and width.", 1},
                    interpolationField("nearest"),
                    channelsLastField()},
         .lower = lowerUpSampling2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "ZeroPadding1D",
         .summary = "Puts steps of zeros at the ends of a sequence.",
         .fields = {{"padding", FieldKind::Pair, 1, ends, 0}, channelsLastField()},
         .lower = lowerPadOrCrop1D<1>,
         .exampleInputs = sequence},
        {.className = "Cropping1D",
         .summary = "Cuts the ends off a sequence.",
         .fields = {{"cropping", FieldKind::Pair, 1, ends, 0}},
         .lower = lowerPadOrCrop1D<-1>,
         .exampleInputs = sequence},
        {.className = "UpSampling1D",
         .summary = "Repeats each step of a sequence.",
         .fields = {{"size", FieldKind::Integer, 2, "How many times.", 1}},
         .lower = lowerUpSampling1D,
         .exampleInputs = sequence},
    };
}

}  // namespace mantissa
