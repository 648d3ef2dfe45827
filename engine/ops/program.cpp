#include "engine/ops/program.h"

#include <numeric>
#include <stdexcept>

#include "engine/ops/instruction.h"

namespace mantissa {

Program::Program() = default;
Program::Program(const Program&) = default;
Program::Program(Program&&) noexcept = default;
Program& Program::operator=(const Program&) = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

void Program::emit(Operation operation) {
    instructions.push_back({std::move(operation), origin});
}

TensorId Program::add(TensorType type) {
    requireWithinLimits(type.shape);
    owners_.push_back(tensors_.size());
    tensors_.push_back(std::move(type));
    return owners_.back();
}

TensorId Program::view(TensorId tensor, Shape shape) {
    TensorType viewed = type(tensor);
    if (viewed.shape == shape) return tensor;
    if (viewed.size() != elementCount(shape)) throw std::logic_error("a view must keep its tensor's size");
    viewed.shape = std::move(shape);
    const TensorId id = add(viewed);
    owners_[id] = owner(tensor);
    return id;
}

TensorId Program::cast(TensorId tensor, Format format, const RoundingSpec& roundingSpec) {
    const TensorType wanted = TensorType::withRounding(shape(tensor), format, roundingSpec);
    if (tensors_[tensor] == wanted) return tensor;
    const TensorId y = add(wanted);
    emit(Map{{}, tensor, y});
    return y;
}

TensorId Program::map(const ElementFunction& function, TensorId x) {
    if (function.isIdentity()) return x;
    const TensorId y = addLike(x);
    emit(Map{function, x, y});
    return y;
}

TensorId Program::transpose(TensorId x, const std::vector<size_t>& order) {
    TensorType transposed = type(x);
    for (size_t axis = 0; axis < order.size(); ++axis) transposed.shape[axis] = tensors_[x].shape[order[axis]];
    const TensorId y = add(transposed);
    emit(Transpose{order, x, y});
    return y;
}

TensorId Program::reversed(TensorId x, size_t axis) {
    std::vector<size_t> order(tensors_[x].shape.size());
    std::iota(order.begin(), order.end(), 0);
    const TensorId y = addLike(x);
    emit(Transpose{order, x, y, axis});
    return y;
}

TensorId Program::slice(TensorId x, size_t axis, int64_t start, int64_t length) {
    TensorType part = type(x);
    part.shape[axis] = length;
    const TensorId y = add(part);
    emit(Slice{axis, start, x, y});
    return y;
}

TensorId Program::filled(TensorType type, bool ones) {
    const TensorId y = add(std::move(type));
    /// An empty product is 1, and an empty sum is 0.
    emit(Combine{ones ? Combine::Kind::Product : Combine::Kind::Sum, {}, y});
    return y;
}

TensorId Program::constant(TensorType type, std::vector<double> values) {
    const TensorId y = add(std::move(type));
    emit(Constant{std::move(values), y});
    return y;
}

TensorId Program::sum(std::vector<TensorId> terms, TensorType result, std::vector<double> weights) {
    const TensorId y = add(std::move(result));
    emit(Combine{Combine::Kind::Sum, std::move(terms), y, std::move(weights)});
    return y;
}

TensorId Program::product(std::vector<TensorId> terms, TensorType result) {
    const TensorId y = add(std::move(result));
    emit(Combine{Combine::Kind::Product, std::move(terms), y});
    return y;
}

TensorId Program::scalars() {
    if (scalars_ == kNoTensor) scalars_ = add(StepScalars::type());
    return scalars_;
}

}  // namespace mantissa
