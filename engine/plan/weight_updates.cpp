#include "engine/plan/weight_updates.h"

#include <algorithm>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/ops/instruction.h"
#include "engine/plan/composed_optimizers.h"

namespace mantissa {
namespace {

/// Whether a slot that is infinite stays so, and makes each update 0. In Keras's Adam the next step makes it NaN.
bool stopsAtInfiniteSlot(const OptimizerRule& rule, size_t slot) {
    using enum OptimizerKind;
    // Adam's later slots are the second moment and its maximum.
    if (rule.followsTorch && (rule.kind == Adam || rule.kind == AdamW)) return slot > 0;
    return slot == 0 && (rule.kind == Adagrad || rule.kind == Adadelta || rule.kind == RmsProp);
}

/// Whether the weight decay is an L2 penalty, which is added to the gradient, and not decoupled from it.
bool decaysThroughGradient(const OptimizerRule& rule) {
    return rule.followsTorch && rule.weightDecay != 0 &&
           (rule.kind == OptimizerKind::Sgd || rule.kind == OptimizerKind::Adam);
}

class CommitBuilder {
public:
    CommitBuilder(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model)
        : plan_(plan),
          program_(plan.program),
          task_(task),
          key_(key),
          model_(model),
          rules_(rulesOf(key.policies.framework).updates) {}

    void run() {
        auto gradient = plan_.gradients.begin();
        for (const Variable& variable : model_.variables) {
            if (variable.pending != kNoTensor) guardPending(variable);
            if (gradient != plan_.gradients.end() && gradient->name == variable.name)
                guardGradient(variable, gradient++->tensor);
        }
        for (const CarriedState& state : model_.carried) {
            program_.origin = {state.node, Pass::Forward};
            if (movesStatisticsOnSkip()) {
                plan_.statistics.push_back(
                    {state.name, state.next, task_.graph.nodes[state.node].layer, program_.format(state.tensor), true});
            } else {
                guard(state.next, false);
            }
            commits_.emplace_back(Map{{}, state.next, state.tensor});
        }
        if (key_.mode == Mode::Watch || key_.mode == Mode::Baseline) return;

        program_.origin = {kNoNode, Pass::DryRunUpdate};
        if (key_.mode == Mode::Accumulate) {
            for (const Trainable& trainable : trainables_)
                commits_.emplace_back(Map{{}, trainable.gradient, trainable.accumulator});
        } else if (task_.updatesElsewhere) {
            for (const Trainable& trainable : trainables_) clearAccumulator(trainable);
        } else {
            updateAll();
        }
        if (key_.mode == Mode::Probe) return;

        program_.origin = {kNoNode, Pass::Commit};
        for (const Variable& variable : model_.variables) {
            if (variable.pending != kNoTensor && !task_.updatesElsewhere) assignPending(variable);
        }
        for (Operation& operation : commits_) program_.emit(std::move(operation));
        if (task_.optimizer.averaging.isOn && !task_.updatesElsewhere) updateAverages();
    }

private:
    /// A trainable variable and its gradient.
    struct Trainable {
        const Variable* variable;
        TensorId gradient;
        OptimizerRule rule;
        TensorId accumulator = kNoTensor;  // The sum of the gradients of earlier batches.
    };

    /// Whether gradients are summed over batches or replicas, which is done unscaled.
    bool sumsGradients() const { return task_.optimizer.batchesPerUpdate > 1 || task_.replicas > 1; }

    static bool isNarrow(const Variable& variable) { return !variable.type.format.holds(kFloat32); }
    static TensorType wideLike(const Variable& variable) {
        return {variable.type.shape, accumulatorFor(variable.type.format)};
    }

    const Policy& policyOf(const Variable& variable) const { return model_.policies.at(variable.layer); }
    bool roundsSteps(const Variable& variable) const {
        return updatesInOwnFormat(variable.type.format, policyOf(variable), key_.policies);
    }
    Format slotFormat(const Variable& variable) const { return slotFormatOf(variable.type.format, policyOf(variable)); }
    /// Whether the unscaled gradient is in the variable's narrow format. A dynamic scale is a float32 tensor, and so
    /// promotes it, but a fixed one is a plain number.
    bool hasNarrowGradient(const Variable& variable) const { return roundsSteps(variable) && !key_.scalesDynamically; }

