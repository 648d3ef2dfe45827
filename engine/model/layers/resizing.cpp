// Resizing and CenterCrop.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

constexpr Names<Filter, 5> kFilters{"interpolation",
                                    {{{Filter::Nearest, "nearest"},
                                      {Filter::Bilinear, "bilinear"},
                                      {Filter::Bicubic, "bicubic"},
                                      {Filter::Lanczos3, "lanczos3"},
                                      {Filter::Lanczos5, "lanczos5"}}}};

TensorId resampleImages(LayerCall& call, TensorId x, const Shape& wanted, const ResampleOptions& how) {
    Program& program = call.program;
    requireWithinLimits(wanted);
    Shape shape = program.shape(x);
    // Resample one axis at a time. The vertical pass blends whole rows and is the faster, so it runs while the image
    // has the more rows.
    for (const size_t axis : wanted[1] > shape[1] ? std::array{2, 1} : std::array{1, 2}) {
        if (shape[axis] == wanted[axis]) continue;
        const Shape lines{elementCount(shape, 0, axis), shape[axis], elementCount(shape, axis + 1, 4)};
        shape[axis] = wanted[axis];
        const Shape resampledLines{lines[0], shape[axis], lines[2]};
        const TensorId y =
            shape == wanted ? call.result(resampledLines) : program.add({resampledLines, call.accumulatorFormat()});
        program.emit(Resample{how, program.view(x, lines), y});
        x = y;
    }
    return program.view(x, wanted);
}

/// Returns the height that would give the image the settings' aspect ratio at its present width, and the width that
/// would at its present height.
std::array<int64_t, 2> sidesAtAspectRatio(const Settings& settings, const Shape& image) {
    const int64_t height = settings.integer("height"), width = settings.integer("width");
    return {image[2] * height / width, image[1] * width / height};
}

TensorId cropMiddle(Program& program, TensorId x, int64_t height, int64_t width) {
    const Shape shape = program.shape(x);
    return padOrCrop(program, x, (shape[1] - height) / 2, (shape[2] - width) / 2, height, width);
}

TensorId cropToAspectRatio(LayerCall& call, TensorId x) {
    const Shape shape = call.program.shape(x);
    const auto [height, width] = sidesAtAspectRatio(call.settings, shape);
    return cropMiddle(call.program, x, std::clamp<int64_t>(height, 1, shape[1]),
                      std::clamp<int64_t>(width, 1, shape[2]));
}

TensorId padToAspectRatio(LayerCall& call, TensorId x) {
    Program& program = call.program;
    const std::array sides = sidesAtAspectRatio(call.settings, program.shape(x));
    for (const size_t axis : {1U, 2U}) {
        TensorType type = program.type(x);
        const int64_t size = type.shape[axis], margin = (sides.at(axis - 1) - size) / 2;
        if (margin <= 0) continue;
        type.shape[axis] = margin;
        const TensorId bar =
            program.map({Function::Affine, 0, call.settings.real("fill_value")}, program.filled(type, false));
        type.shape[axis] = size + 2 * margin;
        const TensorId y = program.add(type);
        program.emit(Concat{axis, {bar, x, bar}, y});
        return y;
    }
    return x;
}

Tensors lowerResizing(LayerCall& call) {
    const Settings& settings = call.settings;
    const bool crops = settings.flag("crop_to_aspect_ratio"), pads = settings.flag("pad_to_aspect_ratio");
    if (crops && pads) refuse("it cannot both crop and pad to the aspect ratio. Turn one of them off.");
    TensorId x = call.imageInput();
    if (crops) x = cropToAspectRatio(call, x);
    if (pads) x = padToAspectRatio(call, x);
    return {resizeImages(call, x, settings.integer("height"), settings.integer("width"), settings.flag("antialias"))};
}

Tensors lowerCenterCrop(LayerCall& call) {
    return {centerCrop(call, call.imageInput())};
}

}  // namespace

Fields heightAndWidthFields() {
    return {required({"height", Integer, 32, "Of the result, in pixels.", 1}),
            required({"width", Integer, 32, "Of the result, in pixels.", 1})};
}

Fields imageLayerFields() {
    return {dataFormatField(), {"bounding_box_format", Ignored}};
}

Field interpolationField(const char* initial) {
    return choiceField("interpolation", initial, "How values between pixels are found.", kFilters.all());
}

TensorId resizeImages(LayerCall& call, TensorId x, int64_t height, int64_t width, bool antialias) {
    const Shape shape = call.program.shape(x);
    return resampleImages(call, x, {shape[0], height, width, shape[3]},
                          {kFilters.parse(call.settings.choice("interpolation")), antialias, call.coordinateFormat()});
}

TensorId centerCrop(LayerCall& call, TensorId x, bool useLargestWindow) {
    const Shape shape = call.program.shape(x);
    const int64_t height = call.settings.integer("height"), width = call.settings.integer("width");
    if (!useLargestWindow && height <= shape[1] && width <= shape[2]) return cropMiddle(call.program, x, height, width);
    return resampleImages(call, cropToAspectRatio(call, x), {shape[0], height, width, shape[3]},
                          {Filter::Bilinear, false, call.coordinateFormat()});
}

std::vector<LayerSpec> resizingLayers() {
    using enum LayerTrait;
    return {
        {.className = "Resizing",
         .summary = "Brings images to one size.",
         .fields = heightAndWidthFields() +
                   Fields{interpolationField("bilinear"),
                          {"antialias", Flag, false, "Whether an image is smoothed as it shrinks."},
                          {"crop_to_aspect_ratio", Flag, false, "Cuts off the edges instead of stretching."},
                          {"pad_to_aspect_ratio", Flag, false, "Adds bars instead of stretching."},
                          {"fill_mode", Unsupported, "constant"},
                          {"fill_value", Real, 0.0, "The value of those bars."}} +
                   imageLayerFields(),
         .lower = lowerResizing,
         .exampleInputs = {{3, 7, 2}},
         .traits = {Preprocesses}},
        {.className = "CenterCrop",
         .summary = "Keeps the middle of each image. One that is too small is enlarged.",
         .fields = heightAndWidthFields() + imageLayerFields(),
         .lower = lowerCenterCrop,
         .exampleInputs = {{5, 7, 2}},
         .traits = {Preprocesses}},
    };
}

}  // namespace mantissa
