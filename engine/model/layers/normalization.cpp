// Batch, layer, RMS, group and unit normalisation.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

TensorId batchNormLastAxis(LayerCall& call, TensorId x, TensorId mask) {
    Program& program = call.program;
    const Shape channels{program.shape(x).back()};
    const auto uncast = [&](const char* name, bool trainable) {
        return call.variable({.name = name, .shape = channels, .trainable = trainable, .autocast = false});
    };
    const TensorId gamma = call.settings.flag("scale") ? uncast("gamma", true) : kNoTensor;
    const TensorId beta = call.settings.flag("center") ? uncast("beta", true) : kNoTensor;
    const TensorId movingMean = uncast("moving_mean", false), movingVariance = uncast("moving_variance", false);

    // As in Keras, a frozen layer uses its moving statistics even in training.
    const bool usesBatchStatistics = call.training() && call.trainable();
    BatchNorm op{call.settings.real("epsilon"),
                 usesBatchStatistics,
                 x,
                 movingMean,
                 movingVariance,
                 gamma,
                 beta,
                 program.addLike(x)};
    if (usesBatchStatistics) {
        op.mean = program.add({channels, call.accumulatorFormat()});
        op.variance = program.addLike(op.mean);
        op.mask = mask;
        program.emit(Moments{x, op.mean, op.variance, mask});
        call.updateMovingAverage("moving_mean", op.mean, 1 - call.settings.real("momentum"));
        call.updateMovingAverage("moving_variance", op.variance, 1 - call.settings.real("momentum"));
    }
    program.emit(op);
    return op.y;
}

Tensors lowerBatchNormalization(LayerCall& call) {
    const TensorId x = call.input();
    const size_t axis = call.axis("axis", call.program.shape(x));
    const TensorId mask = call.mask();
    if (mask != kNoTensor && axis < call.program.shape(mask).size())
        refuse("its input is masked along axis {}, so that cannot be the axis of its channels.", axis);
    return {call.alongAxis(x, axis, [&](TensorId moved) { return batchNormLastAxis(call, moved, mask); })};
}

/// Returns the type in which the normalised x is first stored. Where the input was not cast, that is its own format,
/// unless the cast that follows would hide the difference.
TensorType normalizedType(const LayerCall& call, TensorId x) {
    const TensorType given = call.program.type(x);
    return given.format.holds(kFloat32) ? call.resultType(given.shape) : given;
}

/// Lowers LayerNormalization if `SubtractsMean`, else RMSNormalization.
template <bool SubtractsMean>
Tensors lowerLayerOrRmsNormalization(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.input();
    const std::vector<size_t> axes = call.axes("axis", program.shape(x));
    Shape sizes;
    for (const size_t axis : axes) sizes.push_back(program.shape(x)[axis]);
    // Keras reads RMSNormalization's scale in the compute format, and LayerNormalization's as it is stored.
    const auto parameter = [&](const char* name, bool wanted) {
        return wanted ? program.view(call.variable({.name = name, .shape = sizes, .autocast = !SubtractsMean}),
                                     {elementCount(sizes)})
                      : kNoTensor;
    };
    return {applyOverAxes(program, x, axes, [&](TensorId rows) {
        const TensorId gamma =
            SubtractsMean ? parameter("gamma", call.settings.flag("scale")) : parameter("scale", true);
        const TensorId beta = parameter("beta", SubtractsMean && call.settings.flag("center"));
        const TensorId y = program.add(normalizedType(call, rows));
        program.emit(LayerNorm{call.settings.real("epsilon"), SubtractsMean, rows, gamma, beta, y});
        return call.cast(y);
    })};
}

TensorId normalizeGroups(LayerCall& call, TensorId x) {
    Program& program = call.program;
    const Shape shape = program.shape(x);
    const int64_t samples = shape[0], channels = shape.back(), positions = elementCount(shape) / samples / channels;
    const int64_t asked = call.settings.integer("groups"), groups = asked == -1 ? channels : asked;
    if (groups == 0 || channels % groups != 0)
        refuse("groups is {}, but must divide the {}, or be -1 for one each.", asked, counted(channels, "channel"));

    const TensorId planes = program.transpose(program.view(x, {samples, positions, channels}), {0, 2, 1});
    const TensorId rows = program.view(planes, {samples * groups, channels / groups * positions});
    TensorId y = program.add({program.shape(rows), call.accumulatorFormat()});
    program.emit(LayerNorm{call.settings.real("epsilon"), true, rows, kNoTensor, kNoTensor, y});
    y = program.transpose(program.view(y, {samples, channels, positions}), {0, 2, 1});
    const auto parameter = [&](const char* name) {
        return program.view(call.variable({.name = name, .shape = {channels}, .autocast = false}), {1, 1, channels});
    };
    if (call.settings.flag("scale")) y = program.product({y, parameter("gamma")}, program.type(y));
    if (call.settings.flag("center"))
        y = program.sum({y, parameter("beta")}, normalizedType(call, program.view(x, program.shape(y))));
    return program.view(call.cast(y), shape);
}

