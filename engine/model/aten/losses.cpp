// The losses that a model computes itself, as Hugging Face's do when they are given labels.

#include "engine/model/aten/aten_call.h"
#include "engine/ops/indexing.h"
#include "engine/ops/pointwise_operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

enum class TorchReduction { None, Mean, Sum };

TorchReduction reductionOf(const AtenCall& call) {
    const int64_t code = call.integer("reduction", 1);
    if (code < 0 || code > 2) refuse("its reduction is {}, which PyTorch does not have.", code);
    return static_cast<TorchReduction>(code);
}

/// A mean is over the sum of `weights`, if there are any.
AtenTensor reducedLosses(const AtenCall& call, const Expr& losses, const std::optional<Expr>& weights = {}) {
    const TorchReduction reduction = reductionOf(call);
    if (reduction == TorchReduction::None) return losses;
    const int64_t count = elementCount(losses.shape());
    const Expr total = sum(losses.view({count}).widened(), {0});
    if (reduction == TorchReduction::Sum) return total.view({}).castLike(losses.resultType({}));
    return (weights ? total / sum(weights->view({count}).widened(), {0}) : total / static_cast<double>(count))
        .view({})
        .castLike(losses.resultType({}));
}

/// Tells validation what the model's own loss compares, so that it can count right answers and score a constant.
void recordOperands(const AtenCall& call, const Expr& predictions, const Expr& targets,
                    const std::optional<Expr>& counted = {}) {
    const int64_t rows = call.scope.rows, count = elementCount(targets.shape()),
                  size = elementCount(predictions.shape());
    if (count % rows != 0) return;
    Shape shape{rows, count / rows};
    if (counted && count == rows) shape = {rows};
    const TensorId mask = counted ? counted->view(shape).id() : kNoTensor;
    const Expr inRows = targets.widened().view(shape);
    if (counted) shape.push_back(size / count);
    call.scope.model.ownLoss = {predictions.view(shape).id(), inRows.id(), mask};
}

/// Returns the scores with the classes last.
Expr classesLast(const AtenTensor& scores) {
    if (!scores.isReal() || scores.rank() == 0) refuse("its input must be floats, with an axis of classes.");
    return scores.rank() == 1 ? scores.dense() : scores.storedAs(channelsLast(scores.rank()));
}

Expr logProbabilitiesOf(const Expr& logits) {
    return softmaxAlong(logits, logits.shape().size() - 1, true).dense();
}

/// Under autocast, only the last step of a cross-entropy is on the list of float32 operations.
Expr inLossFormat(const AtenCall& call, const Expr& x) {
    return call.castsTo && x.format() != kFloat64 ? x.castLike(call.typeOf(*call.castsTo)) : x;
}

AtenOperation negativeLogLikelihood(bool takesLogits) {
    return single([=](AtenCall& call) {
        const Expr scores = classesLast(call.uncastTensor("self"));
        const int64_t classes = scores.shape().back(), count = elementCount(scores.shape()) / classes;
        const AtenTensor given = call.tensor("target");
        if (given.isReal()) refuse("its target must be integers.");
        const Expr labels = given.reshaped({count, 1}).dense();
        const Expr counted = apply(PointwiseFunction::NotEqual, labels, call.real("ignore_index", -100)),
                   targets = where(counted, labels, 0);
        recordOperands(call, scores, targets, counted);

        const Expr logProbabilities = (takesLogits ? logProbabilitiesOf(scores) : scores).view({count, classes});
        Expr losses = -inLossFormat(call, takeAlongAxis(logProbabilities, targets, 1)), weights = counted;
        std::optional<Expr> classWeights;
        if (call.has("weight")) {
            classWeights.emplace(call.program, call.optionalVector("weight", classes));
            weights = where(counted, take(*classWeights, targets, 0), 0);
            losses = losses * weights;
        }
        if (const double smoothing = call.real("label_smoothing", 0); smoothing != 0) {
            const Expr all = inLossFormat(call, logProbabilities);
            losses = (1 - smoothing) * losses - smoothing * mean(classWeights ? all * *classWeights : all, {1});
        }
        return reducedLosses(call, where(counted, losses, 0).view(given.shape()), weights);
    });
}

