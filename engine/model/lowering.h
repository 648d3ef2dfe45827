#pragma once

// Lowering turns a Graph and its policies into a Program for the forward pass, with every shape and cast explicit.

#include <set>
#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/ops/array.h"
#include "engine/ops/math/regularizer.h"
#include "engine/ops/program.h"

namespace mantissa {

/// One weight tensor of a lowered model, trainable or not.
struct Variable {
    std::string name;  // "LAYER/WEIGHT"
    std::string layer;
    size_t node;  // The first node that calls the layer.
    TensorType type;
    /// The format in which the layer reads the variable.
    Format readAs;
    Value initializer;
    bool trainable;
    TensorId tensor;
    /// The new value that a layer assigns when the step is committed, as for a moving mean. Not yet rounded to the
    /// variable's format.
    TensorId pending = kNoTensor;
    /// The sublayer under which Keras saves the variable, such as "/cell".
    std::string sublayerPath{};
    /// The shape from which the initialiser computes its fans, if that differs from the variable's.
    Shape fanShape{};
    /// The elements [first, second) start at 1 whatever the initialiser, as for an LSTM's unit_forget_bias.
    std::pair<int64_t, int64_t> onesRange{};

    /// Throws an InputError unless `saved` has the variable's shape.
    void requireFits(const Array& saved) const;
};

/// One regularization term of the loss: a regularizer as the layer's config has it, and the tensor that it acts on.
struct RegularizationTerm {
    Value regularizer;
    std::string setting;  // The key, such as "kernel_regularizer".
    TensorId tensor;
    size_t node;
    double weight = 1;  // 1 / batch size for an activity regularizer.

    /// Returns the parsed regularizer, times `weight`. Throws InputError.
    Regularizer resolved() const;
};

/// What flows along an edge of the graph: a tensor, and its mask if it has one.
struct MaskedTensor {
    TensorId tensor;
    /// Integers, with the shape of the tensor's leading axes. 0 marks a masked position.
    TensorId mask = kNoTensor;
    /// The tensor's shape, with kDynamicSize for each dynamic size (one that the data decides).
    Shape shape{};
    /// If not empty, axis i is axis order[i] of the tensor. Only a PyTorch module's result is stored in another order.
    std::vector<size_t> order{};
    /// False for a module's result that is only a view of its input, or a mask. Probes do not compare it with float32.
    bool isComputed = true;
};

/// A state that a stateful layer keeps from one batch to the next. `next` is its value after the step.
struct CarriedState {
    std::string name;
    size_t node;
    TensorId tensor, next;
};

/// A product under float8 with delayed scaling. Its operands are plain copies, which the planner replaces by quantized
/// ones once it has derived the gradients.
struct Float8Product {
    TensorId input, kernel;
    size_t firstState;  // Where its three scales begin in LoweredModel::scalingState. Each is followed by its history.
    bool isInTraining;

    size_t inputScale() const { return firstState; }
    size_t kernelScale() const { return firstState + 2; }
    size_t gradientScale() const { return firstState + 4; }
};

/// A matmul, a convolution or a recurrence of the forward pass that a recipe could apply to.
struct Product {
    enum class Kind {
        Linear,          // A matmul by a weight, in a layer that torchao and Transformer Engine would convert.
        OfActivations,   // A matmul without a weight, as where a model writes its attention out.
        FusedAttention,  // One of the two inside an Sdpa. They are products only if the recipe includes attention.
        Other,
    };

    size_t node;
    Kind kind;
    double multiplications;
    int64_t depth = 0, outputs = 0;  // Each result sums `depth` terms, and a row of them has `outputs`.
    /// The variable that its weight is only a cast of, or kNoTensor.
    TensorId storedWeight = kNoTensor;
    /// Whether its layer's recipe is to be applied. It is not where Keras's own float8 has been.
    bool isQuantized = false;
    std::optional<Float8Product> kerasFloat8{};
    /// For each OperandTensor with a delayed amax, an index into LoweredModel::amaxHistories.
    std::map<OperandTensor, size_t> histories{};

    bool isCoveredBy(const Recipe& recipe) const;
};

/// The shape of one sample, by input name.
using InputShapes = std::map<std::string, Shape>;

struct NamedTensor {
    std::string name;
    TensorId tensor;
};

/// The random parameters that an augmentation layer drew for each image, [batch, 1 or 2].
struct AugmentationDraws {
    std::string node;
    TensorId tensor;
    /// Describes one image's draw, as in "12.5° clockwise". A single parameter is passed as both arguments.
    std::string (*describe)(double vertical, double horizontal);
};

/// A mistake in the model.
struct Diagnostic {
    std::string layer;  // Empty if the mistake concerns the whole model.
    std::string message;

