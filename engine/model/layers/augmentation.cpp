// The layers that augment images at random in training (RandomFlip, RandomCrop, RandomZoom and so on), and
// GaussianNoise.

#include <cmath>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

constexpr Names<FillMode, 4> kFillModes{"fill_mode",
                                        {{{FillMode::Reflect, "reflect"},
                                          {FillMode::Wrap, "wrap"},
                                          {FillMode::Nearest, "nearest"},
                                          {FillMode::Constant, "constant"}}}};

Draw::Parameters drawParameters(double low, double high) {
    return {static_cast<float>(low), static_cast<float>(high)};
}

Draw::Parameters intervalToDrawFrom(const Settings& settings, const char* key, double scale = 1) {
    const auto [low, high] = settings.interval(key);
    return drawParameters(low * scale, high * scale);
}

std::string formatDecimal(double value, int digits = 1) {
    return fmt::format("{:.{}f}", value, digits);
}

std::string describeFlip(double vertical, double horizontal) {
    if (vertical != 0) return horizontal != 0 ? "flipped both ways" : "upside down";
    return horizontal != 0 ? "mirrored" : "not flipped";
}

std::string describeCrop(double top, double left) {
    return fmt::format("from x {:g}, y {:g}", left, top);
}

std::string describeShift(double down, double right) {
    return fmt::format("{:.1f} px {}, {:.1f} px {}", std::abs(right), right < 0 ? "left" : "right", std::abs(down),
                       down < 0 ? "up" : "down");
}

std::string describeZoom(double vertical, double horizontal) {
    const auto times = [](double factor) { return "×" + formatDecimal(1 / (1 + factor), 2); };
    return vertical == horizontal ? "zoom " + times(vertical)
                                  : fmt::format("zoom {} across, {} down", times(horizontal), times(vertical));
}

std::string describeRotation(double turns, double) {
    return formatDecimal(360 * std::abs(turns)) + (turns < 0 ? "° clockwise" : "° anticlockwise");
}

std::string describeBrightness(double change, double) {
    return fmt::format("{} by {:.3g}", change < 0 ? "darker" : "brighter", std::abs(change));
}

std::string describeContrast(double factor, double) {
    return "contrast ×" + formatDecimal(factor, 2);
}

TensorId drawPerImage(LayerCall& call, TensorId images, const Draw& how, int64_t count,
                      decltype(AugmentationDraws::describe) describe) {
    const TensorId amounts = call.draw(how, call.program.shape(images)[0], count);
    call.recordDraws(amounts, describe);
    return amounts;
}

Tensors emitWarp(LayerCall& call, TensorId x, const WarpOptions& how, TensorId amounts, const Shape& shape) {
    const TensorId y = call.result(shape);
    call.program.emit(Warp{how, amounts, x, y});
    return {y};
}

/// Warps x, with the layer's interpolation and fill settings.
Tensors warpWithSettings(LayerCall& call, TensorId x, WarpOptions::Kind kind, TensorId amounts) {
    const Settings& settings = call.settings;
    const WarpOptions how{kind, settings.choice("interpolation") == "bilinear",
                          kFillModes.parse(settings.choice("fill_mode")), settings.real("fill_value"),
                          call.coordinateFormat()};
    return emitWarp(call, x, how, amounts, call.program.shape(x));
}

Tensors flip(LayerCall& call, TensorId x) {
    const auto coinUnless = [&](const char* mode) {
        return drawParameters(0, call.settings.choice("mode") == mode ? 0 : 1);
    };
    const TensorId flips = drawPerImage(
        call, x, {Draw::Kind::UniformInt, coinUnless("horizontal"), coinUnless("vertical")}, 2, describeFlip);
    return emitWarp(call, x, {.kind = WarpOptions::Kind::Flip, .coordinates = call.accumulatorFormat()}, flips,
                    call.program.shape(x));
}

Tensors zoom(LayerCall& call, TensorId x) {
    const bool hasWidthFactor = call.settings.has("width_factor");
    const Draw how{Draw::Kind::Uniform, intervalToDrawFrom(call.settings, "height_factor"),
                   intervalToDrawFrom(call.settings, hasWidthFactor ? "width_factor" : "height_factor")};
    return warpWithSettings(call, x, WarpOptions::Kind::Zoom,
                            drawPerImage(call, x, how, hasWidthFactor ? 2 : 1, describeZoom));
}

