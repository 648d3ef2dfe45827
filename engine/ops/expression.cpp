#include "engine/ops/expression.h"

#include <algorithm>
#include <stdexcept>

#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

bool keepsIntegers(PointwiseFunction function) {
    using enum PointwiseFunction;
    return (function < Sqrt || function > Erf) && function != Divide;
}

/// Returns the type, of any shape, that these operands are promoted to.
TensorType promotedType(std::span<const Operand> operands, bool mayBeIntegers) {
    std::optional<TensorType> real;
    bool hasTensor = false;
    for (const auto& [tensor, number] : operands) {
        hasTensor |= tensor.has_value();
        if (!tensor) mayBeIntegers &= std::abs(number) < 0x1p31 && number == std::floor(number);
        if (!tensor || !tensor->isReal()) continue;
        const Format format = real ? promoted(real->format, tensor->format()) : tensor->format();
        if (!real || format != real->format)
            real = format == tensor->format() ? tensor->resultType({}) : TensorType{{}, format};
    }
    return real.value_or(mayBeIntegers && hasTensor ? TensorType::integers({}) : TensorType{});
}

const Expr& firstTensorOf(std::span<const Operand> operands) {
    for (const Operand& operand : operands) {
        if (operand.tensor) return *operand.tensor;
    }
    throw std::logic_error("a formula of numbers alone");
}

/// Emits a Pointwise. The operands from `firstValue` on are promoted, and those before it are conditions.
Expr emitPointwise(PointwiseFunction function, std::span<const Operand> operands, size_t firstValue = 0) {
    const Expr& first = firstTensorOf(operands);
    Program& program = first.program();
    TensorType type = promotedType(operands.subspan(firstValue), keepsIntegers(function));
    for (const Operand& operand : operands) {
        if (operand.tensor) type.shape = broadcastShapes(type.shape, operand.tensor->shape());
    }
    Pointwise op{function, {kNoTensor, kNoTensor, kNoTensor}, kNoTensor};
    for (size_t i = 0; i < operands.size(); ++i) {
        const Operand& given = operands[i];
        Expr operand = given.tensor ? *given.tensor : first.computedIn(type).scalar(given.number);
        if (i >= firstValue && type.isReal() && !operand.isReal()) operand = operand.castLike(type);
        Shape aligned = operand.shape();
        aligned.insert(aligned.begin(), type.shape.size() - aligned.size(), 1);
        op.operands.at(i) = operand.view(aligned).id();
    }
    op.y = program.add(isPredicate(function) ? TensorType::integers(type.shape) : type);
    program.emit(op);
    return {program, op.y};
}

}  // namespace

Format promoted(Format first, Format second) {
    return first.holds(second) ? first : second.holds(first) ? second : kFloat32;
}

Shape broadcastShapes(const Shape& first, const Shape& second) {
    Shape result = first.size() >= second.size() ? first : second;
    const Shape& shorter = first.size() >= second.size() ? second : first;
    for (size_t axis = result.size() - shorter.size(); const int64_t size : shorter) {
        if (size != result[axis] && size != 1 && result[axis] != 1) {
            refuse("cannot broadcast {} with {}. Counting from the last axis, sizes must be equal, or 1.",
                   describe(first), describe(second));
        }
        result[axis] = std::max(result[axis], size);
        ++axis;
    }
    return result;
}

TensorType Expr::resultType(Shape shape) const {
    TensorType type = work_;
    type.shape = std::move(shape);
    return type;
}

Expr Expr::computedIn(const TensorType& type) const {
    Expr same = *this;
    same.work_ = type;
    return same;
}

Expr Expr::castLike(const TensorType& type) const {
    if (type.isReal()) return {*program_, program_->cast(id_, type.format, type.roundingSpec)};
    if (!program_->type(id_).isReal()) return {*program_, id_};
    const TensorId integers = program_->add(TensorType::integers(shape()));
    program_->emit(Map{{}, id_, integers});
    return {*program_, integers};
}

Expr Expr::view(Shape shape) const {
    return Expr(*program_, program_->view(id_, std::move(shape))).computedIn(work_);
}

Expr Expr::scalar(double value) const {
    const TensorType type = isReal() ? TensorType{{1}, format()} : TensorType::integers({1});
    const double rounded = type.format == kFloat64 ? value : roundTo(value, type.format);
    return Expr(*program_, program_->constant(type, {rounded})).computedIn(work_).view({});
}

void Expr::storeIn(TensorId y) const {
    std::vector<Instruction>& instructions = program_->instructions;
    const std::vector<TensorId> written =
        instructions.empty() ? std::vector<TensorId>{} : writesOf(instructions.back().operation);
    if (written.empty() || program_->owner(written.front()) != program_->owner(id_) ||
        program_->owner(id_) < program_->owner(y))
        return program_->emit(Map{{}, program_->view(id_, program_->shape(y)), y});
    redirectWrite(instructions.back().operation, written.front(), program_->view(y, program_->shape(written.front())));
}

Expr apply(PointwiseFunction function, const Expr& x) {
    return emitPointwise(function, std::array<Operand, 1>{x});
}

Expr apply(const ElementFunction& function, const Expr& x) {
    const Expr real = x.isReal() ? x : x.widened();
    const TensorId y = x.program().add(real.resultType(x.shape()));
    x.program().emit(Map{function, real.id(), y});
    return {x.program(), y};
}

Expr apply(PointwiseFunction function, const Operand& first, const Operand& second) {
    const bool isLogical = function == PointwiseFunction::And || function == PointwiseFunction::Or;
    return emitPointwise(function, std::array{first, second}, isLogical ? 2 : 0);
}

Expr where(const Expr& condition, const Operand& ifTrue, const Operand& ifFalse) {
    return emitPointwise(PointwiseFunction::Where, std::array{Operand(condition), ifTrue, ifFalse}, 1);
}

}  // namespace mantissa