/// A cross-entropy whose targets are probabilities.
AtenTensor softCrossEntropy(AtenCall& call) {
    const Expr logProbabilities = inLossFormat(call, logProbabilitiesOf(classesLast(call.uncastTensor("self"))));
    Shape shape = logProbabilities.shape();
    const int64_t classes = shape.back();
    const double smoothing = call.real("label_smoothing", 0);
    std::ignore = call.has("ignore_index");
    Expr terms = logProbabilities *
                 (classesLast(call.tensor("target")) * (1 - smoothing) + smoothing / static_cast<double>(classes));
    if (call.has("weight")) terms = terms * Expr(call.program, call.optionalVector("weight", classes));
    shape.pop_back();
    return reducedLosses(call, (-AtenTensor(sum(terms, {terms.shape().size() - 1})).reshaped(shape).dense()));
}

/// A loss with a term for each element, from predictions and targets in at least float32.
AtenOperation elementLoss(Expr (*termOf)(const AtenCall&, const Expr& x, const Expr& target)) {
    return single([=](AtenCall& call) {
        const AtenTensor given = call.tensor();
        if (!given.isReal()) refuse("its input must be floats.");
        const Expr x = given.dense(), target = call.tensor("target").dense().widened();
        if (x.shape() == target.shape()) recordOperands(call, x, target);
        const Expr terms = termOf(call, x.widened(), target);
        return reducedLosses(
            call, (call.has("weight") ? terms * call.tensor("weight").dense() : terms).castLike(given.type()));
    });
}

Expr huberTerm(const Expr& error, double delta) {
    const Expr size = apply(PointwiseFunction::Abs, error);
    return where(apply(PointwiseFunction::Less, size, delta), 0.5 * error * error, delta * (size - 0.5 * delta));
}

Expr smoothAbsoluteTerm(const AtenCall& call, const Expr& x, const Expr& target) {
    const double beta = call.real("beta", 1);
    return beta == 0 ? apply(PointwiseFunction::Abs, x - target) : huberTerm(x - target, beta) / beta;
}

/// Each logarithm is kept from going below -100.
Expr binaryEntropyTerm(const AtenCall&, const Expr& x, const Expr& target) {
    const auto boundedLog = [](const Expr& p) {
        return where(p, apply({Function::Clip, 0, -100}, apply(PointwiseFunction::Log, where(p, p, 1))), -100);
    };
    return -(target * boundedLog(x) + (1 - target) * boundedLog(1 - x));
}

Expr logitEntropyTerm(const AtenCall& call, const Expr& x, const Expr& target) {
    const Expr positive = call.has("pos_weight") ? target * call.tensor("pos_weight").dense() : target;
    return positive * apply({Function::Softplus}, -x) + (1 - target) * apply({Function::Softplus}, x);
}

Expr divergenceTerm(const AtenCall& call, const Expr& x, const Expr& target) {
    if (call.flag("log_target")) return apply({Function::Exponential}, target) * (target - x);
    return target * (apply(PointwiseFunction::Log, where(target, target, 1)) - x);
}

}  // namespace

AtenOperations atenLosses() {
    using Call = const AtenCall&;
    using X = const Expr&;
    return {
        {"cross_entropy_loss", negativeLogLikelihood(true)},
        {"nll_loss", negativeLogLikelihood(false)},
        {"soft_cross_entropy_loss", single(softCrossEntropy)},
        {"mse_loss", elementLoss([](Call, X x, X target) { return (x - target) * (x - target); })},
        {"l1_loss", elementLoss([](Call, X x, X target) { return apply(PointwiseFunction::Abs, x - target); })},
        {"huber_loss",
         elementLoss([](Call call, X x, X target) { return huberTerm(x - target, call.real("delta", 1)); })},
        {"smooth_l1_loss", elementLoss(smoothAbsoluteTerm)},
        {"binary_cross_entropy", elementLoss(binaryEntropyTerm)},
        {"binary_cross_entropy_with_logits", elementLoss(logitEntropyTerm)},
        {"kl_div", elementLoss(divergenceTerm)},
    };
}

}  // namespace mantissa
