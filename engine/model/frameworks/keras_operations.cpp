// The steps in which Keras computes each class of operation. Every step rounds to the compute format, so an operation
// in float32 stays whole.

#include "engine/model/frameworks/keras_operations.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "engine/model/frameworks/attention_steps.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

Expr softmaxInSteps(const Expr& x) {
    const std::vector<size_t> last{x.shape().size() - 1};
    const Expr shifted = x - apply(PointwiseFunction::StopGradient, amax(x, last));
    const Expr exponentials = apply({Function::Exponential}, shifted.labelled({.isMeasured = false}));
    return exponentials / sum(exponentials, last);
}

Expr eluInSteps(const Expr& x, double alpha) {
    const Expr isPositive = apply(PointwiseFunction::Less, 0, x);
    const Expr negative = apply(PointwiseFunction::Expm1, where(isPositive, 0, x));
    return where(isPositive, x, alpha == 1 ? negative : alpha * negative);
}

Expr hardSigmoidInSteps(const Expr& x) {
    return apply({Function::ClippedRelu, 0, 0, 6}, x + 3) / 6;
}

Expr geluTanhInSteps(const Expr& x) {
    const Expr inner = x + 0.044715 * (x * x * x).labelled({"the cube in its GELU"});
    return x * (0.5 * (1 + apply({Function::Tanh}, std::sqrt(2 / std::numbers::pi) * inner)));
}

/// Returns the activation in steps, or nothing for one that needs only its constants rounded.
std::optional<Expr> activationInSteps(const ElementFunction& function, const Expr& x) {
    using enum Function;
    switch (function.kind) {
        case Elu: return eluInSteps(x, function.a);
        case Selu: return 1.0507009873554805 * eluInSteps(x, 1.6732632423543772);
        case GeluTanh: return geluTanhInSteps(x);
        case Softsign: return x / (apply(PointwiseFunction::Abs, x) + 1);
        case HardSigmoid: return hardSigmoidInSteps(x);
        case HardSilu: return x * hardSigmoidInSteps(x);
        case Mish: return x * apply({Tanh}, apply({Softplus}, x));
        default: return std::nullopt;
    }
}

/// Each overload emits one operation's steps and returns true, or emits nothing and returns false.
class KerasDecomposer {
public:
    KerasDecomposer(Program& program, bool showsSteps) : program_(program), showsSteps_(showsSteps) {}

    bool operator()(MatMul op) { return addBiasSeparately(op, op.y); }
    bool operator()(Conv op) { return addBiasSeparately(op, op.features); }

    bool operator()(Map op) {
        if (op.function.isIdentity() || program_.type(op.x) != program_.type(op.y)) return false;
        if (const std::optional<Expr> steps = activationInSteps(op.function, tensor(op.x))) return store(*steps, op.y);
        ElementFunction& function = op.function;
        for (double* constant : {&function.a, &function.b, &function.c}) {
            if (std::isfinite(*constant)) *constant = roundTo(*constant, program_.format(op.y));
        }
        if (function.kind == Function::Affine && function.a != 1 && function.b != 0) {
            op.x = program_.map({Function::Affine, function.a}, op.x);
            function.a = 1;
        }
        // JAX and TensorFlow multiply x, or in a GELU half of it, by the gradient.
        const double largest = program_.type(op.y).gradientType().format.largest();
        if (function.kind == Function::Silu) function.c = largest;
        if (function.kind == Function::Gelu) function.c = 2 * largest;
        program_.emit(op);
        return true;
    }

    /// Merging layers take their inputs two at a time, and Average divides the total.
    bool operator()(const Combine& op) {
        const bool isProduct = op.kind == Combine::Kind::Product;
        const bool averages = !isProduct && op.terms.size() > 1 && op.weight(0) != 1;
        const Shape whole = broadcastShape(op, program_.tensors());
        const bool reduces = whole != program_.shape(op.y);
        if (op.terms.size() < (averages || reduces ? 2U : 3U)) return false;
        Expr total = tensor(op.terms[0]).computedIn(program_.type(op.y));
        for (const TensorId term : std::span(op.terms).subspan(1)) {
            const Expr next = tensor(term).computedIn(program_.type(op.y));
            total = isProduct ? total * next : total + next;
        }
        if (averages) total = total.labelled({"the sum of its inputs"}) / static_cast<double>(op.terms.size());
        if (!reduces) return store(total, op.y);
        program_.emit(Combine{Combine::Kind::Sum, {total.id()}, op.y});
        return true;
    }

