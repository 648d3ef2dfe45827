#pragma once

// The API that each ATen operation is lowered against.

#include <set>

#include "engine/model/aten/aten_tensor.h"
#include "engine/model/aten/size_expression.h"
#include "engine/model/lowering.h"
#include "engine/numerics/random.h"

namespace mantissa {

/// Returns the type of a result in this format, with the policy's rounding if that is its compute format.
inline TensorType typeUnder(const Policy& policy, Format format) {
    return format == policy.compute ? TensorType::withRounding({}, format, {policy.gradient, policy.rounding})
                                    : TensorType{{}, format};
}

/// What the operations of one module's call have in common.
struct AtenScope {
    LoweredModel& model;
    Policy policy;
    /// The format of `self.weight.dtype`: float32 under autocast, and otherwise the policy's compute format.
    Format modelFormat;
    bool training;
    int64_t rows;
    InputShapeLookup shapeOf;
    /// Returns the tensor that "%NAME" or "@LAYER/WEIGHT" stands for. Throws InputError.
    std::function<AtenTensor(const std::string&)> find;
    /// Returns the variable that "@LAYER/WEIGHT" stands for. Throws InputError.
    std::function<Variable&(const std::string&)> variable;
    /// Attention masks as the Sdpa operation takes them, by their source, so that all layers share one copy.
    std::map<std::tuple<TensorId, AxisList, Format>, std::pair<TensorId, TensorId>>& attentionMasks;
};

/// A tensor or a Python number.
struct AtenOperand {
    std::optional<AtenTensor> tensor{};
    double number = 0;
    bool isInteger = false;  // Of a number.
    /// Whether the number is torch.finfo(dtype).max or its negative, which follows the dtype that it is used in.
    bool isExtreme = false;

    double numberIn(const TensorType& type) const {
        return isExtreme && type.isReal() ? std::copysign(type.format.largest(), number) : number;
    }
};

/// The arguments of one ATen operation, by the names in its schema. Each function throws InputError.
class AtenCall {
public:
    AtenCall(AtenScope& within, const Config& arguments, RandomKey randomKey)
        : scope(within), program(within.model.program), key(randomKey), arguments_(arguments) {}

    AtenScope& scope;
    Program& program;
    RandomKey key;
    /// If set, real tensors are cast to this as they are read, which is what autocast does.
    std::optional<Format> castsTo{};
    /// False in a region of the model's code that turns autocast off.
    bool followsPolicy = true;

    /// Whether the argument is given, and is not None.
    bool has(const std::string& name) const { return !argument(name).isNull(); }
    const Value& argument(const std::string& name) const;
    AtenTensor tensor(const std::string& name = "self") const { return castOnRead(uncastTensor(name)); }
    AtenTensor uncastTensor(const std::string& name) const { return tensorOf(argument(name), name); }
    AtenTensors tensors(const std::string& name) const;
    std::vector<std::optional<AtenTensor>> optionalTensors(const std::string& name) const;
    /// Returns a vector of `size` real numbers, such as a bias, or kNoTensor if the argument is None.
    TensorId optionalVector(const std::string& name, int64_t size) const;
    AtenOperand operand(const std::string& name) const;
    Variable& variable(const std::string& name) const;

    double real(const std::string& name, std::optional<double> byDefault = {}) const;
    /// A number beyond the range of sizes, such as the end of an open slice, is brought into that range.
    int64_t integer(const std::string& name, std::optional<int64_t> byDefault = {}) const;
    bool flag(const std::string& name, bool byDefault = false) const { return integer(name, byDefault ? 1 : 0) != 0; }
    std::string text(const std::string& name, const std::string& byDefault = "") const;
    /// These two take one number for a list of one, and None for an empty list.
    std::vector<double> reals(const std::string& name) const;
    Shape integers(const std::string& name) const;
    size_t axis(const std::string& name, size_t rank, std::optional<int64_t> byDefault = {}) const;
    AxisList axes(const std::string& name, size_t rank) const;
    /// Returns the type that the argument "dtype" names, or else that of the tensor "like", if either is given.
    std::optional<TensorType> dtype() const;

    TensorType typeOf(Format format) const { return typeUnder(scope.policy, format); }
    /// Returns the formats of all the real tensors among the arguments.
    std::set<Format> formats() const;
    /// Refuses an argument that nothing has read, as the operation would otherwise ignore it.
    void requireAllRead() const;

private:
    AtenTensor tensorOf(const Value& reference, const std::string& name) const;
    AtenTensor castOnRead(const AtenTensor& x) const;
    AtenOperand numberOf(const Value& value, const std::string& name) const;

    const Config& arguments_;
    mutable std::set<std::string> read_;
};

/// One row of the table of ATen operations.
struct AtenOperation {
    std::function<AtenTensors(AtenCall&)> lower;
    /// Whether its real operands must have one dtype, as those of a matrix product must.
    bool needsOneFormat = false;
};
/// By name, without the overload: "add" stands for aten.add.Tensor and aten.add.Scalar.
using AtenOperations = std::map<std::string, AtenOperation>;

/// Makes a row from a function with one result.
AtenOperation single(std::function<AtenTensor(AtenCall&)> lower, bool needsOneFormat = false);
const AtenOperations& atenOperations();
/// Labels the tensors from `first` on as masks, whose huge or infinite values are no fault.
void labelAsMasks(Program& program, TensorId first);

// Each of these is the part of the table that one file of this folder holds.
AtenOperations atenUnary();
AtenOperations atenBinary();
AtenOperations atenActivations();
AtenOperations atenFactories();
AtenOperations atenLayout();
AtenOperations atenIndexing();
AtenOperations atenReductions();
AtenOperations atenProducts();
AtenOperations atenWindows();
AtenOperations atenResampling();
AtenOperations atenNormalization();
AtenOperations atenRecurrent();
AtenOperations atenLosses();

// elementwise.cpp

/// Returns the type that torch.result_type() gives: a number, or a tensor without axes, does not widen one that has
/// axes.
TensorType resultTypeOf(const AtenCall& call, const std::vector<AtenOperand>& operands);
using Formula = std::function<Expr(const std::vector<Expr>&)>;
/// Applies a formula to broadcast operands, as one kernel does: it computes in at least float32, and rounds once. The
/// first `conditions` operands take no part in the result's type.
AtenTensor applyFormula(const AtenCall& call, const std::vector<AtenOperand>& operands, const Formula& formula,
                        size_t conditions = 0);
/// As applyFormula(), for a formula of one step, which is therefore computed in the result's own type.
AtenTensor applyStep(const AtenCall& call, const std::vector<AtenOperand>& operands, const Formula& formula,
                     size_t conditions = 0);

// factories.cpp

Expr dropoutOf(const AtenCall& call, const Expr& x, double rate, RandomKey key);

// reductions.cpp

AtenTensor softmaxAlong(const AtenTensor& x, size_t axis, bool isLog);

// layout.cpp

/// Pads an axis with a constant. A negative amount crops it.
AtenTensor paddedWith(const AtenTensor& x, size_t axis, int64_t before, int64_t after, double value);

}  // namespace mantissa
