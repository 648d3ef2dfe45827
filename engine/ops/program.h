#pragma once

#include <map>
#include <vector>

#include "engine/ops/tensor.h"

namespace mantissa {

// Code that emits or inspects operations includes instruction.h.
struct ElementFunction;
struct Instruction;
struct Operation;

/// The stages of a training step. DryRunUpdate computes, on copies, the updates that could overflow their storage
/// format. Commit is the only stage that changes the weights, and it runs only if everything before it was finite.
enum class Pass { Forward, Backward, DryRunUpdate, Commit };

inline constexpr size_t kNoNode = ~size_t{0};

/// The graph node and the pass that an operation belongs to.
struct Origin {
    size_t node = kNoNode;  // An index into the graph's nodes.
    Pass pass = Pass::Forward;
};

/// What findings and probes should know about a value inside a layer.
struct TensorLabel {
    const char* phrase = nullptr;  // Such as "its sum of squares".
    /// Whether probes count it among the layer's values. Scores that a mask has made huge on purpose do not count.
    bool isMeasured = true;
    /// Whether it may be infinite on purpose, as an additive attention mask is, and so is never the cause of a skip.
    bool isMask = false;
};

/// The intermediate representation: tensors and an ordered list of operations on them. In the forward and backward
/// passes, each tensor is written once. The methods named after operations emit one and return its result.
class Program {
public:
    Program();
    Program(const Program&);
    Program(Program&&) noexcept;
    Program& operator=(const Program&);
    Program& operator=(Program&&) noexcept;
    ~Program();

    std::vector<Instruction> instructions;
    /// The origin that emit() gives to new instructions.
    Origin origin;

    TensorId add(TensorType type);
    /// Adds a tensor of the same type as `model`.
    TensorId addLike(TensorId model) { return add(type(model)); }
    /// Returns a tensor that shares the memory of `tensor`, under another shape of equal size.
    TensorId view(TensorId tensor, Shape shape);
    /// Returns `tensor` itself if it already has that format and rounding spec.
    TensorId cast(TensorId tensor, Format format, const RoundingSpec& roundingSpec = {});
    TensorId map(const ElementFunction& function, TensorId x);
    TensorId transpose(TensorId x, const std::vector<size_t>& order);
    TensorId reversed(TensorId x, size_t axis);
    TensorId slice(TensorId x, size_t axis, int64_t start, int64_t length);
    /// Returns a tensor of ones or of zeros.
    TensorId filled(TensorType type, bool ones);
    TensorId constant(TensorType type, std::vector<double> values);
    /// Emits a Combine. The terms have one rank, and the axes on which `result` has size 1 are summed over.
    TensorId sum(std::vector<TensorId> terms, TensorType result, std::vector<double> weights = {});
    TensorId product(std::vector<TensorId> terms, TensorType result);
    /// Returns the program's StepScalars tensor, which the first call adds.
    TensorId scalars();

    void emit(Operation operation);

    void setLabel(TensorId tensor, const TensorLabel& label) { labels_[owner(tensor)] = label; }
    TensorLabel labelOf(TensorId tensor) const {
        const auto found = labels_.find(owner(tensor));
        return found == labels_.end() ? TensorLabel{} : found->second;
    }

    // These return copies, since adding a tensor would leave a reference dangling.
    TensorType type(TensorId tensor) const { return tensors_[tensor]; }
    Shape shape(TensorId tensor) const { return tensors_[tensor].shape; }
    Format format(TensorId tensor) const { return tensors_[tensor].format; }

    /// Returns the tensor that owns the memory of `tensor`: itself, unless it is a view.
    TensorId owner(TensorId tensor) const { return owners_[tensor]; }
    const std::vector<TensorType>& tensors() const { return tensors_; }

private:
    std::vector<TensorType> tensors_;
    std::vector<TensorId> owners_;
    std::map<TensorId, TensorLabel> labels_;  // By owner.
    TensorId scalars_ = kNoTensor;
};

}  // namespace mantissa
