#include "engine/plan/autodiff.h"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/ops/instruction.h"
#include "engine/plan/pointwise_gradients.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

class Differentiator {
public:
    Differentiator(Program& program, std::span<const TensorId> variables, const GradientRules& rules)
        : program_(program), rules_(rules), variables_(variables.begin(), variables.end()), requiresGrad_(variables_) {
        for (const Instruction& instruction : program.instructions) {
            // BatchNormGrad already includes the gradient through the batch statistics.
            if (std::holds_alternative<Moments>(instruction.operation)) continue;
            const auto* const pointwise = std::get_if<Pointwise>(&instruction.operation);
            if (pointwise != nullptr && !isDifferentiable(pointwise->function, 1)) continue;
            if (std::ranges::none_of(readsOf(instruction.operation), [&](TensorId id) { return requiresGrad(id); }))
                continue;
            for (const TensorId id : writesOf(instruction.operation)) {
                if (program.type(id).isReal()) requiresGrad_.insert(program.owner(id));
            }
        }
    }

    void contribute(TensorId tensor, TensorId gradient) {
        if (!requiresGrad(tensor)) return;
        contributions_[program_.owner(tensor)].push_back(gradient);
        gradientMap_.forwardTensors.emplace(program_.owner(gradient), program_.owner(tensor));
    }

    const GradientMap& gradientMap() const { return gradientMap_; }

    /// Returns the sum of all contributions to a tensor's gradient, rounded once, or kNoTensor if there are none.
    TensorId gradientOf(TensorId tensor) {
        if (tensor == kNoTensor) return kNoTensor;
        const auto found = contributions_.find(program_.owner(tensor));
        if (found == contributions_.end()) return kNoTensor;
        std::vector<TensorId>& parts = found->second;
        for (TensorId& part : parts) part = program_.view(part, program_.shape(tensor));
        if (parts.size() > 1) parts = {program_.sum(parts, program_.type(tensor).gradientType())};
        gradientMap_.forwardTensors.emplace(program_.owner(parts.front()), found->first);
        gradientMap_.totals[found->first] = program_.owner(parts.front());
        return parts.front();
    }

    void reverse(const Instruction& instruction) {
        program_.origin = {instruction.origin.node, Pass::Backward};
        if (const auto* rnn = std::get_if<Rnn>(&instruction.operation)) return deriveRecurrence(*rnn);
        if (const auto* sdpa = std::get_if<Sdpa>(&instruction.operation);
            sdpa && gradientOf(sdpa->weights) != kNoTensor)
            refuse(
                "a loss depends on an attention layer's scores, which have no gradient here. Use them only as an "
                "output to look at.");
        const TensorId dy = gradientOf(writesOf(instruction.operation).front());
        if (dy != kNoTensor) std::visit([&](const auto& op) { this->derive(op, dy); }, instruction.operation);
    }

private:
    bool requiresGrad(TensorId tensor) const {
        return tensor != kNoTensor && requiresGrad_.contains(program_.owner(tensor));
    }

    /// Adds a tensor for one contribution to the gradient of `tensor`. Returns kNoTensor if it needs no gradient.
    TensorId addContribution(TensorId tensor) {
        if (!requiresGrad(tensor)) return kNoTensor;
        const TensorId part = program_.add(program_.type(tensor).gradientType());
        contribute(tensor, part);
        return part;
    }

    /// Returns dy, in the type that the steps of a gradient's formula are computed in.
    Expr formulaOperand(TensorId dy) const {
        const Expr given(program_, dy);
        return rules_.roundsEachStep ? given : given.computedIn({{}, accumulatorFor(given.format())});
    }

    /// Contributes a formula's result, summed over the axes along which `tensor` was broadcast.
    void contributeSummed(TensorId tensor, const Expr& gradient) {
        const TensorType wanted = program_.type(tensor).gradientType();
        if (gradient.shape() == wanted.shape) return contribute(tensor, gradient.castLike(wanted).id());
        program_.emit(Combine{Combine::Kind::Sum, {gradient.id()}, addContribution(tensor)});
    }