    /// Returns the type that the variable's update is computed in.
    TensorType workTypeOf(const Variable& variable) const {
        if (!roundsSteps(variable)) return wideLike(variable);
        return TensorType::withRounding(variable.type.shape, variable.type.format,
                                        {.rounding = policyOf(variable).storageRounding()});
    }

    UpdateArithmetic arithmeticOf(const Variable& variable) const {
        return {roundsSteps(variable) ? StepRounder(variable.type.format, policyOf(variable).storageRounding())
                                      : StepRounder(),
                hasNarrowGradient(variable), rules_.clampsVariance, rules_.normsOverflow};
    }

    RoundingRule storageRoundingOf(const Variable& variable) const {
        RoundingRule rule = model_.policies.at(variable.layer).storageRounding();
        if (key_.policies.update == UpdateMode::Stochastic) rule.mode = RoundingMode::Stochastic;
        return rule;
    }

    RandomKey keyOf(const Variable& variable) const {
        return RandomKey(task_.seed).with("updates").with(variable.name);
    }

    TensorId addState(const std::string& name, const TensorType& type, const RoundingRule& storageRounding = {}) {
        return plan_.state.emplace_back(StateTensor{name, program_.add(type), storageRounding}).tensor;
    }

    TensorId addCompensation(const Variable& variable) {
        if (key_.policies.update != UpdateMode::Kahan || !isNarrow(variable)) return kNoTensor;
        return addState(variable.name + kCompensationSuffix, {variable.type.shape, variable.type.format});
    }

    void guard(TensorId tensor, bool scaled) {
        plan_.guards.push_back({program_.owner(tensor), program_.add(TensorType::hostScalars(1)), scaled});
        program_.emit(Amax{tensor, plan_.guards.back().peak});
    }

    bool movesStatisticsOnSkip() const { return rulesOf(key_.policies.framework).skips.movesStatistics; }

    void guardPending(const Variable& variable) {
        program_.origin = {variable.node, Pass::Forward};
        if (task_.replicas > 1) plan_.averaged.push_back({variable.pending});
        if (movesStatisticsOnSkip()) {
            plan_.statistics.push_back({variable.name, variable.pending, variable.layer, variable.type.format});
            return;
        }
        const RoundingSpec asStored{.rounding = {.saturates = storageRoundingOf(variable).saturates}};
        guard(program_.cast(variable.pending, variable.type.format, asStored), false);
        if (variable.type.isReal()) plan_.guards.back().statisticsOf = variable.layer;
    }

    void guardGradient(const Variable& variable, TensorId gradient) {
        program_.origin = {variable.node, Pass::Backward};
        Trainable& trainable = trainables_.emplace_back(
            Trainable{&variable, gradient,
                      ruleForVariable(task_.optimizer, task_.exclusions, variable.name, variable.type.shape)});
        if (sumsGradients()) {
            // A baseline has other policies, under which the accumulator might be converted to another format.
            if (task_.optimizer.batchesPerUpdate > 1 && key_.mode != Mode::Baseline)
                trainable.accumulator =
                    addState(variable.name + "/accumulated", {variable.type.shape, workTypeOf(variable).format});
            trainable.gradient = program_.add(wideLike(variable));
            program_.emit(Accumulate{plan_.scalars, gradient, trainable.accumulator, trainable.gradient,
                                     hasNarrowGradient(variable) ? arithmeticOf(variable).round : StepRounder()});
        }
        // Where nothing skips the step, clipping by value makes an infinite gradient finite.
        const bool survivesInfinity = task_.optimizer.clipping == Clipping::Value && !key_.scalesDynamically &&
                                      !sumsGradients() && !rulesOf(key_.policies.framework).skips.skipsUnderFixedScale;
        guard(survivesInfinity ? program_.map({Function::Clip, 0, -1, 1}, gradient) : trainable.gradient,
              !sumsGradients());
        if (task_.replicas > 1)
            plan_.averaged.push_back({trainable.gradient, model_.policies.at(variable.layer).gradientFormat()});
    }

    /// Stores a moving statistic's new value. It changes in small steps too, so it is rounded as weight updates are.
    void assignPending(const Variable& variable) {
        const TensorId compensation = addCompensation(variable);
        TensorId wanted = variable.pending;
        if (compensation != kNoTensor) {
            wanted = program_.addLike(variable.pending);
            program_.emit(Combine{Combine::Kind::Sum, {variable.pending, compensation}, wanted});
        }
        program_.emit(Round{storageRoundingOf(variable), keyOf(variable), 0, plan_.scalars, wanted, variable.tensor});
        if (compensation != kNoTensor)
            program_.emit(Combine{Combine::Kind::Sum, {wanted, variable.tensor}, compensation, {1, -1}});
    }

