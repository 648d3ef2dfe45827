#pragma once

// NumPy-like arithmetic that emits operations into a Program. Each operator is one operation, and so one rounding.

#include <optional>

#include "engine/ops/math/activation_functions.h"
#include "engine/ops/math/pointwise_functions.h"
#include "engine/ops/program.h"

namespace mantissa {

/// Returns the format of a result computed from these two: the one that holds the other, or else float32.
Format promoted(Format first, Format second);

/// Returns the shape that two shapes broadcast to, aligned from the last axis. Throws InputError.
Shape broadcastShapes(const Shape& first, const Shape& second);

/// A tensor of a Program, and the type in which results are computed from it. That is its own type, unless it has been
/// changed by computedIn(). Two operands are promoted as in NumPy, and integers take the format of a real operand.
class Expr {
public:
    Expr(Program& program, TensorId id) : program_(&program), id_(id), work_(program.type(id)) {}

    Program& program() const { return *program_; }
    TensorId id() const { return id_; }
    Shape shape() const { return program_->shape(id_); }
    bool isReal() const { return work_.isReal(); }
    Format format() const { return work_.format; }
    /// Returns the type of a result of this shape.
    TensorType resultType(Shape shape) const;

    /// Returns the same tensor, with results to be computed in the format and rounding of `type`. It emits no cast.
    Expr computedIn(const TensorType& type) const;
    /// Converts to the format, rounding and kind of `type`. Conversion to integers truncates.
    Expr castLike(const TensorType& type) const;
    /// Converts to at least float32.
    Expr widened() const { return castLike({{}, isReal() ? accumulatorFor(format()) : kFloat32}); }
    Expr view(Shape shape) const;
    Expr labelled(const TensorLabel& label) const {
        program_->setLabel(id_, label);
        return *this;
    }
    /// Returns a constant, rounded to format() like a Python number in JAX or PyTorch.
    Expr scalar(double value) const;

    /// Makes `y`, of the same size, receive this value. If it is a temporary that was added after y, and the last
    /// operation computed it, that operation now writes y instead, and the Expr must not be used again.
    void storeIn(TensorId y) const;

private:
    Program* program_;
    TensorId id_;
    TensorType work_;
};

/// An Expr, or a number that takes the format of the other operand.
struct Operand {
    Operand(const Expr& given) : tensor(given) {}
    Operand(double given) : number(given) {}

    std::optional<Expr> tensor{};
    double number = 0;
};

/// A function whose result may be fractional, such as Sqrt, converts integers to float32 first.
Expr apply(PointwiseFunction function, const Expr& x);
Expr apply(const ElementFunction& function, const Expr& x);
/// At least one operand is a tensor. A comparison gives integers.
Expr apply(PointwiseFunction function, const Operand& first, const Operand& second);
/// If both choices are numbers, the result is float32.
Expr where(const Expr& condition, const Operand& ifTrue, const Operand& ifFalse);

inline Expr operator-(const Expr& x) {
    return apply(PointwiseFunction::Negate, x);
}
inline Expr operator+(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Add, first, second);
}
inline Expr operator-(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Subtract, first, second);
}
inline Expr operator*(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Multiply, first, second);
}
inline Expr operator/(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Divide, first, second);
}

}  // namespace mantissa
