#include "engine/plan/operand_quantization.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/ops/array_functions.h"
#include "engine/ops/fake_quantize.h"
#include "engine/ops/products.h"

namespace mantissa {
namespace {

/// Whether each term of the product's sums has the same place in both operands. In a kernel's gradient, that is so only
/// for a pointwise convolution.
bool hasAlignedOperands(const Operation& product) {
    const auto* const conv = std::get_if<Conv>(&product);
    return conv == nullptr || conv->pass != Conv::Pass::KernelGradient ||
           std::ranges::all_of(std::array{conv->window.rows, conv->window.columns}, [](const WindowAxis& axis) {
               return axis.size == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.padAfter == 0;
           });
}

/// Delayed scaling as in Transformer Engine: a tensor's scale fits the largest amax of the last steps.
class AmaxHistories {
public:
    AmaxHistories(Plan& plan, const PlanKey& key, const LoweredModel& model)
        : plan_(plan),
          program_(plan.program),
          model_(model),
          commits_(key.mode == Mode::Train || key.mode == Mode::Accumulate) {
        for (const Variable& history : model.amaxHistories) plan.state.push_back({history.name, history.tensor});
    }

    /// Returns the amax to scale x by, and measures x for the steps to come.
    TensorId delayedAmax(size_t history, TensorId x) {
        const auto [known, isNew] = largest_.try_emplace(history, kNoTensor);
        if (isNew) known->second = amax(Expr(program_, model_.amaxHistories[history].tensor), {0}).id();
        if (commits_ && measured_.emplace(history, program_.owner(x)).second) measure(history, x);
        return known->second;
    }

    void commit(int64_t replicas) {
        program_.origin = {kNoNode, Pass::Commit};
        for (const auto& [index, latest] : latest_) {
            if (replicas > 1) plan_.maxima.push_back(latest.id());
            const TensorId history = model_.amaxHistories[index].tensor;
            const int64_t length = program_.shape(history)[0];
            const TensorId finite = where(apply(PointwiseFunction::Less, latest, INFINITY), latest, 0).id();
            Concat shifted{0, {finite}, program_.addLike(history)};
            if (length > 1) shifted.parts.push_back(program_.slice(history, 0, 0, length - 1));
            program_.emit(shifted);
            program_.emit(Map{{}, shifted.y, history});
        }
    }

private:
    void measure(size_t history, TensorId x) {
        const TensorId onHost = program_.add(TensorType::hostScalars(1));
        const Expr peak(program_, program_.add({{1}}));
        program_.emit(Amax{x, onHost});
        program_.emit(Slice{0, 0, onHost, peak.id()});
        const auto [entry, isNew] = latest_.try_emplace(history, peak);
        if (!isNew) entry->second = apply(PointwiseFunction::Maximum, entry->second, peak);
    }

    Plan& plan_;
    Program& program_;
    const LoweredModel& model_;
    bool commits_;
    // These go by the index of a history.
    std::map<size_t, TensorId> largest_;
    std::map<size_t, Expr> latest_;
    std::set<std::pair<size_t, TensorId>> measured_;
};

class OperandQuantizer {
public:
    OperandQuantizer(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model)
        : program_(plan.program), task_(task), model_(model), histories_(plan, key, model) {}

    void run() {
        for (auto& [operation, origin] : std::exchange(program_.instructions, {})) {
            program_.origin = origin;
            if (const std::optional<ProductParts> parts = partsOfProduct(operation)) quantizeProduct(operation, *parts);
            if (auto* const op = std::get_if<Rnn>(&operation)) quantizeRecurrence(op->params, false);
            if (auto* const op = std::get_if<RnnGrad>(&operation)) quantizeRecurrence(op->params, true);
            program_.emit(std::move(operation));
        }
        histories_.commit(task_.replicas);
    }

private:
    /// Returns null if the product stays as it is.
    const Recipe* recipeOf(int32_t product) const {
        if (product == ProductLabel::kNone || !model_.products[product].isQuantized) return nullptr;
        const std::optional<Recipe>& recipe =
            model_.policies.at(task_.graph.nodes[model_.products[product].node].layer).recipe;
        return recipe ? &*recipe : nullptr;
    }

