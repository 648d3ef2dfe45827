#include "engine/ops/products.h"

namespace mantissa {

std::optional<ProductParts> partsOfProduct(Operation& operation) {
    if (auto* op = std::get_if<MatMul>(&operation))
        return ProductParts{{&op->a, &op->b}, &op->y, &op->bias, &op->label};
    auto* const op = std::get_if<Conv>(&operation);
    if (op == nullptr) return std::nullopt;
    if (op->pass == Conv::Pass::Forward)
        return ProductParts{{&op->image, &op->kernel}, &op->features, &op->bias, &op->label};
    if (op->pass == Conv::Pass::ImageGradient)
        return ProductParts{{&op->features, &op->kernel}, &op->image, &op->bias, &op->label};
    return ProductParts{{&op->features, &op->image}, &op->kernel, &op->bias, &op->label};
}

std::array<Shape, 2> reductionShapesOf(const Program& program, const Operation& product) {
    const auto around = [&](TensorId id, int64_t length, int64_t inner) {
        return Shape{program.type(id).size() / length / inner, length, inner};
    };
    if (const auto* op = std::get_if<MatMul>(&product)) {
        const auto summed = [&](TensorId id, bool downColumns) {
            const Shape shape = program.shape(id);
            return around(id, shape.end()[downColumns ? -2 : -1], downColumns ? shape.back() : 1);
        };
        return {summed(op->a, op->transposeA), summed(op->b, !op->transposeB)};
    }
    const auto& op = std::get<Conv>(product);
    const int64_t channels = program.shape(op.image)[3], filters = program.shape(op.features)[3];
    if (op.pass == Conv::Pass::Forward)
        return {around(op.image, channels / op.groups, 1), around(op.kernel, channels / op.groups, filters)};
    if (op.pass == Conv::Pass::ImageGradient)
        return {around(op.features, filters / op.groups, 1), around(op.kernel, filters / op.groups, 1)};
    return {Shape{1, program.type(op.features).size() / filters, filters},
            Shape{1, program.type(op.image).size() / channels, channels}};
}

double multiplicationsOf(const Program& program, const Operation& operation) {
    const auto sizeOf = [&](TensorId id) { return static_cast<double>(program.type(id).size()); };
    const auto axisOf = [&](TensorId id, int axis) { return static_cast<double>(program.shape(id).end()[axis]); };
    if (const auto* op = std::get_if<MatMul>(&operation))
        return sizeOf(op->y) * axisOf(op->a, op->transposeA ? -2 : -1);
    if (const auto* op = std::get_if<Conv>(&operation))
        return sizeOf(op->features) * sizeOf(op->kernel) / axisOf(op->features, -1);
    if (const auto* op = std::get_if<Sdpa>(&operation))
        return 2 * sizeOf(op->params.queries) * axisOf(op->params.keys, -3);
    if (const auto* op = std::get_if<Rnn>(&operation)) return sizeOf(op->projected) * axisOf(op->params.kernel, -2);
    return 0;
}

}  // namespace mantissa
