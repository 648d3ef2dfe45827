#pragma once

// A primitive is a layer class without weights that does what a function of NumPy or keras.ops does. It may act on any
// axis, the batch included, and on tensors that have no batch axis. It keeps integers as integers, and drops masks.

#include <functional>

#include "engine/model/catalogue.h"
#include "engine/ops/expression.h"

namespace mantissa {

using Exprs = std::vector<Expr>;

/// What a primitive computes from.
struct PrimitiveCall {
    LayerCall& layer;
    const Settings& settings;
    /// The operands in order. Those that are values have one type, which is the compute format unless all are integers.
    Exprs x;

    /// Returns the axis of the first operand that the setting `key` names.
    size_t axis(const char* key = "axis") const;
    /// Returns the first operand and its axis "axis". If that setting is null, the operand is flattened.
    std::pair<Expr, size_t> alongAxisOrFlat() const;
    /// Returns the first operand, to be computed with in the type of the layer's intermediate values.
    Expr stepwise() const;
    /// Rounds a value to the compute format.
    Expr rounded(const Expr& value) const;
    /// Converts a value to the type that the setting "dtype" names, if that is not null.
    Expr asDtype(const Expr& value) const;
};

/// One row of the table of primitives, from which its LayerSpec is made.
struct Primitive {
    std::string className;
    std::string summary;
    std::function<Exprs(const PrimitiveCall&)> compute;
    /// NumPy's names for the operands, or none if it takes any number. Of two or three, each may be a setting instead
    /// of an input: a constant that takes the type of the others, as a Python number does.
    std::vector<std::string> operands{"x"};
    Fields fields{};
    Config suggestedSettings{};
    std::vector<Shape> exampleInputs{{4, 3}};
    bool convertsIntegers = false;  // Whether it computes on real numbers only.
    std::vector<Port> morePorts{};
    std::set<LayerTrait> traits{};

    /// Whether the operand's setting holds a constant.
    bool isConstant(const std::string& operand, const Settings& settings) const {
        return operands.size() > 1 && settings.has(operand);
    }
    /// Returns the name of the operand that an input is, or "" if it takes any number.
    std::string operandOfInput(size_t input, const Settings& settings) const;
};

/// The value of the setting "dtype" that stands for the layer's compute format.
inline constexpr const char* kComputeDtype = "float";
/// Starts the class name of a primitive whose own name is taken by a layer that broadcasts in another way.
inline constexpr std::string_view kBroadcastPrefix = "Broadcast";

const std::vector<Primitive>& elementwisePrimitives();
const std::vector<Primitive>& comparisonPrimitives();
const std::vector<Primitive>& reductionPrimitives();
const std::vector<Primitive>& arrangingPrimitives();
const std::vector<Primitive>& indexingPrimitives();
const std::vector<Primitive>& productPrimitives();

/// Returns null for a class that is not in those tables.
const Primitive* findPrimitive(const std::string& className);
std::vector<LayerSpec> specsOf(const std::vector<Primitive>& primitives);
template <const std::vector<Primitive>& (*Table)()>
std::vector<LayerSpec> primitiveLayers() {
    return specsOf(Table());
}

/// Whether an operand of this name chooses among values, and so has no part in their promotion.
inline bool isSelector(const std::string& operand) {
    return operand == "condition" || operand == "indices";
}
/// Whether a number, or each in nested lists, is written without a point and fits an int32.
bool holdsIntegers(const Value& numbers);
/// Emits the constant in the setting `key`, in a type of any shape.
Expr constantSetting(Program& program, const Settings& settings, const std::string& key, TensorType type);
Field dtypeField(Value initial);

/// Returns an axis that may count from the end as one that counts from 0. Throws an InputError that names `key`.
size_t normalizedAxis(int64_t axis, size_t rank, const std::string& key);
/// Returns the axes that the setting `key` names, in its order, or all of them if it is null. Throws InputError.
std::vector<size_t> listedAxes(const Settings& settings, const std::string& key, size_t rank);
/// As listedAxes(), in ascending order.
std::vector<size_t> sortedAxes(const Settings& settings, const std::string& key, size_t rank);
Shape withoutAxes(const Shape& shape, const std::vector<size_t>& axes);
/// Returns the settings "axis" and "keepdims".
Fields reductionFields();

}  // namespace mantissa
