#pragma once

#include <vector>

#include "engine/ops/tensor.h"

namespace mantissa {

// Code that emits or inspects operations includes instruction.h.
struct ElementFunction;
struct Instruction;
struct Operation;

/// A rehearsal works out, on copies, the updates that could overflow what they are stored in.
enum class Pass { Forward, Backward, DryRunUpdate, Commit };

inline constexpr size_t kNoNode = ~size_t{0};

/// What an operation is there for.
struct Origin {
    size_t node = kNoNode;  // An index into the graph's nodes.
    Pass pass = Pass::Forward;
};

/// Tensors and the operations on them, in order. In the forward and backward passes, each tensor is written once.
class Program {
public:
    Program();
    Program(const Program&);
    Program(Program&&) noexcept;
    Program& operator=(const Program&);
    Program& operator=(Program&&) noexcept;
    ~Program();

    std::vector<Instruction> instructions;
    /// Given to every instruction that is emitted.
    Origin origin;

    TensorId add(TensorType type);
    /// A new tensor with the shape and format of `model`.
    TensorId addLike(TensorId model) { return add(type(model)); }
    /// The same memory under another shape of equal size.
    TensorId view(TensorId tensor, Shape shape);
    /// `tensor` itself if it has that format and treatment already.
    TensorId cast(TensorId tensor, Format format, const RoundingSpec& roundingSpec = {});
    TensorId map(const ElementFunction& function, TensorId x);
    TensorId transpose(TensorId x, const std::vector<size_t>& order);
    TensorId reversed(TensorId x, size_t axis);
    /// `length` places from `start` along `axis`.
    TensorId slice(TensorId x, size_t axis, int64_t start, int64_t length);
    /// A tensor that holds only 1, or only 0.
    TensorId filled(TensorType type, bool ones);
    TensorId constant(TensorType type, std::vector<double> values);
    /// The terms have one rank, and `result` says which axes are summed over.
    TensorId sum(std::vector<TensorId> terms, TensorType result, std::vector<double> weights = {});
    TensorId product(std::vector<TensorId> terms, TensorType result);
    /// The one tensor of StepScalars.
    TensorId scalars();

    void emit(Operation operation);

    // By value: adding a tensor would leave a reference dangling.
    TensorType type(TensorId tensor) const { return tensors_[tensor]; }
    Shape shape(TensorId tensor) const { return tensors_[tensor].shape; }
    Format format(TensorId tensor) const { return tensors_[tensor].format; }

    /// The tensor that owns the memory of `tensor`: itself, unless it is a view.
    TensorId owner(TensorId tensor) const { return owners_[tensor]; }
    const std::vector<TensorType>& tensors() const { return tensors_; }

private:
    std::vector<TensorType> tensors_;
    std::vector<TensorId> owners_;
    TensorId scalars_ = kNoTensor;
};

}  // namespace mantissa
