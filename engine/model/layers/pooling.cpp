// Max and average pooling in 1D, 2D and 3D, over a window or global.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"

namespace mantissa {
namespace {

using enum FieldKind;

TensorId pool(Program& program, PoolKind kind, const Window& window, TensorId x, const TensorType& result) {
    const TensorId y = program.add(result);
    const TensorId argmax = kind == PoolKind::Max ? program.add(TensorType::integers(result.shape)) : kNoTensor;
    program.emit(Pool{kind, window, x, y, argmax});
    return y;
}

template <PoolKind Kind, bool IsSequence>
Tensors lowerPooling(LayerCall& call) {
    const TensorId x = inputAsImage(call, IsSequence);
    const auto perAxis = [&](const char* key) {
        return IsSequence ? std::array{int64_t{1}, size1D(call.settings, key)} : call.settings.pair(key);
    };
    const auto size = perAxis("pool_size"), stride = call.settings.has("strides") ? perAxis("strides") : size;
    Window window{{size[0], stride[0]}, {size[1], stride[1]}};
    const Shape shape = padWindow(call.settings, window, call.program.shape(x), IsSequence);
    return {undoImageView(call.program, pool(call.program, Kind, window, x, call.resultType(shape)), IsSequence)};
}

template <PoolKind Kind, bool IsSequence>
Tensors lowerGlobalPooling(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = inputAsImage(call, IsSequence);
    const bool usesMask = IsSequence && (Kind == PoolKind::Average || call.settings.flag("use_mask"));
    const TensorId mask = usesMask ? timeStepMask(call) : kNoTensor;
    const Shape image = program.shape(x), kept{image[0], 1, 1, image[3]};
    TensorId y = kNoTensor;
    if (Kind == PoolKind::Max) {
        const TensorId unmasked = applyMask(program, mask, x, -call.computeFormat().largest());
        // A pool gives the gradient to the first of equal values.
        y = call.tiesShareGradient() ? amax(call.expr(unmasked), {1, 2}).id()
                                     : pool(program, Kind, {{image[1]}, {image[2]}}, unmasked, call.resultType(kept));
        if (mask != kNoTensor) y = applyMask(program, notEqualMask(program, mask, 0, 1), y);
    } else {
        y = (mask == kNoTensor ? mean(call.expr(x), {1, 2}) : call.formulas().maskedMean(call.expr(x), call.expr(mask)))
                .id();
    }
    return {call.settings.flag("keepdims") ? undoImageView(program, y, IsSequence)
                                           : program.view(y, {image[0], image[3]})};
}

/// Sums each window in row-major order. Its depth and its rows are gathered into the rows of one 2D window.
Expr sumVolumeWindows(LayerCall& call, TensorId x, const VolumeWindow& window, const Shape& out) {
    Program& program = call.program;
    const Shape in = program.shape(x);
    const int64_t line = in[3] * in[4], rows = window.plane.rows.size, images = in[0] * out[1] * out[2];
    x = gatherTaps(program, program.view(x, {in[0] * in[1], in[2], 1, line}), window.plane.rows, out[2]);
    x = gatherTaps(program, program.view(x, {in[0], in[1], out[2], rows * line}), window.depth, out[1]);
    const WindowAxis gathered{window.depth.size * rows};
    const TensorId sums = call.result({images, 1, out[3], in[4]});
    program.emit(Pool{PoolKind::Sum,
                      {gathered, window.plane.columns},
                      program.view(x, {images, gathered.size, in[3], in[4]}),
                      sums,
                      kNoTensor,
                      call.computeFormat()});
    return call.expr(sums).view({in[0], out[1], out[2], out[3], in[4]});
}

/// Averages with every partial sum in the compute format, as JAX does. Padding counts towards no average, so each sum
/// is divided by that of a volume of ones.
Expr averageVolumesInSteps(LayerCall& call, TensorId x, const VolumeWindow& window, const Shape& out) {
    const Expr sums = sumVolumeWindows(call, x, window, out);
    if (call.settings.choice("padding") != "same")
        return sums / static_cast<double>(window.depth.size * window.plane.rows.size * window.plane.columns.size);
    const Shape in = call.program.shape(x);
    const TensorId ones = call.program.filled({{1, in[1], in[2], in[3], 1}, call.computeFormat()}, true);
    return sums / sumVolumeWindows(call, ones, window, out);
}

/// Pools each plane, and then pools the planes.
template <PoolKind Kind>
Tensors lowerPooling3D(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = volumeInput(call);
    const Shape in = program.shape(x), size = sizesPerAxis(call.settings, "pool_size", 3);
    VolumeWindow window =
        VolumeWindow::of(size, call.settings.has("strides") ? sizesPerAxis(call.settings, "strides", 3) : size, {});
    const Shape out = window.fit(in, call.settings.choice("padding") == "same");
    if (Kind == PoolKind::Average && !call.intermediateFormat().holds(kFloat32))
        return {averageVolumesInSteps(call, x, window, out).id()};
    const Shape planes{in[0] * in[1], out[2], out[3], in[4]};
    const TensorId pooled = pool(program, Kind, window.plane, volumesAsImages(program, x),
                                 Kind == PoolKind::Max ? call.resultType(planes) : call.intermediateType(planes));
    const TensorId y =
        pool(program, Kind, {window.depth, {}}, program.view(pooled, {in[0], in[1], out[2] * out[3], in[4]}),
             call.resultType({in[0], out[1], out[2] * out[3], in[4]}));
    return {program.view(y, out)};
}

template <PoolKind Kind>
Tensors lowerGlobalPooling3D(LayerCall& call) {
    const Expr x = call.expr(volumeInput(call));
    const Expr y = Kind == PoolKind::Max ? amax(x, {1, 2, 3}) : mean(x, {1, 2, 3});
    return {(call.settings.flag("keepdims") ? y : y.view({x.shape()[0], x.shape()[4]})).id()};
}

}  // namespace

std::vector<LayerSpec> poolingLayers() {
    using enum LayerTrait;
    const Fields window2D{{"pool_size", Pair, 2, "The height and width of the window.", 1},
                          {"strides", Pair, nullptr, "How far the window moves; by default its own size.", 1},
                          paddingField(),
                          dataFormatField()};
    const Fields global{{"keepdims", Flag, false, "Whether height and width stay, as axes of size 1."},
                        dataFormatField()};
    const Fields window1D{size1DField("pool_size", 2, "The length of the window."),
                          size1DField("strides", nullptr, "How far the window moves; by default its own size."),
                          paddingField(), dataFormatField()};
    const Fields overTime{{"keepdims", Flag, false, "Whether time stays, as an axis of size 1."}, dataFormatField()};
    const Fields useMask{{"use_mask", Flag, true, "Whether masked steps are left out. In Keras they are not."}};
    const std::vector<Shape> image{{5, 6, 3}}, sequence{{6, 3}};
    using enum PoolKind;
    return {
        {.className = "MaxPooling2D",
         .summary = "Keeps the largest value of each window.",
         .fields = window2D,
         .lower = lowerPooling<Max, false>,
         .exampleInputs = image},
        {.className = "AveragePooling2D",
         .summary = "Averages each window.",
         .fields = window2D,
         .lower = lowerPooling<Average, false>,
         .exampleInputs = image},
        {.className = "GlobalMaxPooling2D",
         .summary = "Keeps each channel's largest value.",
         .fields = global,
         .lower = lowerGlobalPooling<Max, false>,
         .exampleInputs = image},
        {.className = "GlobalAveragePooling2D",
         .summary = "Averages each channel.",
         .fields = global,
         .lower = lowerGlobalPooling<Average, false>,
         .exampleInputs = image},
        {.className = "MaxPooling1D",
         .summary = "Keeps the largest value of each stretch of time.",
         .fields = window1D,
         .lower = lowerPooling<Max, true>,
         .exampleInputs = sequence},
        {.className = "AveragePooling1D",
         .summary = "Averages each stretch of time.",
         .fields = window1D,
         .lower = lowerPooling<Average, true>,
         .exampleInputs = sequence},
        {.className = "GlobalMaxPooling1D",
         .summary = "Keeps each feature's largest value over time.",
         .fields = overTime + useMask,
         .lower = lowerGlobalPooling<Max, true>,
         .exampleInputs = sequence,
         .ports = maskablePorts(),
         .traits = {KerasTakesNoMask}},
        {.className = "GlobalAveragePooling1D",
         .summary = "Averages each feature over the steps that are not masked.",
         .fields = overTime,
         .lower = lowerGlobalPooling<Average, true>,
         .exampleInputs = sequence,
         .ports = maskablePorts()},
    };
}

std::vector<LayerSpec> pooling3DLayers() {
    const Fields window{{"pool_size", Sizes, 2, "The depth, height and width of the window.", 1},
                        {"strides", Sizes, nullptr, "How far the window moves; by default its own size.", 1},
                        paddingField(),
                        dataFormatField()};
    const Fields global{{"keepdims", Flag, false, "Whether depth, height and width stay, as axes of size 1."},
                        dataFormatField()};
    const std::vector<Shape> volume{{4, 3, 4, 2}};
    return {
        {.className = "MaxPooling3D",
         .summary = "Keeps the largest value of each block of a volume.",
         .fields = window,
         .lower = lowerPooling3D<PoolKind::Max>,
         .exampleInputs = volume},
        {.className = "AveragePooling3D",
         .summary = "Averages each block of a volume.",
         .fields = window,
         .lower = lowerPooling3D<PoolKind::Average>,
         .exampleInputs = volume},
        {.className = "GlobalMaxPooling3D",
         .summary = "Keeps each channel's largest value in a volume.",
         .fields = global,
         .lower = lowerGlobalPooling3D<PoolKind::Max>,
         .exampleInputs = volume},
        {.className = "GlobalAveragePooling3D",
         .summary = "Averages each channel of a volume.",
         .fields = global,
         .lower = lowerGlobalPooling3D<PoolKind::Average>,
         .exampleInputs = volume},
    };
}

}  // namespace mantissa
