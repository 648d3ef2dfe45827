// Convolutions: plain and transposed in 1D, 2D and 3D, and depthwise and separable in 1D and 2D.

#include "engine/model/channels_first.h"
#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"

namespace mantissa {
namespace {

using enum FieldKind;

Window windowOf(const Settings& settings, bool isSequence = false) {
    const auto perAxis = [&](const char* key) {
        return isSequence ? std::array{int64_t{1}, size1D(settings, key)} : settings.pair(key);
    };
    const auto size = perAxis("kernel_size"), stride = perAxis("strides"), dilation = perAxis("dilation_rate");
    return {{size[0], stride[0], dilation[0]}, {size[1], stride[1], dilation[1]}};
}

void requireWindowWithinLimit(const Window& window, bool isSequence) {
    for (const WindowAxis& axis : {window.rows, window.columns}) {
        if (std::max(axis.extent(), axis.stride) > kMaxWindowExtent) {
            refuse("its window or stride is past the limit of {} {}.", kMaxWindowExtent,
                   isSequence ? "steps" : "pixels");
        }
    }
}

TensorId declareBias(LayerCall& call, int64_t channels) {
    return call.settings.flag("use_bias") ? call.variable({"bias", {channels}}) : kNoTensor;
}

/// Keras takes a softmax along the last axis of the layer's output, which under channels_first is the width.
TensorId activateFeatures(LayerCall& call, TensorId y) {
    const Settings& settings = call.settings;
    const bool isAlongWidth =
        settings.choice("activation") == "softmax" && settings.choice(kDataFormat) == kChannelsFirst;
    return call.alongAxis(y, call.program.shape(y).size() - (isAlongWidth ? 2 : 1),
                          [&](TensorId moved) { return activate(call, moved); });
}

int64_t checkedGroups(const Settings& settings, int64_t channels) {
    const int64_t filters = settings.integer("filters"), groups = settings.integer("groups");
    if (channels % groups == 0 && filters % groups == 0) return groups;
    refuse("groups is {}, but must divide both the {} input channels and the {} filters.", groups, channels, filters);
}

/// Emits a convolution, reshaping the kernel as needed. `addsBiasAndActivation` is false for the first half of a
/// separable convolution.
TensorId emitConv(LayerCall& call, TensorId x, Window window, int64_t groups, TensorId kernel,
                  bool addsBiasAndActivation, bool isSequence = false) {
    Program& program = call.program;
    const Shape image = program.shape(x);
    Shape features = padWindow(call.settings, window, image, isSequence);
    features[3] = program.type(kernel).size() / (window.rows.size * window.columns.size * image[3] / groups);
    kernel = program.view(kernel, {window.rows.size, window.columns.size, image[3] / groups, features[3]});
    const TensorId bias = addsBiasAndActivation ? declareBias(call, features[3]) : kNoTensor, y = call.result(features);
    program.emit(Conv{Conv::Pass::Forward, window, groups, x, kernel, y, bias});
    return addsBiasAndActivation ? activateFeatures(call, y) : y;
}

template <bool IsSequence>
Tensors lowerConv(LayerCall& call) {
    const Settings& settings = call.settings;
    const TensorId x = inputAsImage(call, IsSequence);
    const int64_t channels = call.program.shape(x)[3], filters = settings.integer("filters"),
                  groups = checkedGroups(settings, channels);
    const Window window = windowOf(settings, IsSequence);
    requireWindowWithinLimit(window, IsSequence);
    const Shape kernelShape{window.rows.size, window.columns.size, channels / groups, filters};
    const TensorId kernel = kernelWithLora(call, {"kernel", IsSequence ? withoutBatch(kernelShape) : kernelShape},
                                           settings.flag("use_bias") ? Shape{filters} : Shape{});
    return {undoImageView(call.program, emitConv(call, x, window, groups, kernel, true, IsSequence), IsSequence)};
}

Tensors lowerConv3D(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = volumeInput(call);
    const int64_t channels = program.shape(x)[4], groups = checkedGroups(call.settings, channels);
    VolumeWindow window = convolutionWindow(call.settings, 3);
    Shape features = window.fit(program.shape(x), call.settings.choice("padding") == "same");
    features[4] = call.settings.integer("filters");
    const TensorId kernel = call.variable(
        {"kernel",
         {window.depth.size, window.plane.rows.size, window.plane.columns.size, channels / groups, features[4]}});
    const TensorId y = convolveVolumes(program, {x, kernel, declareBias(call, features[4]), groups}, window,
                                       call.resultType(features));
    return {program.view(activateFeatures(call, volumesAsImages(program, y)), features)};
}

/// Declares a kernel and views it as 4D. A 1D layer stores its kernel without the height axis.
TensorId declareKernel(LayerCall& call, const char* name, const char* settingPrefix, const Shape& kernelShape,
                       bool isSequence) {
    return call.program.view(call.variable({.name = name,
                                            .shape = isSequence ? withoutBatch(kernelShape) : kernelShape,
                                            .settingPrefix = settingPrefix}),
                             kernelShape);
}

TensorId depthwise(LayerCall& call, const char* kernelName, bool addsBiasAndActivation, bool isSequence) {
    const TensorId x = inputAsImage(call, isSequence);
    const int64_t channels = call.program.shape(x)[3];
    const Window window = windowOf(call.settings, isSequence);
    const Shape kernelShape{window.rows.size, window.columns.size, channels, call.settings.integer("depth_multiplier")};
    return emitConv(call, x, window, channels, declareKernel(call, kernelName, "depthwise", kernelShape, isSequence),
                    addsBiasAndActivation, isSequence);
}

template <bool IsSequence>
Tensors lowerDepthwise(LayerCall& call) {
    return {undoImageView(call.program, depthwise(call, "kernel", true, IsSequence), IsSequence)};
}

template <bool IsSequence>
Tensors lowerSeparable(LayerCall& call) {
    const TensorId filtered = depthwise(call, "depthwise_kernel", false, IsSequence);
    const Shape kernelShape{1, 1, call.program.shape(filtered)[3], call.settings.integer("filters")};
    const TensorId kernel = declareKernel(call, "pointwise_kernel", "pointwise", kernelShape, IsSequence);
    return {undoImageView(call.program, emitConv(call, filtered, {}, 1, kernel, true, IsSequence), IsSequence)};
}

/// A transposed convolution is the input gradient of a forward one. Sets the padding of `axis` to that of the forward
/// convolution, and returns the length of its input, which is this layer's output.
int64_t padTransposedWindow(const Settings& settings, WindowAxis& axis, size_t index, int64_t length) {
    const int64_t extent = axis.extent(), spread = (length - 1) * axis.stride;
    const bool same = settings.choice("padding") == "same", isGiven = settings.has("output_padding");
    if (isGiven && settings.sizes("output_padding").empty())
        refuse("output_padding is [], but must be a whole number.");
    const std::vector<int64_t> extras = isGiven ? settings.sizes("output_padding") : Shape{0};
    const int64_t extra = extras[std::min(index, extras.size() - 1)];
    if (extra < 0 || extra >= axis.stride)
        refuse("output_padding is {}, but must be less than the stride of {}.", extra, axis.stride);
    const int64_t defaultTail = same ? axis.stride : std::max(extent, axis.stride);
    const int64_t result = spread + (isGiven ? (same ? extent % 2 : extent) + extra : defaultTail);
    if (result < 1)
        refuse("with that output_padding, nothing is left of an image {} across.", counted(length, "pixel"));
    const int64_t totalPadding = std::max<int64_t>(0, spread + extent - result);
    axis.padBefore = totalPadding / 2;
    axis.padAfter = totalPadding - axis.padBefore;
    return result;
}

/// Emits a transposed convolution of the images x, with the layer's bias and activation.
TensorId emitTransposedConv(LayerCall& call, TensorId x, const Window& window, TensorId kernel, const Shape& image) {
    Program& program = call.program;
    const TensorId bias = declareBias(call, image[3]);
    TensorId y = bias == kNoTensor ? call.result(image) : program.add(call.intermediateType(image));
    program.emit(Conv{Conv::Pass::ImageGradient, window, 1, y, kernel, x});
    if (bias != kNoTensor) y = program.sum({y, program.view(bias, {1, 1, 1, image[3]})}, call.resultType(image));
    return activateFeatures(call, y);
}

template <bool IsSequence>
Tensors lowerTransposed(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = inputAsImage(call, IsSequence);
    const Shape features = program.shape(x);
    Window window = windowOf(call.settings, IsSequence);
    requireWindowWithinLimit(window, IsSequence);
    const Shape image{features[0], IsSequence ? 1 : padTransposedWindow(call.settings, window.rows, 0, features[1]),
                      padTransposedWindow(call.settings, window.columns, 1, features[2]),
                      call.settings.integer("filters")};
    const TensorId kernel = declareKernel(call, "kernel", "kernel",
                                          {window.rows.size, window.columns.size, image[3], features[3]}, IsSequence);
    return {undoImageView(program, emitTransposedConv(call, x, window, kernel, image), IsSequence)};
}

/// Along the depth, this is a plain convolution by the reversed kernel, of an input with zeros between its planes.
Tensors lowerTransposed3D(LayerCall& call) {
    Program& program = call.program;
    const Settings& settings = call.settings;
    const TensorId x = volumeInput(call);
    const Shape in = program.shape(x);
    auto [depth, plane] = convolutionWindow(settings, 3);
    if (settings.has("output_padding")) sizesPerAxis(settings, "output_padding", 3);
    const Shape out{in[0], padTransposedWindow(settings, depth, 0, in[1]),
                    padTransposedWindow(settings, plane.rows, 1, in[2]),
                    padTransposedWindow(settings, plane.columns, 2, in[3]), settings.integer("filters")};
    requireWithinLimits(out);
    const TensorId kernel = call.variable({"kernel", {depth.size, plane.rows.size, plane.columns.size, out[4], in[4]}});
    const Expr flatKernel = transpose(call.expr(program.reversed(kernel, 0)), {1, 2, 3, 0, 4})
                                .view({plane.rows.size, plane.columns.size, out[4], depth.size * in[4]});

    const int64_t pixels = in[2] * in[3];
    const TensorId spread =
        padOrCrop(program, program.view(x, {in[0] * in[1], 1, pixels, in[4]}), 0, 0, depth.stride, pixels);
    const TensorId taps = gatherTaps(program, program.view(spread, {in[0], in[1] * depth.stride, pixels, in[4]}),
                                     {depth.size, 1, depth.dilation, depth.extent() - 1 - depth.padBefore}, out[1]);
    const TensorId images = program.view(taps, {out[0] * out[1], in[2], in[3], depth.size * in[4]});
    return {program.view(
        emitTransposedConv(call, images, plane, flatKernel.id(), {out[0] * out[1], out[2], out[3], out[4]}), out)};
}

Fields withCausalPadding(Fields fields) {
    *std::ranges::find(fields, "padding", &Field::key) = choiceField(
        "padding", "valid", "'same' pads both ends. 'causal' pads the start, so that no step sees a later one.",
        {"valid", "same", "causal"});
    return fields;
}

constexpr const char* kStridesHelp = "How far the filter moves between outputs.";
constexpr const char* kDilationHelp = "The distance between the filter's taps.";

Field filtersField() {
    return required({"filters", Integer, 4, "The number of output channels.", 1});
}

Field groupsField() {
    return {"groups", Integer, 1, "Splits the channels into sets that are filtered apart.", 1};
}

Fields windowFields2D() {
    return {required({"kernel_size", Pair, 3, "The height and width of each filter.", 1}),
            {"strides", Pair, 1, kStridesHelp, 1},
            paddingField(),
            {"dilation_rate", Pair, 1, kDilationHelp, 1},
            dataFormatField()};
}

Fields windowFields1D() {
    return {required(size1DField("kernel_size", 3, "The length of each filter.")),
            size1DField("strides", 1, kStridesHelp), paddingField(), size1DField("dilation_rate", 1, kDilationHelp),
            dataFormatField()};
}

}  // namespace

Field paddingField() {
    return choiceField("padding", "valid", "'same' pads the edges so that only the stride shrinks the image.",
                       {"valid", "same"});
}

Field dataFormatField() {
    return choiceField(kDataFormat, "channels_last", "Whether the channels come after the spatial axes, or before.",
                       {"channels_last", kChannelsFirst});
}

Fields windowFieldsPerAxis() {
    return {required({"kernel_size", Sizes, 3, "The size of each filter along each axis.", 1}),
            {"strides", Sizes, 1, kStridesHelp, 1},
            paddingField(),
            {"dilation_rate", Sizes, 1, kDilationHelp, 1},
            dataFormatField()};
}

Field size1DField(const char* key, Value initial, const char* help) {
    return {key, Sizes, std::move(initial), help, 1};
}

int64_t size1D(const Settings& settings, const char* key) {
    const std::vector<int64_t> sizes = settings.sizes(key);
    if (sizes.size() == 1 && sizes[0] > 0) return sizes[0];
    refuse("{} is {}, but must be one whole number.", key, settings.value(key).describe());
}

TensorId inputAsImage(LayerCall& call, bool isSequence) {
    if (!isSequence) return call.imageInput();
    const TensorId x = call.sequenceInput();
    const Shape shape = call.program.shape(x);
    return call.program.view(x, {shape[0], 1, shape[1], shape[2]});
}

TensorId undoImageView(Program& program, TensorId image, bool isSequence) {
    const Shape shape = program.shape(image);
    return isSequence ? program.view(image, {shape[0], shape[2], shape[3]}) : image;
}

Shape padWindow(const Settings& settings, Window& window, const Shape& image, bool isSequence) {
    requireWindowWithinLimit(window, isSequence);
    if (settings.choice("padding") == "same") {
        window.rows.padSame(image[1]);
        window.columns.padSame(image[2]);
    }
    if (settings.choice("padding") == "causal") window.columns.padBefore = window.columns.extent() - 1;
    Shape result{image[0], window.rows.outputSize(image[1]), window.columns.outputSize(image[2]), image[3]};
    if (result[1] > 0 && result[2] > 0) return result;
    if (isSequence)
        refuse("its window of {} does not fit {}. Use a smaller one, or padding 'same'.", window.columns.extent(),
               counted(image[2], "step"));
    refuse("its window of {} x {} does not fit an image of {} x {}. Use a smaller one, or padding 'same'.",
           window.rows.extent(), window.columns.extent(), image[1], image[2]);
}

std::vector<LayerSpec> convolution3DLayers() {
    const Fields window = Fields{filtersField()} + windowFieldsPerAxis();
    return {
        {.className = "Conv3D",
         .summary = "Slides learnt filters through a volume.",
         .fields = window + Fields{groupsField()} + kernelAndBiasFields(),
         .lower = lowerConv3D,
         .exampleInputs = {{4, 3, 4, 2}}},
        {.className = "Conv3DTranspose",
         .summary = "Spreads each voxel through learnt filters. A stride enlarges the volume.",
         .fields = window +
                   Fields{{"output_padding", Sizes, nullptr, "Further voxels on each axis, fewer than the stride.", 0},
                          {"groups", Unsupported, 1}} +
                   kernelAndBiasFields(),
         .lower = lowerTransposed3D,
         .exampleInputs = {{2, 1, 2, 2}}},
    };
}

std::vector<LayerSpec> convolutionLayers() {
    using enum LayerTrait;
    const Field filters = filtersField(), groups = groupsField();
    const Fields window2D = windowFields2D(), window1D = windowFields1D();
    const Fields depthwiseFields = Fields{{"depth_multiplier", Integer, 1, "Filters for each input channel.", 1}} +
                                   kernelAndBiasFields("depthwise");
    const Fields pointwiseFields = variableFields("pointwise", "glorot_uniform");
    // Keras saves these with layers that have no use for them.
    const Fields unused{{"groups", Ignored},
                        {"kernel_initializer", Ignored},
                        {"kernel_regularizer", Ignored},
                        {"kernel_constraint", Ignored}};
    const std::vector<Shape> image{{5, 6, 2}}, sequence{{6, 2}};
    return {
        {.className = "Conv2D",
         .summary = "Slides learnt filters over an image.",
         .fields = Fields{filters} + window2D + Fields{groups} + kernelAndBiasFields() + loraFields(),
         .lower = lowerConv<false>,
         .exampleInputs = image},
        {.className = "DepthwiseConv2D",
         .summary = "Filters each channel of an image by itself.",
         .fields = window2D + depthwiseFields + unused,
         .lower = lowerDepthwise<false>,
         .exampleInputs = image},
        {.className = "SeparableConv2D",
         .summary = "Filters each channel by itself, and then mixes the channels.",
         .fields = Fields{filters} + window2D + depthwiseFields + pointwiseFields + unused,
         .lower = lowerSeparable<false>,
         .exampleInputs = image},
        {.className = "Conv2DTranspose",
         .summary = "Spreads each pixel through learnt filters. A stride enlarges the image.",
         .fields = Fields{filters} + window2D +
                   Fields{{"output_padding", Pair, nullptr, "Further rows and columns, fewer than the stride.", 0},
                          {"groups", Unsupported, 1}} +
                   kernelAndBiasFields(),
         .lower = lowerTransposed<false>,
         .exampleInputs = image},
        {.className = "Conv1D",
         .summary = "Slides learnt filters along a sequence.",
         .fields =
             Fields{filters} + withCausalPadding(window1D) + Fields{groups} + kernelAndBiasFields() + loraFields(),
         .lower = lowerConv<true>,
         .exampleInputs = sequence,
         .traits = {SamePaddingSeesLaterSteps}},
        {.className = "DepthwiseConv1D",
         .summary = "Filters each feature of a sequence by itself.",
         .fields = window1D + depthwiseFields + unused,
         .lower = lowerDepthwise<true>,
         .exampleInputs = sequence},
        {.className = "SeparableConv1D",
         .summary = "Filters each feature of a sequence by itself, and then mixes the features.",
         .fields = Fields{filters} + withCausalPadding(window1D) + depthwiseFields + pointwiseFields + unused,
         .lower = lowerSeparable<true>,
         .exampleInputs = sequence},
        {.className = "Conv1DTranspose",
         .summary = "Spreads each step through learnt filters. A stride lengthens the sequence.",
         .fields = Fields{filters} + window1D +
                   Fields{{"output_padding", Sizes, nullptr, "Further steps, fewer than the stride.", 0},
                          {"groups", Unsupported, 1}} +
                   kernelAndBiasFields(),
         .lower = lowerTransposed<true>,
         .exampleInputs = sequence},
    };
}

}  // namespace mantissa
