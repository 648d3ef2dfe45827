#pragma once

#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/ops/array.h"
#include "engine/ops/math/regularizer.h"
#include "engine/ops/program.h"

namespace mantissa {

inline constexpr int64_t kMaxParameters = int64_t{1} << 29;

struct Variable {
    std::string name;  // "LAYER/WEIGHT"
    std::string layer;
    size_t node;  // Its layer's first call.
    TensorType type;
    Format readAs;
    Value initializer;
    bool trainable;
    TensorId tensor;
    /// The value that it takes when the step is committed, if a layer sets one. It has not been rounded yet.
    TensorId pending = kNoTensor;
    /// The part of its layer that Keras keeps it in, such as "/cell".
    std::string part{};
    /// The shape that its initialiser goes by, where that is not its own.
    Shape drawnAs{};
    /// The elements [first, second) start at 1, whatever the initialiser.
    std::pair<int64_t, int64_t> ones{};

    /// Throws InputError.
    void requireFits(const Array& saved) const;
};

/// A regularizer, as a layer's config has it, and the tensor that it acts on.
struct Penalised {
    Value regularizer;
    std::string setting;
    TensorId tensor;
    size_t node;
    double share = 1;

    /// With the share applied. Throws InputError.
    Regularizer resolved() const;
};

/// What flows along an edge.
struct Signal {
    TensorId tensor;
    /// Integers, with the shape of the tensor's leading axes. 0 hides.
    TensorId mask = kNoTensor;
    /// The tensor's, with kOpenSize for each size that the data decides.
    Shape shape{};
};

/// What a stateful layer hands from one batch to the next.
struct CarriedState {
    std::string name;
    size_t node;
    TensorId tensor, next;
};

/// The shape of a sample, by input.
using InputSizes = std::map<std::string, Shape>;

struct NamedTensor {
    std::string name;
    TensorId tensor;
};

/// What a random layer has drawn for each image, [batch, 1 or 2].
struct Drawn {
    std::string node;
    TensorId tensor;
    /// In a few words, as in "12.5° clockwise". One number is given twice.
    std::string (*describe)(double vertical, double horizontal);
};

/// A mistake in the model.
struct Diagnostic {
    std::string layer;  // Empty if it is about the whole.
    std::string message;

    std::string describe() const;
};

/// A model's forward pass under given policies.
struct LoweredModel {
    Program program;
    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> outputs;
    std::vector<Variable> variables;
    std::vector<Penalised> penalties;
    std::vector<CarriedState> carried;
    /// What each recurrent or attention layer holds at each time step, [batch, steps, width].
    std::vector<NamedTensor> traces;
    std::vector<Drawn> draws;
    /// The inputs that leave a size to the data, as they are declared. The program has a stand-in for it.
    InputSizes openInputs;
    /// With _infer settled. Inputs have none.
    LayerPolicies policies;
    /// By node. Empty for one that could not be lowered.
    std::vector<std::vector<Signal>> results;
    std::vector<Diagnostic> diagnostics;
    /// Inputs that lack the dtype that their layer declares. Unlike a diagnostic, each holds only for these policies.
    std::vector<Diagnostic> mismatches;

    /// With kOpenSize where the data decides.
    Shape declaredSample(const NamedTensor& input) const;
    /// How many ids the embeddings that look up this input all know. Empty if there are none.
    std::optional<int64_t> idsOf(TensorId input) const;
    /// Throws the first diagnostic as an InputError.
    void requireSound() const;
    /// The same for mismatches.
    void requireDeclaredDtypes() const;
};

struct LoweringOptions {
    int64_t rows = 1;
    bool training = false;
    uint64_t seed = 0;
    /// Whether sampling coordinates are in the compute format, as some frameworks have them. It is for showing only.
    bool narrowCoordinates = false;
};

/// A format's name, or "integer".
std::string dtypeOf(const TensorType& type);

/// Lowers every node that it can, and diagnoses the rest.
LoweredModel lower(const Graph& graph, const Policies& policies, const LoweringOptions& options = {});

/// The same for a model that must be right. Throws the first diagnostic as an InputError.
LoweredModel lowerSound(const Graph& graph, const Policies& policies, const LoweringOptions& options = {});

/// The same at the sizes of some data, for a model that leaves them open.
LoweredModel lowerSound(const Graph& graph, const InputSizes& sizes, const Policies& policies,
                        const LoweringOptions& options);

/// As an input declares it, with null for the batch and for each open size.
Value batchShapeOf(const Shape& sample);

/// With these sizes declared by the inputs that they name.
Graph withInputSizes(Graph graph, const InputSizes& sizes);

/// A value for each variable: from `given` where that has one, else drawn from the seed. Throws InputError.
Weights startingWeights(const std::vector<Variable>& variables, const Weights& given, uint64_t seed);

}  // namespace mantissa