    void quantizeProduct(const Operation& operation, const ProductParts& parts) {
        const Recipe* const recipe = recipeOf(parts.label->product);
        if (recipe == nullptr) return;
        const Product& product = model_.products[parts.label->product];
        const std::array<Shape, 2> shapes = reductionShapesOf(program_, operation);

        const bool transformsCancel =
            hasAlignedOperands(operation) && std::ranges::all_of(parts.label->roles, [&](OperandRole role) {
                return (*recipe)[role].isScaled() && (*recipe)[role].hadamard;
            });
        for (size_t i = 0; i < shapes.size(); ++i) {
            const OperandRole role = parts.label->roles.at(i);
            TensorId& operand = *parts.operands.at(i);
            const bool readsStored = tensorOf(role) == OperandTensor::Weight && (*recipe)[role].isOn() &&
                                     recipe->readsMasterWeights() && product.storedWeight != kNoTensor;
            if (readsStored) operand = program_.view(product.storedWeight, program_.shape(operand));
            Quantize op{
                .quantization = (*recipe)[role], .x = operand, .y = kNoTensor, .undoesHadamard = !transformsCancel};
            // A depthwise convolution has a scale for each value. torchao has no such layer, and its formula is the
            // slower.
            if (isOneOf<Conv>(operation) && shapes.at(i)[1] == 1) op.quantization.followsTorchao = false;
            if (op.quantization.isDelayed && product.histories.contains(tensorOf(role)))
                op.tensorAmax = histories_.delayedAmax(product.histories.at(tensorOf(role)), operand);
            operand = quantized(op, shapes.at(i), role);
        }
    }

    /// Only the kernels are quantized here. The operation itself quantizes the states, or their gradients, at each
    /// step.
    void quantizeRecurrence(Recurrence& params, bool isBackward) {
        const Recipe* const recipe = recipeOf(params.product);
        if (recipe == nullptr) return;
        const Quantization& ofStates = (*recipe)[isBackward ? OperandRole::DgradGradient : OperandRole::FpropInput];
        params.operands = ofStates.isOn() ? std::optional(ofStates) : std::nullopt;
        if (ofStates.rounding == RoundingMode::Stochastic) params.scalars = program_.scalars();
        const OperandRole role = isBackward ? OperandRole::DgradWeight : OperandRole::FpropWeight;
        for (TensorId* kernel : {&params.kernel, &params.candidateKernel}) {
            if (*kernel == kNoTensor) continue;
            const Shape shape = program_.shape(*kernel);
            *kernel = quantized({(*recipe)[role], *kernel, kNoTensor},
                                isBackward ? Shape{shape[0], shape[1], 1} : Shape{1, shape[0], shape[1]}, role);
        }
    }

    /// Emits `op` on its x in the shape `lines`, unless an earlier one has given the same values, and returns those.
    TensorId quantized(Quantize op, const Shape& lines, OperandRole role) {
        const Quantization& quantization = op.quantization;
        if (!quantization.isOn()) return op.x;
        const Shape shape = program_.shape(op.x);
        const auto [known, isNew] =
            results_.try_emplace({program_.owner(op.x), quantization,
                                  quantization.isScaled() ? ScaleTiles::of(lines, quantization) : ScaleTiles{},
                                  quantization.hadamard ? lines : Shape{}, op.undoesHadamard, op.tensorAmax},
                                 kNoTensor);
        if (isNew && !quantization.isScaled()) {
            known->second = program_.cast(op.x, quantization.element);
        } else if (isNew) {
            op.x = program_.view(op.x, lines);
            op.y = known->second = program_.add({lines});
            if (quantization.rounding == RoundingMode::Stochastic) {
                const size_t node = program_.origin.node;
                op.scalars = program_.scalars();
                op.key = RandomKey(task_.seed)
                             .with("operands")
                             .with(task_.graph.nodes[node].name)
                             .with(static_cast<int64_t>(role))
                             .with(drawsSoFar_[{node, role}]++);
            }
            program_.emit(op);
        }
        return program_.view(known->second, shape);
    }

    Program& program_;
    const Task& task_;
    const LoweredModel& model_;
    AmaxHistories histories_;
    std::map<std::tuple<TensorId, Quantization, ScaleTiles, Shape, bool, TensorId>, TensorId> results_;
    std::map<std::pair<size_t, OperandRole>, int64_t> drawsSoFar_;
};

}  // namespace

void quantizeOperands(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model) {
    if (!model.quantizedLayers.empty()) OperandQuantizer(plan, task, key, model).run();
}

}  // namespace mantissa