    void deriveBias(TensorId bias, TensorId dy) {
        if (!requiresGrad(bias)) return;
        const int64_t channels = program_.shape(bias).front();
        const TensorId rows = program_.view(dy, {program_.type(dy).size() / channels, channels});
        program_.emit(Combine{Combine::Kind::Sum, {rows}, program_.view(addContribution(bias), {1, channels})});
    }

    void derive(const Map& op, TensorId dy) {
        if (op.function.isIdentity()) {
            const TensorType wanted = program_.type(op.x).gradientType();
            const bool widens = variables_.contains(op.x) && wanted.format.holds(program_.format(dy));
            return contribute(op.x, widens ? dy : program_.cast(dy, wanted.format, wanted.roundingSpec));
        }
        const Expr given = rules_.followsAten ? formulaOperand(dy).computedIn({{}, accumulatorFor(program_.format(dy))})
                                              : formulaOperand(dy);
        if (const auto gradient = rules_.slopeFromOutput ? gradientFromOutput(op, given) : std::nullopt)
            return contributeSummed(op.x, *gradient);
        // ReLU's gradient can be computed from its output, which lets its input be fused away.
        const TensorId x = op.function.kind == Function::Relu ? op.y : op.x;
        program_.emit(MapGrad{op.function, x, dy, addContribution(op.x)});
    }

    void derive(const Pointwise& op, TensorId dy) {
        for (size_t i = 0; i < operandCount(op.function); ++i) {
            if (requiresGrad(op.operands[i]) && isDifferentiable(op.function, i))
                contributeSummed(op.operands[i], pointwiseGradient(op, i, formulaOperand(dy), rules_));
        }
    }

    void derive(const Extremum& op, TensorId dy) { contributeSummed(op.x, extremumGradient(op, formulaOperand(dy))); }

    void derive(const CumulativeSum& op, TensorId dy) {
        const Format sumFormat = op.sumFormat == kFloat64 ? kFloat64 : program_.format(dy);
        program_.emit(CumulativeSum{!op.reversed, dy, addContribution(op.x), sumFormat});
    }

    void derive(const Combine& op, TensorId dy) {
        for (size_t i = 0; i < op.terms.size(); ++i) {
            const TensorId term = op.terms[i];
            if (!requiresGrad(term)) continue;
            if (op.kind == Combine::Kind::Product) {
                std::vector<TensorId> factors = op.terms;
                factors[i] = dy;
                program_.emit(Combine{op.kind, factors, addContribution(term)});
            } else if (op.weight(i) == 1 && program_.type(term).gradientType() == program_.type(dy)) {
                contribute(term, dy);
            } else {
                program_.emit(Combine{op.kind, {dy}, addContribution(term), {op.weight(i)}});
            }
        }
    }

    /// Labels the product that gives the gradient of one of `forward`'s operands. Its own are dy and the other one.
    static ProductLabel gradientLabel(const ProductLabel& forward, size_t operand, bool isDyFirst) {
        using enum OperandRole;
        ProductLabel label{forward.product, forward.roles.at(operand) == FpropInput
                                                ? std::array{DgradGradient, DgradWeight}
                                                : std::array{WgradGradient, WgradInput}};
        if (!isDyFirst) std::ranges::reverse(label.roles);
        return label;
    }

    void derive(const MatMul& op, TensorId dy) {
        const auto multiply = [&](size_t operand, bool isDyFirst, bool transposeA, bool transposeB) {
            const TensorId other = operand == 0 ? op.b : op.a;
            program_.emit(MatMul{.a = isDyFirst ? dy : other,
                                 .b = isDyFirst ? other : dy,
                                 .y = addContribution(operand == 0 ? op.a : op.b),
                                 .transposeA = transposeA,
                                 .transposeB = transposeB,
                                 .label = gradientLabel(op.label, operand, isDyFirst)});
        };
        if (requiresGrad(op.a))
            op.transposeA ? multiply(0, false, op.transposeB, true) : multiply(0, true, false, !op.transposeB);
        if (requiresGrad(op.b))
            op.transposeB ? multiply(1, true, true, op.transposeA) : multiply(1, false, !op.transposeA, false);
        deriveBias(op.bias, dy);
    }