    TensorId emitSquareSum(const std::vector<Trainable>& trainables) {
        SquareSum op{{}, program_.add(TensorType::hostScalars(1))};
        for (const Trainable& trainable : trainables) op.terms.push_back(trainable.gradient);
        program_.emit(op);
        return op.y;
    }

    /// Reads a member of the StepScalars.
    Expr stepScalar(size_t offset, Format format) {
        const TensorId value = program_.add({{1}, format});
        program_.emit(Slice{0, static_cast<int64_t>(offset / sizeof(double)), plan_.scalars, value});
        return Expr(program_, value).view({});
    }

    TensorId addSlot(const Variable& variable, const SlotSpec& slot) {
        Format format = slotFormat(variable);
        if (slot.name == kMomentumProductSlot) format = workTypeOf(*trainables_.front().variable).format;
        const TensorId tensor =
            addState(variable.name + "/" + slot.name, {slot.shape, format}, policyOf(variable).storageRounding());
        plan_.state.back().initial = slot.initial;
        return tensor;
    }

    /// Returns the operation that stores a new value in a slot. `index` counts the variable's slots from 1.
    Round storeSlot(const Variable& variable, size_t index, const Expr& value, TensorId slot) {
        return {storageRoundingOf(variable),
                keyOf(variable).with(static_cast<int64_t>(index)),
                0,
                plan_.scalars,
                value.view(program_.shape(slot)).id(),
                slot};
    }

    /// Whether the gradient is unscaled and clipped by operations of its own, and not inside the Update.
    bool preparesGradient(const Trainable& trainable) const {
        return trainable.rule.isComposed() || decaysThroughGradient(trainable.rule) ||
               (roundsSteps(*trainable.variable) && (sumsGradients() || trainable.rule.clipsByNorm()));
    }

    Expr unscaledGradient(const Trainable& trainable) {
        const Variable& variable = *trainable.variable;
        program_.origin.node = variable.node;
        const TensorType type = hasNarrowGradient(variable) ? workTypeOf(variable) : wideLike(variable);
        const Expr gradient = Expr(program_, trainable.gradient).castLike(type).view(variable.type.shape);
        if (sumsGradients()) return gradient / static_cast<double>(task_.optimizer.batchesPerUpdate);
        const Expr scale = stepScalar(offsetof(StepScalars, lossScale), wideLike(variable).format).castLike(type);
        return gradient / scale;
    }

    void updateAll() {
        const Clipping clipping = task_.optimizer.clipping;
        const auto prepares = [&](const Trainable& trainable) { return preparesGradient(trainable); };
        if (clipping == Clipping::GlobalNorm && std::ranges::any_of(trainables_, prepares))
            return updatePrepared(trainables_);
        const TensorId allSquares = clipping == Clipping::GlobalNorm ? emitSquareSum(trainables_) : kNoTensor;
        for (const Trainable& trainable : trainables_) {
            if (prepares(trainable)) {
                updatePrepared({&trainable, 1});
                continue;
            }
            Update op = updateOf(trainable);
            op.sumOfSquares = clipping == Clipping::Norm ? emitSquareSum({trainable}) : allSquares;
            schedule(op, trainable);
        }
    }

    /// Unscales the gradients and clips them together, ahead of their updates.
    void updatePrepared(std::span<const Trainable> trainables) {
        std::vector<Expr> gradients;
        for (const Trainable& trainable : trainables) gradients.push_back(unscaledGradient(trainable));
        gradients = clipGradients(task_.optimizer, std::move(gradients), rules_.normsOverflow);
        for (size_t i = 0; i < trainables.size(); ++i) {
            Update op = updateOf(trainables[i]);
            if (decaysThroughGradient(op.rule)) {
                const Expr weights = Expr(program_, op.variable).computedIn(wideLike(*trainables[i].variable));
                gradients[i] = gradients[i] + std::exchange(op.rule.weightDecay, 0) * weights;
            }
            // The mean of one accumulated batch is taken as it is.
            std::tie(op.gradient, op.accumulated) = std::pair(gradients[i].id(), true);
            std::tie(op.rule.batchesPerUpdate, op.rule.clipping) = std::pair(1, Clipping::None);
            if (op.rule.isComposed()) op.slots[0] = composeChange(trainables[i], gradients[i]);
            schedule(op, trainables[i]);
        }
    }

