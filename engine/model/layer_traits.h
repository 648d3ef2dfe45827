#pragma once

namespace mantissa {

/// A fact about a layer class that code outside the class's own file depends on. A class lists its traits in its
/// catalogue row, and other code asks LayerSpec::has() instead of comparing class names.
///
/// A trait is a promise: code treats a class that lacks one cautiously, even where the fact happens to hold.
enum class LayerTrait {
    // What the layer does to values.

    /// At inference the output holds the input's values in the same order, at most cast or reshaped. The search for a
    /// model's final activation looks through such a layer.
    PassesValuesThrough,
    /// The layer only casts its input and applies its "activation" setting, if it has one.
    ActivationOnly,
    /// The output is a softmax, whatever the settings.
    OutputsProbabilities,
    /// As a model's last layer, it gives logits unless its activation is a softmax or a sigmoid.
    LogitsHead,
    /// In training it normalises by statistics of the batch, which leave out masked samples.
    UsesBatchStatistics,
    /// The input holds ids, which index a table of "input_dim" rows. No cast may round them on their way here.
    LooksUpIds,
    /// One of Keras's merging layers, which combine a list of inputs into one output.
    Merges,
    /// The layer can read another layer's variable in place of its own first one. See tied_weights.h.
    Ties,

    // Sequences.

    /// Given [batch, steps, features], each output step depends only on the same input step, provided that any "axis"
    /// setting names the features. A decoder can feed such a layer one step at a time.
    PerTimeStep,
    /// The layer carries state from step to step, and has the settings of Keras's RNN ("return_sequences",
    /// "return_state" and so on). Wrappers do not count. See LayerSpec::stateCount().
    Recurrent,
    /// The layer reads a sequence both forwards and backwards, so it is never causal.
    ReadsBothDirections,
    /// With "padding" set to "same" and a "kernel_size" above 1, a step sees later steps.
    SamePaddingSeesLaterSteps,
    /// Attention with learnt projections. Its inputs are the query, then optionally the value and the key, and its
    /// output has the query's steps.
    ProjectedAttention,
    /// The output's time axis is new: every step is a copy of the input.
    RepeatsOverTime,

    // Masks.

    /// The first output lines up with the first input, so it inherits that input's mask.
    KeepsMask,
    /// The layer makes a mask by comparing its input with a padding value.
    MasksPaddingValue,

    // Images.

    /// The layer preprocesses or augments images, and so is a stage of the preview.
    Preprocesses,
    /// A preprocessing layer that changes the units of the values, as from bytes to fractions.
    RescalesValues,
    /// The layer at most changes an image's shape. The preview runs it on the way to a later stage, and does not show
    /// it.
    PreviewPassThrough,

    // How Keras 3 treats the class, for import and export.

    /// Keras has neither a layer nor a function that does the same, so the class cannot be exported.
    KerasLacks,
    /// Keras has no layer of this class, only functions in keras.ops.
    KerasOperationOnly,
    /// A KerasOperationOnly class that only adds, removes or reorders axes, and so does not cast integers.
    KerasAxisOperation,
    /// With two inputs, the layer can also be written as the keras.ops function of the same name.
    HasKerasBinaryOperation,
    /// Keras accepts the layer as the "activation" setting of another layer.
    UsableAsKerasActivation,
    /// Keras may drop the mask at this layer, where Mantissa passes it on.
    KerasMayDropMask,
    /// Keras passes the mask on at this layer, where Mantissa drops it.
    OnlyKerasKeepsMask,
    /// Keras removes the masks from the layer's inputs, so that later layers which read them get none.
    KerasStripsInputMasks,
    /// The layer has a mask port here, but Keras's call() takes no mask argument.
    KerasTakesNoMask,
    /// Keras's constructor refuses the "trainable" argument.
    KerasRefusesTrainable,
};

}  // namespace mantissa