    void derive(const Conv& op, TensorId dy) {
        using enum Conv::Pass;
        const auto convolve = [&](Conv::Pass pass, TensorId image, TensorId kernel, TensorId features,
                                  bool isDyFirst = true) {
            program_.emit(Conv{.pass = pass,
                               .window = op.window,
                               .groups = op.groups,
                               .image = image,
                               .kernel = kernel,
                               .features = features,
                               .label = gradientLabel(op.label, pass == KernelGradient ? 1 : 0, isDyFirst)});
        };
        if (op.pass == ImageGradient) {  // A transposed convolution.
            if (requiresGrad(op.features)) convolve(Forward, dy, op.kernel, addContribution(op.features));
            if (requiresGrad(op.kernel)) convolve(KernelGradient, dy, addContribution(op.kernel), op.features, false);
            return;
        }
        if (requiresGrad(op.image)) convolve(ImageGradient, addContribution(op.image), op.kernel, dy);
        if (requiresGrad(op.kernel)) convolve(KernelGradient, op.image, addContribution(op.kernel), dy);
        deriveBias(op.bias, dy);
    }

    void derive(const Pool& op, TensorId dy) {
        program_.emit(PoolGrad{op.kind, op.window, dy, addContribution(op.x), op.argmax});
    }

    void derive(const BatchNorm& op, TensorId dy) {
        program_.emit(BatchNormGrad{op.epsilon, op.usesBatchStatistics, op.x, op.mean, op.variance, op.gamma, dy,
                                    addContribution(op.x), addContribution(op.gamma), addContribution(op.beta),
                                    op.mask});
    }

    void derive(const Softmax& op, TensorId dy) {
        program_.emit(SoftmaxGrad{op.y, dy, addContribution(op.x), op.isLog});
    }

    void derive(Dropout op, TensorId dy) {
        op.y = addContribution(std::exchange(op.x, dy));
        program_.emit(op);
    }

    void derive(const Pad& op, TensorId dy) { program_.emit(Pad{-op.top, -op.left, dy, addContribution(op.x)}); }
    void derive(const Resample& op, TensorId dy) {
        program_.emit(Resample{op.options, dy, addContribution(op.x), true});
    }
    void derive(const Warp& op, TensorId dy) {
        program_.emit(Warp{op.options, op.amounts, dy, addContribution(op.x), true});
    }

    void derive(const Concat& op, TensorId dy) {
        int64_t start = 0;
        for (const TensorId part : op.parts) {
            if (requiresGrad(part)) program_.emit(Slice{op.axis, start, dy, addContribution(part)});
            start += program_.shape(part)[op.axis];
        }
    }

    /// Returns dy with step - 1 zeros between each two of its elements along the axis.
    TensorId spreadOut(TensorId dy, size_t axis, int64_t step) {
        Shape shape = program_.shape(dy);
        const int64_t lines = elementCount(shape, 0, axis + 1), inner = elementCount(shape) / lines;
        const Expr rows = Expr(program_, dy).view({lines, inner});
        const TensorId zeros = program_.filled(rows.resultType({lines, (step - 1) * inner}), false),
                       spread = program_.add(rows.resultType({lines, step * inner}));
        program_.emit(Concat{1, {rows.id(), zeros}, spread});
        shape[axis] *= step;
        return program_.slice(program_.view(spread, shape), axis, 0, shape[axis] - step + 1);
    }