    bool operator()(const Softmax& op) { return !op.isLog && store(softmaxInSteps(tensor(op.x)), op.y); }

    /// JAX sums each window in the compute format, and then divides.
    bool operator()(const Pool& op) {
        if (op.kind != PoolKind::Average) return false;
        const auto windowSums = [&](TensorId x, const Shape& shape) {
            const TensorId sums = program_.add(tensor(op.y).resultType(shape));
            program_.emit(Pool{PoolKind::Sum, op.window, x, sums, kNoTensor, program_.format(op.y)});
            return tensor(sums);
        };
        const Shape image = program_.shape(op.x), pooled = program_.shape(op.y);
        const Expr sums = windowSums(op.x, pooled).labelled({"the sum of a window (on JAX)"});
        const auto& [rows, columns] = op.window;
        if (rows.padBefore + rows.padAfter + columns.padBefore + columns.padAfter == 0)
            return store(sums / static_cast<double>(rows.size * columns.size), op.y);
        const TensorId ones = program_.filled({{1, image[1], image[2], 1}, program_.format(op.y)}, true);
        return store(sums / windowSums(ones, {1, pooled[1], pooled[2], 1}), op.y);
    }

    /// TensorFlow keeps the running sum in the compute format, so in bfloat16 a count stops at 256.
    bool operator()(CumulativeSum op) {
        op.sumFormat = program_.format(op.y);
        program_.emit(op);
        return true;
    }

    bool operator()(Dropout op) {
        op.divisor = roundTo(1 - op.rate, program_.format(op.y));
        program_.emit(op);
        return true;
    }

    /// With dropout, or when it returns its scores, an attention layer is all in the compute format. Otherwise
    /// TensorFlow stores the scores and the weights in that format, around a float32 softmax.
    bool operator()(Sdpa op) {
        Attention& attention = op.params;
        if (!attention.uniformIfFullyMasked) {
            const double depth = static_cast<double>(program_.shape(attention.queries).back());
            attention.queries = (tensor(attention.queries) * attention.scale.value_or(1 / std::sqrt(depth))).id();
            attention.scale = 1;
            emitAttentionSteps(program_, op, softmaxInSteps, program_.type(op.y));
        } else if (showsSteps_) {
            emitAttentionSteps(program_, op, softmax, {});
        } else {
            attention.scoreFormat = program_.format(op.y);
            program_.emit(op);
        }
        return true;
    }

    bool operator()(Rnn op) {
        op.params.roundsEachStep = op.params.rule == RoundingRule{};
        program_.emit(op);
        return true;
    }

    template <class Op>
    bool operator()(const Op&) {
        return false;
    }

private:
    Expr tensor(TensorId id) const { return {program_, id}; }

    static bool store(const Expr& value, TensorId y) {
        value.storeIn(y);
        return true;
    }

    template <class Op>
    bool addBiasSeparately(Op& op, TensorId& result) {
        if (op.bias == kNoTensor) return false;
        const TensorId bias = std::exchange(op.bias, kNoTensor), y = std::exchange(result, program_.addLike(result));
        program_.emit(op);
        return store(tensor(result).labelled({"its product before the bias"}) + tensor(bias), y);
    }

    Program& program_;
    bool showsSteps_;
};

}  // namespace

bool decomposeAsKeras(Program& program, const Operation& operation, bool showsSteps) {
    const TensorType result = program.type(writesOf(operation).front());
    // A cell's slopes come from its outputs in float32 too.
    const bool differs = (result.isReal() && !result.format.holds(kFloat32)) || isOneOf<Rnn>(operation);
    return differs && std::visit(KerasDecomposer(program, showsSteps), operation);
}

// XLA expands a sigmoid in the compute format, so it reaches 0 and 1 sooner than one that is rounded once.
bool decomposeValueAsKeras(Program& program, const Operation& operation, bool /*showsSteps*/) {
    const auto* const op = std::get_if<Map>(&operation);
    if (op == nullptr || op->function.kind != Function::Sigmoid) return false;
    const Expr x = Expr(program, op->x).computedIn(program.type(op->y));
    if (x.format().holds(kFloat32) || !x.format().hasInfinity() ||
        x.resultType({}).roundingSpec.rounding != RoundingRule{})
        return false;
    const Expr exponential = apply({Function::Exponential}, -x).labelled({.isMeasured = false});
    (1 / (1 + exponential).labelled({.isMeasured = false})).storeIn(op->y);
    return true;
}

}  // namespace mantissa