Tensors lowerGroupNormalization(LayerCall& call) {
    const TensorId x = call.input();
    return {call.alongAxis(x, call.axis("axis", call.program.shape(x)),
                           [&](TensorId moved) { return normalizeGroups(call, moved); })};
}

Tensors lowerUnitNormalization(LayerCall& call) {
    const Expr x = call.expr(call.input());
    return {call.formulas().l2Normalize(x, call.axes("axis", x.shape()), 1e-12).id()};
}

}  // namespace

std::vector<LayerSpec> normalizationLayers() {
    using enum LayerTrait;
    const Field axes{"axis", Sizes, -1, "The axis or axes that are normalised together."},
        center{"center", Flag, true, "Whether a learnt offset, beta, is added."},
        scale{"scale", Flag, true, "Whether a learnt factor, gamma, is applied."};
    return {
        {.className = "BatchNormalization",
         .summary = "Centres and scales each channel over the batch.",
         .fields = Fields{{"axis", Integer, -1, "The axis of the channels."},
                          {"momentum", Real, 0.99, "The share of the moving statistics that each step keeps.", 0, 1},
                          {"epsilon", Real, 1e-3, "Added to the variance.", 0},
                          center,
                          scale,
                          {"moving_mean_initializer", Initializer, "zeros", "The first moving mean."},
                          {"moving_variance_initializer", Initializer, "ones", "The first moving variance."},
                          {"synchronized", Ignored},
                          {"renorm", UnsupportedInTraining, false},
                          {"renorm_clipping", Ignored},
                          {"renorm_momentum", Ignored}} +
                   variableFields("gamma", "ones") + variableFields("beta", "zeros"),
         .lower = lowerBatchNormalization,
         .exampleInputs = {{2, 3, 4}},
         .ports = maskablePorts(),
         .traits = {UsesBatchStatistics, PerTimeStep, KeepsMask}},
        {.className = "LayerNormalization",
         .summary = "Centres and scales the features of each sample or step.",
         .fields = Fields{axes,
                          {"epsilon", Real, 1e-3, "Added to the variance.", 0},
                          center,
                          scale,
                          {"rms_scaling", Unsupported, false}} +
                   variableFields("gamma", "ones") + variableFields("beta", "zeros"),
         .lower = lowerLayerOrRmsNormalization<true>,
         .exampleInputs = {{3, 4}},
         .traits = {PerTimeStep, KeepsMask}},
        {.className = "GroupNormalization",
         .summary = "Centres and scales each sample's channels, a group at a time.",
         .fields = Fields{{"groups", Integer, 32, "How many sets the channels form. -1 gives each its own.", -1},
                          {"axis", Integer, -1, "The axis of the channels."},
                          {"epsilon", Real, 1e-3, "Added to the variance.", 0},
                          center,
                          scale} +
                   variableFields("gamma", "ones") + variableFields("beta", "zeros"),
         .lower = lowerGroupNormalization,
         .exampleInputs = {{2, 3, 32}},
         .traits = {KeepsMask}},
        {.className = "RMSNormalization",
         .summary = "Divides the features of each sample or step by their root mean square.",
         .fields = Fields{axes, {"epsilon", Real, 1e-6, "Added to the mean square.", 0}, keepMaskField()} +
                   variableFields("scale", "ones"),
         .lower = lowerLayerOrRmsNormalization<false>,
         .exampleInputs = {{3, 4}},
         .traits = {PerTimeStep, KeepsMask, KerasMayDropMask}},
        {.className = "UnitNormalization",
         .summary = "Gives the features of each sample or step a length of 1.",
         .fields = {axes},
         .lower = lowerUnitNormalization,
         .exampleInputs = {{3, 4}},
         .traits = {PerTimeStep, KeepsMask}},
    };
}

}  // namespace mantissa