    void derive(const Slice& op, TensorId dy) {
        if (op.step > 1) dy = spreadOut(dy, op.axis, op.step);
        Concat padded{op.axis, {}, addContribution(op.x)};
        const auto padWith = [&](int64_t length) {
            if (length == 0) return;
            TensorType zeros = program_.type(dy);
            zeros.shape[op.axis] = length;
            padded.parts.push_back(program_.filled(zeros, false));
        };
        padWith(op.start);
        padded.parts.push_back(dy);
        padWith(program_.shape(op.x)[op.axis] - op.start - program_.shape(dy)[op.axis]);
        program_.emit(padded);
    }

    void derive(const Transpose& op, TensorId dy) {
        std::vector<size_t> back(op.order.size());
        for (size_t axis = 0; axis < back.size(); ++axis) back[op.order[axis]] = axis;
        program_.emit(
            Transpose{back, dy, addContribution(op.x), op.reversed ? std::optional(back[*op.reversed]) : std::nullopt});
    }

    void derive(const Select& op, TensorId dy) {
        if (op.onlyNonFinite) return contribute(op.x, dy);
        program_.emit(Select{0, op.mask, dy, addContribution(op.x)});
    }

    void derive(const Gather& op, TensorId dy) {
        if (!requiresGrad(op.table)) return;
        ScatterAdd back{op.ids, dy, addContribution(op.table)};
        if (const Format format = program_.format(back.table);
            rules_.roundsEachStep && !rules_.followsAten && !format.holds(kFloat32))
            back.sumFormat = format;
        program_.emit(back);
    }

    void derive(const ScatterAdd& op, TensorId dy) {
        if (requiresGrad(op.updates)) program_.emit(Gather{op.ids, dy, addContribution(op.updates)});
    }

    void derive(const LayerNorm& op, TensorId dy) {
        program_.emit(LayerNormGrad{op.epsilon, op.subtractsMean, op.x, op.gamma, dy, addContribution(op.x),
                                    addContribution(op.gamma), addContribution(op.beta)});
    }

    void derive(const Sdpa& op, TensorId dy) {
        const Attention& inputs = op.params;
        const Shape queries = program_.shape(inputs.queries), keys = program_.shape(inputs.keys);
        // The operation gives a shared tensor's gradient once for each use. These are summed afterwards.
        std::vector<Combine> sums;
        const auto gradientFor = [&](TensorId tensor, const Shape& perUse, const Shape& grouped, const Shape& shared) {
            if (!requiresGrad(tensor) || perUse == program_.shape(tensor)) return addContribution(tensor);
            const TensorId uses = program_.add(formulaOperand(dy).resultType(perUse));
            sums.push_back(
                {Combine::Kind::Sum, {program_.view(uses, grouped)}, program_.view(addContribution(tensor), shared)});
            return uses;
        };
        const auto ofHeads = [&](TensorId tensor) {
            const int64_t width = program_.shape(tensor)[3], lines = elementCount(keys, 0, 3);
            return gradientFor(tensor, {keys[0], keys[1], queries[2], width}, {lines, queries[2] / keys[2], width},
                               {lines, 1, width});
        };
        const Shape scores{queries[0], queries[2], queries[1], keys[1]};
        program_.emit(
            SdpaGrad{inputs, dy, addContribution(inputs.queries), ofHeads(inputs.keys), ofHeads(inputs.values),
                     inputs.bias == kNoTensor ? kNoTensor
                                              : gradientFor(inputs.bias, scores, scores, program_.shape(inputs.bias))});
        for (const Combine& each : sums) program_.emit(each);
    }