    std::string describe() const;
};

/// What a model's own loss compares, with the batch as the first axis of each.
struct OwnLossOperands {
    TensorId predictions, targets;
    TensorId mask;  // Of the targets that count, or kNoTensor.
};

/// A model's forward pass under given policies.
struct LoweredModel {
    Program program;
    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> outputs;
    std::vector<Variable> variables;
    std::vector<RegularizationTerm> penalties;
    std::vector<CarriedState> carried;
    /// See scaling_state.h. A step updates those that are `trainable`, though no optimizer does.
    std::vector<Variable> scalingState;
    std::vector<Float8Product> float8Products;
    /// The state of any other delayed scaling: the amax of each of the last steps, the latest first.
    std::vector<Variable> amaxHistories;
    std::vector<Product> products;
    /// The layers in which a recipe has something to quantize.
    std::set<std::string> quantizedLayers;
    /// The output of each recurrent or attention layer at each time step, [batch, steps, width].
    std::vector<NamedTensor> traces;
    std::vector<AugmentationDraws> draws;
    /// The declared sample shapes of the inputs that have a dynamic size. The program uses a placeholder size in its
    /// place.
    InputShapes dynamicInputs;
    /// Each layer's policy, with _infer resolved. Input layers have none.
    LayerPolicies policies;
    /// The layers that have float32 there because autocast leaves all their operations in it.
    std::set<std::string> widenedByFramework;
    /// The modules in which a product had operands of two dtypes, which PyTorch refuses. They have been cast to one.
    std::set<std::string> mixedOperands;
    std::optional<OwnLossOperands> ownLoss;
    /// Whether the loss scale mode `auto` is dynamic under these policies.
    bool scalesByDefault = false;
    /// Each node's outputs. Empty for a node that could not be lowered.
    std::vector<std::vector<MaskedTensor>> results;
    std::vector<Diagnostic> diagnostics;
    /// Layers whose inputs lack the declared input_dtype, or have a dtype that makes PyTorch raise an error. Unlike a
    /// diagnostic, a mismatch holds only under these policies.
    std::vector<Diagnostic> dtypeMismatches;

    /// Returns the input's shape without the batch axis, with kDynamicSize for each dynamic size.
    Shape declaredSampleShape(const NamedTensor& input) const;
    /// Returns the smallest vocabulary size among the embeddings that look up this input, or nothing if none does.
    std::optional<int64_t> vocabularySizeOf(TensorId input) const;
    /// Throws one InputError that lists the diagnostics, if there are any.
    void requireValid() const;
    /// Throws the first of `dtypeMismatches` as an InputError.
    void requireDeclaredDtypes() const;
};

/// What a lowering depends on besides the graph and the policies. `rows` is the batch size.
struct LoweringOptions {
    int64_t rows = 1;
    bool training = false;
    uint64_t seed = 0;
    /// Whether image sampling coordinates are in the compute format, as in some frameworks. Only the preview uses this,
    /// to show the harm.
    bool narrowCoordinates = false;
};

/// Returns the name of the type's format, or "integer".
std::string dtypeOf(const TensorType& type);

/// Lowers every node that it can, and diagnoses the rest.
LoweredModel lower(const Graph& graph, const Policies& policies, const LoweringOptions& options = {});

/// As lower(), but throws an InputError if there are diagnostics.
LoweredModel lowerChecked(const Graph& graph, const Policies& policies, const LoweringOptions& options = {});

/// As above, with the model's dynamic sizes fixed at `sizes`.
LoweredModel lowerChecked(const Graph& graph, const InputShapes& sizes, const Policies& policies,
                          const LoweringOptions& options);

/// Returns an InputLayer's "batch_shape" for this sample shape, with null for the batch and each dynamic size.
Value batchShapeOf(const Shape& sample);

/// Returns the graph with the "batch_shape" of each named input set from `sizes`.
Graph withInputShapes(Graph graph, const InputShapes& sizes);

/// Returns a value for each variable: from `given` where that has one, else drawn from the seed. Any float8 scaling
/// state in `given` is passed on. Throws InputError.
Weights initialWeights(const std::vector<Variable>& variables, const Weights& given, uint64_t seed);

}  // namespace mantissa
