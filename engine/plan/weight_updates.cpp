#include "engine/plan/weight_updates.h"

#include <algorithm>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

class CommitBuilder {
public:
    CommitBuilder(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model)
        : plan_(plan), program_(plan.program), task_(task), key_(key), model_(model) {}

    void run() {
        auto gradient = plan_.gradients.begin();
        for (const Variable& variable : model_.variables) {
            if (variable.pending != kNoTensor) guardPending(variable);
            if (gradient != plan_.gradients.end() && gradient->name == variable.name)
                guardGradient(variable, gradient++->tensor);
        }
        for (const CarriedState& state : model_.carried) {
            program_.origin = {state.node, Pass::Forward};
            guard(state.next, false);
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
            const Clipping clipping = task_.optimizer.clipping;
            const TensorId allSquares = clipping == Clipping::GlobalNorm ? emitSquareSum(trainables_) : kNoTensor;
            for (const Trainable& trainable : trainables_)
                update(trainable, clipping == Clipping::Norm ? emitSquareSum({trainable}) : allSquares);
        }
        if (key_.mode == Mode::Probe) return;

        program_.origin = {kNoNode, Pass::Commit};
        for (const Variable& variable : model_.variables) {
            if (variable.pending != kNoTensor && !task_.updatesElsewhere) assignPending(variable);
        }
        for (Operation& operation : commits_) program_.emit(std::move(operation));
    }

private:
    /// A trainable variable and its gradient.
    struct Trainable {
        const Variable* variable;
        TensorId gradient;
        TensorId accumulator = kNoTensor;  // The sum of the gradients of earlier batches.
    };

    /// Whether gradients are summed over batches or replicas, which is done unscaled and in float32.
    bool sumsGradients() const { return task_.optimizer.batchesPerUpdate > 1 || task_.replicas > 1; }

    static bool isNarrow(const Variable& variable) { return !variable.type.format.holds(kFloat32); }
    static TensorType wideLike(const Variable& variable) {
        return {variable.type.shape, accumulatorFor(variable.type.format)};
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

    void guardPending(const Variable& variable) {
        program_.origin = {variable.node, Pass::Forward};
        const RoundingSpec asStored{.rounding = {.saturates = storageRoundingOf(variable).saturates}};
        guard(program_.cast(variable.pending, variable.type.format, asStored), false);
        if (variable.type.isReal()) plan_.guards.back().statisticsOf = variable.layer;
        if (task_.replicas > 1) plan_.averaged.push_back({variable.pending});
    }

    void guardGradient(const Variable& variable, TensorId gradient) {
        program_.origin = {variable.node, Pass::Backward};
        Trainable& trainable = trainables_.emplace_back(Trainable{&variable, gradient});
        if (sumsGradients()) {
            if (task_.optimizer.batchesPerUpdate > 1)
                trainable.accumulator = addState(variable.name + "/accumulated", wideLike(variable));
            trainable.gradient = program_.add(wideLike(variable));
            program_.emit(Accumulate{plan_.scalars, gradient, trainable.accumulator, trainable.gradient});
        }
        guard(trainable.gradient, !sumsGradients());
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

    void update(const Trainable& trainable, TensorId sumOfSquares) {
        const Variable& variable = *trainable.variable;
        Update op{
            task_.optimizer, plan_.scalars, trainable.gradient,          variable.tensor, {},
            sumsGradients(), sumOfSquares,  storageRoundingOf(variable), keyOf(variable), addCompensation(variable)};
        const Policy& policy = model_.policies.at(variable.layer);
        const TensorType slotType{variable.type.shape, policy.slots.value_or(variable.type.format)};
        for (size_t s = 0; s < op.slots.size(); ++s) {
            const char* const slot = task_.optimizer.slotNames()[s];
            op.slots[s] =
                slot == nullptr ? kNoTensor : addState(variable.name + "/" + slot, slotType, policy.storageRounding());
        }
        if (key_.mode == Mode::Probe) return probeUpdate(op, variable);
        if (isNarrow(variable)) op.tally = plan_.tallies.emplace_back(program_.add(UpdateTally::type()));
        const auto canOverflow = [](Format format) { return format.exponentBits < kFloat32.exponentBits; };
        if (canOverflow(policy.variable) || canOverflow(policy.slotFormat())) {
            dryRunUpdate(op, variable.layer);
        } else {
            commits_.emplace_back(op);
        }
        clearAccumulator(trainable);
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

    /// Updates copies of the state, which the commit copies back if they are finite.
    void dryRunUpdate(Update op, const std::string& layer) {
        const size_t earlier = plan_.stagedUpdates.size();
        for (const TensorId state : writesOf(op)) {
            if (state == op.tally) continue;
            const TensorId copy = copyOf(state);
            const auto named = std::ranges::find(plan_.state, state, &StateTensor::tensor);
            plan_.stagedUpdates.push_back({named->name, layer, copy, program_.add(TensorType::hostScalars(1))});
            commits_.emplace_back(Map{{}, copy, state});
            for (TensorId* id : {&op.variable, &op.compensation}) *id = *id == state ? copy : *id;
            std::ranges::replace(op.slots, state, copy);
        }
        program_.emit(op);
        for (const StagedUpdate& staged : std::span(plan_.stagedUpdates).subspan(earlier))
            program_.emit(Amax{staged.tensor, staged.peak});
    }

    Plan& plan_;
    Program& program_;
    const Task& task_;
    const PlanKey& key_;
    const LoweredModel& model_;
    std::vector<Trainable> trainables_;
    std::vector<Operation> commits_;
};

}  // namespace

void addCommit(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model) {
    CommitBuilder(plan, task, key, model).run();
}

}  // namespace mantissa