    void deriveRecurrence(const Rnn& op) {
        RnnGrad back{op.params, op.savedDerivatives, gradientOf(op.sequence), gradientOf(op.lastH),
                     gradientOf(op.lastC)};
        if (back.dsequence == kNoTensor && back.dlastH == kNoTensor && back.dlastC == kNoTensor) return;
        const TensorType sums = program_.type(op.projected).gradientType();
        back.params.stateFormat = sums.format;
        back.params.key = op.params.key.with("gradients");
        back.dprojected = program_.add(sums);
        if (op.params.cell.kind == CellKind::GruResetAfter) back.dproduct = program_.add(sums);
        back.dfirstH = addContribution(op.firstH);
        back.dfirstC = addContribution(op.firstC);
        contribute(op.projected, back.dprojected);
        program_.emit(back);

        const int64_t units = program_.shape(op.params.kernel)[0], rows = program_.type(op.params.mask).size();
        const TensorId dproduct =
            program_.view(back.dproduct == kNoTensor ? back.dprojected : back.dproduct, {rows, sums.shape[2]});
        const auto deriveKernel = [&](TensorId kernel, TensorId kernelInputs, int64_t firstColumn) {
            if (!requiresGrad(kernel)) return;
            const TensorId dy = op.params.cell.hasCandidateKernel()
                                    ? program_.slice(dproduct, 1, firstColumn, program_.shape(kernel)[1])
                                    : dproduct;
            program_.emit(MatMul{.a = program_.view(kernelInputs, {rows, units}),
                                 .b = dy,
                                 .y = addContribution(kernel),
                                 .transposeA = true,
                                 .label = gradientLabel({op.params.product}, 1, false)});
        };
        deriveKernel(op.params.kernel, op.kernelInputs, 0);
        deriveKernel(op.params.candidateKernel, op.candidateKernelInputs, 2 * units);
        deriveBias(op.bias, dproduct);
    }

    template <class Op, class... Ops>
    static constexpr bool kIsAmong = (std::same_as<Op, Ops> || ...);

    // These operations never lie between a variable and the loss, or are added after differentiation. An Rnn has
    // several outputs, so deriveRecurrence() handles it instead.
    template <class Op>
        requires kIsAmong<Op, MapGrad, PoolGrad, Moments, BatchNormGrad, SoftmaxGrad, Loss, Amax, Distance, Update,
                          Round, Quantize, Penalty, SquareSum, Accumulate, CheckFinite, Differs, FusedPointwise,
                          LayerNormGrad, SdpaGrad, Rnn, RnnGrad, Constant, Draw, ExponentHistogram, StridedSample>
    void derive(const Op& op, TensorId) {
        throw std::logic_error(fmt::format("{} has no gradient", nameOf(op)));
    }

    Program& program_;
    GradientRules rules_;
    std::set<TensorId> variables_;
    std::set<TensorId> requiresGrad_;                          // The tensors that depend on a variable, by owner.
    std::map<TensorId, std::vector<TensorId>> contributions_;  // Gradient contributions, by owner.
    GradientMap gradientMap_;
};

}  // namespace

std::vector<TensorId> differentiate(Program& program, std::span<const GradientSeed> seeds,
                                    std::span<const TensorId> variables, const GradientRules& rules,
                                    GradientMap* gradientMap) {
    const std::vector<Instruction> forward = program.instructions;
    Differentiator differentiator(program, variables, rules);
    for (const GradientSeed& seed : seeds) differentiator.contribute(seed.tensor, seed.gradient);
    for (size_t i = forward.size(); i-- > 0;) differentiator.reverse(forward[i]);

    // A shared layer's gradient is summed over its calls, and that sum is attributed to the first call.
    std::map<TensorId, size_t> firstReaders;
    for (const Instruction& instruction : forward) {
        for (const TensorId id : readsOf(instruction.operation))
            firstReaders.emplace(program.owner(id), instruction.origin.node);
    }
    std::vector<TensorId> gradients;
    for (const TensorId variable : variables) {
        program.origin = {firstReaders.emplace(variable, kNoNode).first->second, Pass::Backward};
        gradients.push_back(differentiator.gradientOf(variable));
    }
    if (gradientMap != nullptr) *gradientMap = differentiator.gradientMap();
    return gradients;
}

}  // namespace mantissa