Tensors rotate(LayerCall& call, TensorId x) {
    const Draw::Parameters turns = intervalToDrawFrom(call.settings, "factor");
    return warpWithSettings(call, x, WarpOptions::Kind::Rotate,
                            drawPerImage(call, x, {Draw::Kind::Uniform, turns, turns}, 1, describeRotation));
}

Tensors translate(LayerCall& call, TensorId x) {
    const Shape shape = call.program.shape(x);
    const Draw how{Draw::Kind::Uniform,
                   intervalToDrawFrom(call.settings, "height_factor", static_cast<double>(shape[1])),
                   intervalToDrawFrom(call.settings, "width_factor", static_cast<double>(shape[2]))};
    return warpWithSettings(call, x, WarpOptions::Kind::Shift, drawPerImage(call, x, how, 2, describeShift));
}

std::array<double, 2> valueRangeOf(const Settings& settings) {
    if (settings.reals("value_range").size() == 2) return settings.interval("value_range");
    refuse("value_range is {}, but must be the lowest value and the highest.",
           settings.value("value_range").describe());
}

/// Returns the sum of the terms, clipped to the setting "value_range".
Tensors clippedSum(LayerCall& call, const Tensors& terms) {
    const auto [low, high] = valueRangeOf(call.settings);
    const Shape shape = call.program.shape(terms.front());
    const TensorId sum = call.program.sum(terms, call.intermediateType(shape)), y = call.result(shape);
    call.program.emit(Map{{Function::Clip, 0, low, high}, sum, y});
    return {y};
}

/// Returns one uniform draw for each image, as [batch, 1, 1, 1].
TensorId uniformPerImage(LayerCall& call, TensorId x, Draw::Parameters range,
                         decltype(AugmentationDraws::describe) describe) {
    const TensorId amounts = drawPerImage(call, x, {Draw::Kind::Uniform, range, range}, 1, describe);
    return call.program.view(amounts, {call.program.shape(x)[0], 1, 1, 1});
}

Tensors adjustBrightness(LayerCall& call, TensorId x) {
    const auto [low, high] = valueRangeOf(call.settings);
    return clippedSum(call, {x, uniformPerImage(call, x, intervalToDrawFrom(call.settings, "factor", high - low),
                                                describeBrightness)});
}

Tensors adjustContrast(LayerCall& call, TensorId x) {
    Program& program = call.program;
    const auto [less, more] = call.settings.interval("factor");
    const TensorId factor = uniformPerImage(call, x, drawParameters(1 - std::abs(less), 1 + more), describeContrast);
    const Shape shape = program.shape(x);
    const TensorType wide{shape, call.accumulatorFormat()};
    // Widen x first, so that the gradient through the mean is added to the direct one before any rounding.
    x = program.cast(x, call.accumulatorFormat());
    const TensorId mean = program.sum({x}, {{shape[0], 1, 1, shape[3]}, call.accumulatorFormat()},
                                      {1 / static_cast<double>(shape[1] * shape[2])});
    return clippedSum(call, {program.product({program.sum({x, mean}, wide, {1, -1}), factor}, wide), mean});
}

template <Tensors (*Augment)(LayerCall&, TensorId)>
Tensors lowerAugmentation(LayerCall& call) {
    const TensorId x = call.imageInput();
    return call.training() ? Augment(call, x) : Tensors{x};
}

Tensors lowerRandomCrop(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape shape = call.program.shape(x),
                cropShape{shape[0], call.settings.integer("height"), call.settings.integer("width"), shape[3]};
    if (!call.training() || cropShape[1] > shape[1] || cropShape[2] > shape[2])
        return {centerCrop(call, x, call.settings.choice("at_inference") == "largest_window")};
    const auto slack = [&](size_t axis) {
        return drawParameters(0, static_cast<double>(shape[axis] - cropShape[axis]));
    };
    const Draw how{Draw::Kind::UniformInt, slack(1), slack(2), !call.settings.flag("for_each_image")};
    return emitWarp(call, x, {.kind = WarpOptions::Kind::Crop, .coordinates = call.accumulatorFormat()},
                    drawPerImage(call, x, how, 2, describeCrop), cropShape);
}

