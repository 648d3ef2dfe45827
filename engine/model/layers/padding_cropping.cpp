// ZeroPadding, Cropping and UpSampling, in 1D, 2D and 3D.

#include <cmath>

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"

namespace mantissa {
namespace {

/// Returns the setting `key` as the margins before and after each spatial axis: in 2D, top, bottom, left and right.
template <int64_t Rank>
std::array<int64_t, 2 * Rank> marginsOf(const Settings& settings, const char* key) {
    const auto [shape, values] = settings.numberArray(key);
    const bool allIntegers = std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
    if (!allIntegers || (!shape.empty() && shape != Shape{Rank} && shape != Shape{Rank, 2}))
        refuse("{} is {}, but must be a whole number, one for each axis, or [{}[top, bottom], [left, right]].", key,
               settings.value(key).describe(), Rank == 3 ? "[front, back], " : "");
    std::array<int64_t, 2 * Rank> margins{};
    for (size_t side = 0; side < margins.size(); ++side)
        margins.at(side) = static_cast<int64_t>(values[side * values.size() / margins.size()]);
    return margins;
}

Tensors lowerZeroPadding2D(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x);
    const auto [top, bottom, left, right] = marginsOf<2>(call.settings, "padding");
    return {padOrCrop(call.program, x, -top, -left, shape[1] + top + bottom, shape[2] + left + right)};
}

Tensors lowerCropping2D(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x);
    const auto [top, bottom, left, right] = marginsOf<2>(call.settings, "cropping");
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

/// Pads volumes if `Sign` is 1, and crops them if -1.
template <int Sign>
Tensors lowerPadOrCrop3D(LayerCall& call) {
    Program& program = call.program;
    const char* const key = Sign > 0 ? "padding" : "cropping";
    const TensorId x = volumeInput(call);
    const std::array margins = marginsOf<3>(call.settings, key);
    const Shape in = program.shape(x);
    Shape out = in;
    for (size_t side = 0; side < margins.size(); ++side) out[1 + side / 2] += Sign * margins.at(side);
    if (std::ranges::min(out) < 1)
        refuse("cropping {} leaves nothing of {}.", call.settings.value(key).describe(), describeBatched(in));
    const TensorId planes =
        padOrCrop(program, volumesAsImages(program, x), -Sign * margins[2], -Sign * margins[4], out[2], out[3]);
    const TensorId stacked = program.view(planes, {in[0], in[1], out[2] * out[3], in[4]});
    return {program.view(padOrCrop(program, stacked, -Sign * margins[0], 0, out[1], out[2] * out[3]), out)};
}

Tensors lowerUpSampling3D(LayerCall& call) {
    const Expr x = call.expr(volumeInput(call));
    const Shape in = x.shape(), times = sizesPerAxis(call.settings, "size", 3);
    const Shape repeated{in[0] * in[1], times[0], in[2], times[1], in[3], times[2], in[4]};
    requireWithinLimits(repeated);
    return {broadcastTo(x.view({in[0] * in[1], 1, in[2], 1, in[3], 1, in[4]}), repeated)
                .view({in[0], in[1] * times[0], in[2] * times[1], in[3] * times[2], in[4]})
                .id()};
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
    const auto margins = [](const char* key, int initial, const char* help) {
        return Fields{{key, FieldKind::NumberArray, initial, help, 0, static_cast<double>(kMaxElements)},
                      dataFormatField()};
    };
    const std::vector<Shape> image{{4, 5, 2}}, sequence{{5, 2}}, volume{{3, 4, 3, 2}};
    const char* const sides = "Pixels on every side; or for each axis; or (top, bottom), (left, right).";
    const char* const faces = "Voxels on every side; or for each axis; or before and after each axis.";
    const char* const ends = "Steps at each end, or at the start and at the end.";
    return {
        {.className = "ZeroPadding2D",
         .summary = "Puts a border of zeros round an image.",
         .fields = margins("padding", 1, sides),
         .lower = lowerZeroPadding2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "Cropping2D",
         .summary = "Cuts the edges off an image.",
         .fields = margins("cropping", 0, sides),
         .lower = lowerCropping2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "UpSampling2D",
         .summary = "Enlarges an image by whole factors.",
         .fields = {{"size", FieldKind::Pair, 2, "The factors on height and width.", 1},
                    interpolationField("nearest"),
                    dataFormatField()},
         .lower = lowerUpSampling2D,
         .exampleInputs = image,
         .traits = {PreviewPassThrough}},
        {.className = "ZeroPadding1D",
         .summary = "Puts steps of zeros at the ends of a sequence.",
         .fields = {{"padding", FieldKind::Pair, 1, ends, 0}, dataFormatField()},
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
        {.className = "ZeroPadding3D",
         .summary = "Puts a border of zeros round a volume.",
         .fields = margins("padding", 1, faces),
         .lower = lowerPadOrCrop3D<1>,
         .exampleInputs = volume},
        {.className = "Cropping3D",
         .summary = "Cuts the faces off a volume.",
         .fields = margins("cropping", 1, faces),
         .lower = lowerPadOrCrop3D<-1>,
         .exampleInputs = volume},
        {.className = "UpSampling3D",
         .summary = "Repeats each voxel of a volume.",
         .fields = {{"size", FieldKind::Sizes, 2, "The factors on depth, height and width.", 1}, dataFormatField()},
         .lower = lowerUpSampling3D,
         .exampleInputs = volume},
    };
}

}  // namespace mantissa
