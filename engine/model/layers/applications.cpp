// The layers that keras.applications defines for itself.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

Tensors lowerLayerScale(LayerCall& call) {
    const Expr x = call.expr(call.input());
    if (x.shape().size() < 2) refuse("expected [batch, features] but got [batch]. Reshape the input to [1].");
    const TensorId gamma = call.variable(
        {.name = "gamma",
         .shape = {call.settings.integer("projection_dim")},
         .initializer = ClassConfig{"Constant", {{"value", call.settings.real("init_values")}}}.asValue()});
    return {(x * call.expr(gamma)).id()};
}

/// Huang et al., 2016. Keras multiplies by a float32 mask, so in training the output is at least float32.
Tensors lowerStochasticDepth(LayerCall& call) {
    const Expr x = call.expr(call.input());
    const double kept = 1 - call.dropoutRate("drop_path_rate");
    if (!call.training()) return {x.id()};
    Shape perSample(x.shape().size(), 1);
    perSample[0] = x.shape()[0];
    const Expr draws = call.expr(call.draw({Draw::Kind::Uniform, {0, 1}, {0, 1}}, perSample[0], 1)).view(perSample);
    const Expr mask = apply(PointwiseFunction::Less, draws, kept).widened();
    return {(x / kept * mask).id()};
}

Tensors lowerCustomScale(LayerCall& call) {
    const Tensors inputs = call.inputs();
    const Expr shortcut = call.expr(inputs[0]), residual = call.expr(inputs[1]).computedIn(call.intermediateType({}));
    if (shortcut.shape().size() != residual.shape().size()) {
        refuse("its inputs are {} and {}, but must have as many axes as each other.", describeBatched(shortcut.shape()),
               describeBatched(residual.shape()));
    }
    const TensorId y = call.result(broadcastShapes(shortcut.shape(), residual.shape()));
    (shortcut + residual * call.settings.real("scale")).storeIn(y);
    return {y};
}

}  // namespace

std::vector<LayerSpec> applicationLayers() {
    return {
        {.className = "LayerScale",
         .summary = "Multiplies each channel by a learnt factor, as in ConvNeXt.",
         .fields = {required({"init_values", Real, 1e-6, "The first value of each factor."}),
                    required({"projection_dim", Integer, 6, "The number of channels.", 1})},
         .lower = lowerLayerScale,
         .traits = {LayerTrait::PerTimeStep}},
        {.className = "StochasticDepth",
         .summary = "Zeroes a random share of whole samples during training, as in ConvNeXt.",
         .fields = {required({"drop_path_rate", Real, 0.1, "The share that is dropped.", 0, 1}), {"seed", Unsupported}},
         .lower = lowerStochasticDepth,
         .traits = {LayerTrait::PassesValuesThrough, LayerTrait::PerTimeStep}},
        {.className = "CustomScaleLayer",
         .summary = "Adds a multiple of its second input to its first, as in InceptionResNetV2.",
         .fields = {required({"scale", Real, 0.2, "The factor on the second input."})},
         .lower = lowerCustomScale,
         .exampleInputs = {{6}, {6}},
         .ports = {{kMainPort, 2, 2}},
         .traits = {LayerTrait::Merges, LayerTrait::PerTimeStep}},
    };
}

}  // namespace mantissa
