#include "engine/plan/delayed_scaling.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/model/scaling_state.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// Quantizes and dequantizes x. Each step is in the format of x, and the scale is rounded to that too.
Expr quantizedAtScale(const Expr& x, const Expr& scale, Format element) {
    using enum PointwiseFunction;
    const TensorType compute{{}, x.format()};
    const Expr factor = scale.castLike(compute);
    const double limit = std::min(element.largest(), compute.format.largest());
    const Expr clipped = apply(Minimum, apply(Maximum, x.computedIn(compute) / factor, -limit), limit);
    return clipped.castLike({{}, element}).castLike(compute) * factor;
}

/// Returns the scale that takes the history's largest value to the largest element. A history that is all zeros, or not
/// finite, leaves the scale as it is.
Expr nextScale(const Expr& scale, const Expr& history, Format element) {
    using enum PointwiseFunction;
    const Expr peak = amax(history, {0});
    const Expr isUsable = apply(And, apply(Less, 0, peak), apply(Less, peak, std::numeric_limits<double>::infinity()));
    return 1 / where(isUsable, element.largest() / peak, 1 / scale);
}

/// Returns the history rolled one place to the left, with `peak` [1] in its first place.
Expr nextHistory(const Expr& history, const Expr& peak) {
    Program& program = history.program();
    const int64_t length = history.shape()[0];
    Concat joined{0, {peak.id()}, program.add({{length}})};
    if (length > 2) joined.parts.push_back(slice(history, 0, 2, length - 2).id());
    if (length > 1) joined.parts.push_back(slice(history, 0, 0, 1).id());
    program.emit(joined);
    return {program, joined.y};
}

class DelayedScaler {
public:
    DelayedScaler(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model)
        : plan_(plan), program_(plan.program), task_(task), key_(key), model_(model) {
        for (const Float8Product& product : model.float8Products)
            products_[product.input] = products_[product.kernel] = &product;
    }

    void run() {
        for (const Variable& state : model_.scalingState) plan_.state.push_back({state.name, state.tensor});
        for (auto& [operation, origin] : std::exchange(program_.instructions, {})) {
            program_.origin = origin;
            if (const auto* copy = std::get_if<Map>(&operation); copy != nullptr && products_.contains(copy->y)) {
                quantizeOperand(*copy);
                continue;
            }
            if (auto* op = std::get_if<MatMul>(&operation); op != nullptr && origin.pass == Pass::Backward)
                quantizeGradient(*op);
            program_.emit(std::move(operation));
        }
        if (!commits()) return;
        program_.origin = {kNoNode, Pass::Commit};
        for (const auto& [scale, measured] : measurements_) commit(scale, measured);
    }

private:
    /// What a step has found out about one scaled tensor.
    struct Measurement {
        Expr peak;  // Summed over the layer's calls.
        Format element;
        double calls = 1;
    };

    bool commits() const { return key_.mode == Mode::Train || key_.mode == Mode::Accumulate; }
    Expr state(size_t index) const { return {program_, model_.scalingState[index].tensor}; }

    void quantizeOperand(const Map& copy) {
        const Float8Product& product = *products_.at(copy.y);
        const size_t scale = copy.y == product.input ? product.inputScale() : product.kernelScale();
        if (product.isInTraining) measure(copy.x, scale, kFloat8E4m3);
        quantizedAtScale({program_, copy.x}, state(scale), kFloat8E4m3).storeIn(copy.y);
    }

    /// Each of a product's two gradient products multiplies one of its operands by the gradient of its result.
    void quantizeGradient(MatMul& op) {
        for (const auto& [operand, gradient] : {std::pair(op.a, &op.b), std::pair(op.b, &op.a)}) {
            const auto found = products_.find(program_.owner(operand));
            if (found == products_.end()) continue;
            const auto [known, isNew] = quantizedGradients_.try_emplace(found->second, kNoTensor);
            if (isNew) {
                const size_t scale = found->second->gradientScale();
                measure(*gradient, scale, kFloat8E5m2);
                known->second = quantizedAtScale({program_, *gradient}, state(scale), kFloat8E5m2).id();
            }
            *gradient = known->second;
        }
    }

    void measure(TensorId x, size_t scale, Format element) {
        if (!model_.scalingState[scale].trainable || (!commits() && key_.mode != Mode::Watch)) return;
        const TensorId largest = program_.add(TensorType::hostScalars(1));
        const Expr peak(program_, program_.add({{1}}));
        program_.emit(Amax{x, largest});
        program_.emit(Slice{0, 0, largest, peak.id()});
        // Clipping hides an infinity from the gradients, but a dynamic loss scale sees it in the history.
        if (key_.scalesDynamically) plan_.guards.push_back({program_.owner(x), largest, false});

        const auto [entry, isNew] = measurements_.try_emplace(scale, Measurement{peak, element});
        if (!isNew) entry->second = {entry->second.peak + peak, element, entry->second.calls + 1};
    }

    void assign(TensorId tensor, const Expr& value) {
        program_.emit(Map{{}, value.view(program_.shape(tensor)).id(), tensor});
    }

    void commit(size_t index, const Measurement& measured) {
        if (task_.replicas > 1) plan_.maxima.push_back(measured.peak.id());
        Expr peak = measured.peak;
        if (task_.optimizer.batchesPerUpdate > 1) {
            std::string name = model_.scalingState[index].name;
            name.replace(name.size() - kScaleSuffix.size(), kScaleSuffix.size(), kAccumulatedAmaxSuffix);
            const TensorId accumulated = plan_.state.emplace_back(StateTensor{name, program_.add({{1}})}).tensor;
            peak = apply(PointwiseFunction::Maximum, peak, Expr(program_, accumulated));
            if (key_.mode == Mode::Accumulate) return assign(accumulated, peak);
            program_.emit(Combine{Combine::Kind::Sum, {}, accumulated});
        }

        // Keras passes the new state back as a gradient, so the calls of a shared layer add theirs up.
        const auto summed = [&](const Expr& value) { return measured.calls == 1 ? value : value * measured.calls; };
        const Expr scale = state(index), history = state(index + 1);
        const Expr newScale = summed(nextScale(scale, history, measured.element));
        const Expr newHistory = nextHistory(summed(history), peak);
        assign(scale.id(), newScale);
        assign(history.id(), newHistory);
    }

    Plan& plan_;
    Program& program_;
    const Task& task_;
    const PlanKey& key_;
    const LoweredModel& model_;
    std::map<TensorId, const Float8Product*> products_;  // By each of their operands.
    std::map<const Float8Product*, TensorId> quantizedGradients_;
    std::map<size_t, Measurement> measurements_;  // By the index of the scale.
};

}  // namespace

void addDelayedScaling(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model) {
    if (!model.float8Products.empty()) DelayedScaler(plan, task, key, model).run();
}

}  // namespace mantissa
