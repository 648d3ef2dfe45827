// The rules of the framework `ideal`: a layer works in float32, and rounds only its results.

#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/masks.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

Expr l2NormalizeInFloat32(const Expr& x, const std::vector<size_t>& axes, double /*epsilon*/) {
    constexpr double kMinSquareSum = 1e-24;
    Program& program = x.program();
    return {program, applyOverAxes(program, x.id(), axes, [&](TensorId rows) {
                const Shape shape = program.shape(rows);
                const auto count = static_cast<double>(shape[1]);
                const TensorId byRootMeanSquare = program.add({shape, accumulatorFor(x.format())});
                program.emit(LayerNorm{kMinSquareSum / count, false, rows, kNoTensor, kNoTensor, byRootMeanSquare});
                return program.sum({byRootMeanSquare}, x.resultType(shape), {1 / std::sqrt(count)});
            })};
}

Expr standardizeInFloat32(const Expr& x, const Expr& mean, const Expr& given, bool inverts) {
    constexpr double kMinVariance = 1e-14;  // Keras never divides by less than 1e-7.
    Program& program = x.program();
    const TensorId variance =
        program.map({Function::Clip, 0, kMinVariance}, program.cast(given.id(), accumulatorFor(x.format())));
    BatchNorm op{0, false, x.id(), mean.id(), variance, kNoTensor, kNoTensor, program.addLike(x.id())};
    if (inverts) {
        // x × sqrt(variance) + mean is a batch norm with a mean of 0, gamma = variance and beta = mean.
        std::tie(op.gamma, op.beta) = std::pair(variance, mean.id());
        op.mean = program.filled(program.type(variance), false);
    }
    program.emit(op);
    return {program, op.y};
}

/// A row whose steps are all masked gives 0.
Expr maskedMeanInFloat32(const Expr& x, const Expr& mask) {
    const Shape shape = x.shape();
    const Expr kept = mask.castLike({{}, accumulatorFor(x.format())}).view({shape[0], 1, shape[2], 1});
    const Expr weights = 1 / apply(PointwiseFunction::Maximum, sum(kept, {2}), 1);
    Program& program = x.program();
    return {program, program.product({applyMask(program, mask.id(), x.id()), weights.id()},
                                     x.resultType({shape[0], 1, 1, shape[3]}))};
}

}  // namespace

const FrameworkRules& idealRules() {
    static const FrameworkRules rules{
        // A cast could round other values to the one that marks padding.
        .casts = {.layers = {{"Masking", {.castsInputs = false}}}},
        .formulas = {.l2Normalize = l2NormalizeInFloat32,
                     .standardize = standardizeInFloat32,
                     .maskedMean = maskedMeanInFloat32,
                     .maskedScore = [](Format format) { return -format.largest(); },
                     .sumsDotProductsInDouble = true,
                     .fusesAttentionOfAnyRank = true},
        .scalesByDefault = [](const Policy&, const LayerPolicies& layers) { return hasNarrowRange(layers); }};
    return rules;
}

}  // namespace mantissa