    Update updateOf(const Trainable& trainable) {
        const Variable& variable = *trainable.variable;
        Update op{trainable.rule,
                  plan_.scalars,
                  trainable.gradient,
                  variable.tensor,
                  {kNoTensor, kNoTensor, kNoTensor},
                  sumsGradients(),
                  kNoTensor,
                  storageRoundingOf(variable),
                  keyOf(variable),
                  addCompensation(variable),
                  kNoTensor,
                  arithmeticOf(variable)};
        const std::vector<SlotSpec> slots = slotsOf(op.rule, variable.type.shape);
        for (size_t s = 0, next = 0; s < op.slots.size() && !op.rule.isComposed(); ++s) {
            if (op.rule.slotNames()[s] != nullptr) op.slots[s] = addSlot(variable, slots[next++]);
        }
        return op;
    }

    /// Emits a composed optimizer's formula, stages its new slots, and returns the change to the weights.
    TensorId composeChange(const Trainable& trainable, const Expr& gradient) {
        const Variable& variable = *trainable.variable;
        program_.origin.node = variable.node;
        const TensorType work = workTypeOf(variable);
        UpdateOperands operands{Expr(program_, variable.tensor).castLike(work),
                                gradient,
                                stepScalar(offsetof(StepScalars, learningRate), wideLike(variable).format),
                                stepScalar(offsetof(StepScalars, iteration), kFloat64),
                                {}};
        std::vector<StateTensor> states;
        for (const SlotSpec& slot : slotsOf(trainable.rule, variable.type.shape)) {
            if (slot.name == kAverageSlot) continue;
            const Expr stored(program_, addSlot(variable, slot));
            states.push_back(plan_.state.back());
            operands.slots.push_back(slot.name == kMomentumProductSlot ? stored : stored.castLike(work));
        }
        const ComposedUpdate composed = composeUpdate(trainable.rule, operands);
        const RoundingSpec asStored{.rounding = {.saturates = storageRoundingOf(variable).saturates}};
        for (size_t s = 0; s < states.size() && key_.mode != Mode::Probe; ++s) {
            stage(states[s].name, variable.layer,
                  program_.cast(composed.slots[s].id(), program_.format(states[s].tensor), asStored));
            commits_.emplace_back(storeSlot(variable, s + 1, composed.slots[s], states[s].tensor));
        }
        // The Update writes its slots, so this one must not have a rounding rule of its own.
        return program_.cast(composed.change.id(), composed.change.format());
    }

    /// Whether the update can give a value that is not finite from a gradient that is.
    bool needsDryRun(const Update& op, const Variable& variable) const {
        const auto canOverflow = [](Format format) { return format.exponentBits < kFloat32.exponentBits; };
        return canOverflow(policyOf(variable).variable) || canOverflow(slotFormat(variable)) || op.rule.isComposed() ||
               (op.rule.centered && !rules_.clampsVariance) ||
               (roundsSteps(variable) &&
                (task_.optimizer.clipping == Clipping::GlobalNorm || !survivesZeroGradient(op.rule, op.arithmetic)));
    }

    /// Emits the update where the plan's mode and the risk of overflow call for it.
    void schedule(Update op, const Trainable& trainable) {
        const Variable& variable = *trainable.variable;
        program_.origin.node = kNoNode;
        if (key_.mode == Mode::Probe) return probeUpdate(op, variable);
        if (isNarrow(variable)) op.tally = plan_.tallies.emplace_back(program_.add(UpdateTally::type()));
        if (needsDryRun(op, variable)) {
            dryRunUpdate(op, variable.layer);
        } else {
            commits_.emplace_back(op);
        }
        clearAccumulator(trainable);
    }