Tensors lowerGaussianNoise(LayerCall& call) {
    const TensorId x = call.input();
    const Draw::Parameters meanAndStddev = drawParameters(0, call.settings.real("stddev"));
    if (!call.training() || meanAndStddev.second == 0) return {x};
    const Shape shape = call.program.shape(x);
    const TensorId noise =
        call.draw({Draw::Kind::Normal, meanAndStddev, meanAndStddev}, shape[0], elementCount(withoutBatch(shape)));
    return {call.program.sum({x, call.program.view(noise, shape)}, call.resultType(shape))};
}

Field factorField(const char* key, Value initial, const char* help, double min = -1) {
    const bool isRequired = !initial.isNull();
    return {.key = key,
            .kind = Interval,
            .initial = std::move(initial),
            .help = help,
            .min = min,
            .max = 1,
            .required = isRequired};
}

LayerSpec augmentationSpec(const char* className, const char* summary, const Fields& fields,
                           Tensors (*lower)(LayerCall&)) {
    return {.className = className,
            .summary = summary,
            .fields = fields + Fields{seedField()} + imageLayerFields(),
            .lower = lower,
            .exampleInputs = {{5, 7, 2}},
            .traits = {LayerTrait::Preprocesses}};
}

}  // namespace

std::vector<LayerSpec> augmentationLayers() {
    using enum LayerTrait;
    const Fields sampling{
        choiceField("interpolation", "bilinear", "How values between pixels are found.", {"bilinear", "nearest"}),
        choiceField("fill_mode", "reflect", "What lies beyond the edges.", kFillModes.all()),
        {"fill_value", Real, 0.0, "The value there, if it is constant."}};
    const Field values{"value_range", Reals, Value::List{0, 255},
                       "The lowest value and the highest. Results are clipped to them."};
    return {
        augmentationSpec("RandomFlip", "Mirrors half of the images in training.",
                         {choiceField("mode", "horizontal_and_vertical", "Each axis has a coin of its own.",
                                      {"horizontal", "vertical", "horizontal_and_vertical"})},
                         lowerAugmentation<flip>),
        augmentationSpec(
            "RandomCrop", "Cuts a window from a random place in training, and otherwise from the centre.",
            heightAndWidthFields() +
                Fields{{"for_each_image", Flag, false, "In Keras, a whole batch is cut at one place."},
                       choiceField("at_inference", "centre", "Or the largest central window of that shape, resized.",
                                   {"centre", "largest_window"})},
            lowerRandomCrop),
        augmentationSpec(
            "RandomZoom", "Zooms in or out in training.",
            Fields{factorField("height_factor", 0.2, "The largest change, or a range. Positive zooms out."),
                   factorField("width_factor", nullptr, "Without it, both axes zoom alike.")} +
                sampling,
            lowerAugmentation<zoom>),
        augmentationSpec(
            "RandomRotation", "Turns images about their centres in training.",
            Fields{
                factorField("factor", 0.1, "The largest angle in full turns, or a range. Positive is anticlockwise.")} +
                sampling,
            lowerAugmentation<rotate>),
        augmentationSpec(
            "RandomTranslation", "Shifts images in training.",
            Fields{factorField("height_factor", 0.1, "The largest share of the height, or a range. Positive is down."),
                   factorField("width_factor", 0.1, "The same across. Positive is to the right.")} +
                sampling,
            lowerAugmentation<translate>),
        augmentationSpec(
            "RandomBrightness", "Lightens or darkens images in training.",
            {factorField("factor", 0.2, "The largest change as a share of the value range, or a range."), values},
            lowerAugmentation<adjustBrightness>),
        augmentationSpec(
            "RandomContrast", "Moves values towards or away from each channel's mean in training.",
            {factorField("factor", 0.2, "The largest change. Two numbers are how far down and how far up.", 0), values},
            lowerAugmentation<adjustContrast>),
        {.className = "GaussianNoise",
         .summary = "Adds noise to every value in training.",
         .fields = {required({"stddev", Real, 0.1, "Its standard deviation.", 0, kFloat32.largest()}), seedField()},
         .lower = lowerGaussianNoise,
         .traits = {PerTimeStep, KeepsMask, Preprocesses}},
    };
}

}  // namespace mantissa