    /// As in Keras, the averages advance after every batch, even one that only accumulates its gradients.
    void updateAverages() {
        const WeightAveraging& averaging = task_.optimizer.averaging;
        const Expr iteration = stepScalar(offsetof(StepScalars, iteration), kFloat64);
        std::optional<Expr> keepsWeights;
        if (averaging.overwriteEvery > 0) {
            const Expr sinceOverwrite =
                apply(PointwiseFunction::Remainder, iteration + 1, static_cast<double>(averaging.overwriteEvery));
            keepsWeights = apply(PointwiseFunction::NotEqual, sinceOverwrite, 0);
        }
        for (const Trainable& trainable : trainables_) {
            const Variable& variable = *trainable.variable;
            const TensorType work{{}, workTypeOf(variable).format};
            const Expr average(program_, addSlot(variable, {kAverageSlot, variable.type.shape}));
            const Expr weights = Expr(program_, variable.tensor).castLike(work);
            program_.emit(storeSlot(variable, OptimizerRule::kMaxSlots + 1,
                                    averageWeights(averaging, weights, average.castLike(work), iteration),
                                    average.id()));
            if (!keepsWeights) continue;
            const Expr chosen = where(*keepsWeights, weights, average.castLike(work));
            program_.emit(Round{policyOf(variable).storageRounding(), keyOf(variable), 0, plan_.scalars, chosen.id(),
                                variable.tensor});
        }
    }

    void clearAccumulator(const Trainable& trainable) {
        if (trainable.accumulator != kNoTensor)
            commits_.emplace_back(Combine{Combine::Kind::Sum, {}, trainable.accumulator});
    }

    TensorId copyOf(TensorId state) {
        if (state == kNoTensor) return state;
        const TensorId copy = program_.add({program_.shape(state), program_.format(state)});
        program_.emit(Map{{}, state, copy});
        return copy;
    }

    /// Runs the update twice, on copies. The first run starts from zero weights in a wide format, which leaves the
    /// change itself. The second starts from the real weights, and counts the lost updates.
    void probeUpdate(const Update& real, const Variable& variable) {
        const auto onCopies = [&](TensorId weights, TensorId compensation, TensorId tally) {
            Update op = real;
            std::tie(op.variable, op.compensation, op.tally) = std::tuple(weights, compensation, tally);
            for (TensorId& slot : op.slots) slot = copyOf(slot);
            program_.emit(op);
        };
        const TensorId change = program_.filled(wideLike(variable), false), tally = program_.add(UpdateTally::type());
        onCopies(change, kNoTensor, kNoTensor);
        const Role role{variable.layer, Role::Kind::Weight, false, variable.name.substr(variable.layer.size() + 1)};
        plan_.probedUpdates.push_back(
            {TensorHistogram::of(program_, change, role, variable.type.format, real.storageRounding.flushes), tally});
        const TensorId weights = copyOf(real.variable);
        onCopies(weights, copyOf(real.compensation), tally);
    }

    /// Has the step committed only if this new value of a state tensor is finite.
    void stage(const std::string& name, const std::string& layer, TensorId value) {
        plan_.stagedUpdates.push_back({name, layer, value, program_.add(TensorType::hostScalars(1))});
        program_.emit(Amax{value, plan_.stagedUpdates.back().peak});
    }

    /// Updates copies of the state, which the commit copies back if they are finite.
    void dryRunUpdate(Update op, const std::string& layer) {
        std::vector<NamedTensor> copies;
        for (const TensorId state : writesOf(op)) {
            const auto named = std::ranges::find(plan_.state, state, &StateTensor::tensor);
            if (named == plan_.state.end()) continue;
            const TensorId copy = copies.emplace_back(NamedTensor{named->name, copyOf(state)}).tensor;
            commits_.emplace_back(Map{{}, copy, state});
            for (TensorId* id : {&op.variable, &op.compensation}) *id = *id == state ? copy : *id;
            std::ranges::replace(op.slots, state, copy);
        }
        program_.emit(op);
        for (const auto& [name, copy] : copies) {
            const auto slot = static_cast<size_t>(std::ranges::find(op.slots, copy) - op.slots.begin());
            const bool mayOverflow =
                rules_.goesOnWithInfiniteSlots && slot < op.slots.size() && stopsAtInfiniteSlot(op.rule, slot);
            if (!mayOverflow) stage(name, layer, copy);
        }
    }

    Plan& plan_;
    Program& program_;
    const Task& task_;
    const PlanKey& key_;
    const LoweredModel& model_;
    const UpdateRules& rules_;
    std::vector<Trainable> trainables_;
    std::vector<Operation> commits_;
};

}  // namespace

void addCommit(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model) {
    CommitBuilder(plan, task, key, model).run();
}

}  // namespace mantissa
