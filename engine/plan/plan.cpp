#include "engine/plan/plan.h"
#include "engine/model/traced_layers.h"

#include <algorithm>
#include <utility>

#include "engine/model/modules.h"
#include "engine/ops/instruction.h"
#include "engine/plan/autodiff.h"
#include "engine/plan/custom_rounding.h"
#include "engine/plan/delayed_scaling.h"
#include "engine/plan/gpu_optimizations.h"
#include "engine/plan/graph_optimizations.h"
#include "engine/plan/objectives.h"
#include "engine/plan/operand_quantization.h"
#include "engine/plan/pointwise_fusion.h"
#include "engine/plan/recomputation.h"
#include "engine/plan/require_trainable.h"
#include "engine/plan/weight_updates.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

class Planner {
public:
    Planner(const Task& task, const PlanKey& key)
        : task_(task),
          key_(key),
          rules_(rulesOf(key.policies.framework)),
          model_(lowerChecked(task.graph, key.sizes, key.policies,
                              {key.rows, !validates() && key.mode != Mode::Infer, task.seed, task.narrowCoordinates})),
          program_(plan_.program = std::move(model_.program)) {}

    Plan run(const Backend& backend) && {
        if (const auto fixed = fixedBatchSizeOf(task_.graph); fixed && *fixed != key_.rows)
            refuse(
                "the model was exported for batches of {} only, but this one has {}. Use that batch size on each "
                "replica, or export it with dynamic_shapes.",
                counted(*fixed, "row"), key_.rows);
        plan_.inputs = model_.inputs;
        plan_.scalars = program_.scalars();
        plan_.foundInfCopy = program_.add(TensorType::hostScalars(1));
        for (const Variable& variable : model_.variables)
            plan_.state.push_back(
                {variable.name, variable.tensor, model_.policies.at(variable.layer).storageRounding()});
        castMappedVariables();
        if (!watches() && !samples()) foldPaddingIntoConvs(program_, task_.graph, model_.policies);
        decomposeWith(rules_.decompose);
        if (key_.mode == Mode::Infer || key_.mode == Mode::InferAsInTraining) {
            plan_.outputs = model_.outputs;
            if (task_.tracing) std::ranges::copy(model_.traces, std::back_inserter(plan_.outputs));
            if (task_.tracing) plan_.draws = model_.draws;
        } else {
            addLosses();
        }
        if (differentiates()) addBackwardPass();
        decomposeWith(rules_.decomposeValue);
        for (const CarriedState& state : model_.carried) addRnnState(state);
        if (differentiates() && !samplesOperands()) addCommit(plan_, task_, key_, model_);
        if (samplesOperands()) sampleOperands();
        addDelayedScaling(plan_, task_, key_, model_);
        const TensorAttribution attribution(program_, task_.graph, model_, gradientMap_, lossTensors_);
        if (samples()) plan_.samples = chooseSamples(program_, task_.graph, model_, gradientMap_);
        quantizeOperands(plan_, task_, key_, model_);
        insertRoundOps(program_, task_.graph, model_.inputs,
                       {RandomKey(task_.seed).with("rounding"), key_.rows, !key_.scalesDynamically});

        std::vector<TensorId> wanted = hostTensors();
        wanted.insert(wanted.end(), inferenceStates_.begin(), inferenceStates_.end());
        for (const TensorSample& sample : plan_.samples) wanted.push_back(sample.source);

        if (!watches() && !samples()) mergeTransposes(program_);
        eliminateDeadCode(program_, wanted);
        if (watches()) {
            plan_.probes = addProbes(program_, attribution);
        } else {
            recomputeBatchNorms(program_);
            if (isProbe(key_.mode)) {
                findNarrowRangeOps();
                plan_.histograms = addHistograms(program_, attribution, model_.policies);
            }
            if (samples()) addStridedSamples(program_, plan_.samples);
            fuse(backend.info());
        }
        placeTensors(backend);
        return std::move(plan_);
    }

    void requireTrainable() && {
        plan_.scalars = program_.scalars();
        addLosses();
        addBackwardPass();
    }

private:
    bool differentiates() const {
        return key_.mode != Mode::Infer && key_.mode != Mode::InferAsInTraining && !validates();
    }
    bool validates() const {
        return key_.mode == Mode::Evaluate || key_.mode == Mode::WatchValidation ||
               key_.mode == Mode::ProbeValidation || key_.mode == Mode::BaselineValidation ||
               key_.mode == Mode::OperandsValidation;
    }
    bool watches() const { return key_.mode == Mode::Watch || key_.mode == Mode::WatchValidation; }
    bool samples() const { return isProbe(key_.mode) || isBaseline(key_.mode); }
    bool samplesOperands() const { return key_.mode == Mode::Operands || key_.mode == Mode::OperandsValidation; }

    void sampleOperands() {
        plan_.operandSamples = addOperandSamples(program_, model_);
        std::tie(plan_.products, plan_.scalingState, plan_.amaxHistories) =
            std::tie(model_.products, model_.scalingState, model_.amaxHistories);
    }

    /// Makes a variable that stays in its file's format a temporary, which is cast just before it is first read.
    void castMappedVariables() {
        std::map<TensorId, TensorId> sources;
        for (StateTensor& state : plan_.state) {
            const auto mapped = task_.mappedFormats.find(state.name);
            if (mapped == task_.mappedFormats.end() || mapped->second == program_.format(state.tensor)) continue;
            const TensorId stored = program_.add({program_.shape(state.tensor), mapped->second});
            sources[std::exchange(state.tensor, stored)] = stored;
        }
        if (sources.empty()) return;
        for (Instruction& instruction : std::exchange(program_.instructions, {})) {
            program_.origin = instruction.origin;
            for (const TensorId read : readsOf(instruction.operation)) {
                if (const auto source = sources.extract(program_.owner(read)))
                    program_.emit(Map{{}, source.mapped(), source.key()});
            }
            program_.emit(std::move(instruction.operation));
        }
        for (const auto& [variable, stored] : sources)
            program_.emit(Map{{}, stored, variable});  // An output may view one.
    }

    /// Replaces each forward operation with the steps in which the framework computes it.
    void decomposeWith(decltype(FrameworkRules::decompose) decompose) {
        if (decompose == nullptr) return;
        for (Instruction& instruction : std::exchange(program_.instructions, {})) {
            program_.origin = instruction.origin;
            if (!decompose(program_, instruction.operation, watches() || isProbe(key_.mode)))
                program_.emit(std::move(instruction.operation));
        }
    }

    int64_t parameterCount() const {
        int64_t count = 0;
        for (const Variable& variable : model_.variables) count += variable.type.size();
        return count;
    }

    void fuse(const BackendInfo& backend) {
        std::vector<TensorId> kept = hostTensors(), given;
        for (const StateTensor& state : plan_.state) given.push_back(kept.emplace_back(state.tensor));
        for (const NamedTensor& input : plan_.inputs) given.push_back(input.tensor);
        if (backend.isGpu && backend.isNative(kBfloat16) && !samples()) storeScaledOperandsInBfloat16(program_, kept);
        fuseBiases(program_, kept);
        fuseActivations(program_, kept);
        if (samples() || samplesOperands()) checkpointActivations(program_, kept, parameterCount());
        recomputeCheapActivations(program_, kept);
        fusePointwise(program_, kept);
        if (backend.isGpu && differentiates()) hoistCasts(program_, given);
        if (!backend.isGpu && !samples()) hoistGradientChecks(program_);
    }

    /// Lists the operations that may fail in a framework, although they do not here.
    void findNarrowRangeOps() {
        if (key_.policies.framework != Framework::Ideal || validates()) return;
        for (const Instruction& instruction : program_.instructions) {
            const auto* const sdpa = std::get_if<Sdpa>(&instruction.operation);
            const auto* const loss = std::get_if<Loss>(&instruction.operation);
            if (sdpa == nullptr && (loss == nullptr || loss->dx == kNoTensor)) continue;
            const Format format = program_.format(sdpa != nullptr ? sdpa->params.queries : loss->x);
            if (format.exponentBits < kFloat32.exponentBits) plan_.narrowRangeOps.push_back(instruction);
        }
    }

    /// Adds a stateful RNN's state. Inference has its own copy, and advances it without a commit pass.
    void addRnnState(const CarriedState& state) {
        plan_.state.push_back({state.name + (differentiates() ? "" : kInferenceSuffix), state.tensor, {}, true});
        if (differentiates()) return;
        program_.origin = {state.node, Pass::Backward};
        program_.emit(Map{{}, state.next, state.tensor});
        inferenceStates_.push_back(state.tensor);
    }

    /// Adds a tensor for the gradient that the backward pass starts from at `tensor`, if there is a backward pass.
    TensorId seedAt(TensorId tensor) {
        if (!differentiates()) return kNoTensor;
        return seeds_.emplace_back(GradientSeed{tensor, program_.add(program_.type(tensor).gradientType())}).gradient;
    }

    void addLosses() {
        lossTensors_.first = program_.tensors().size();
        seeds_ = addObjectives(plan_, task_, key_, model_, differentiates());
        lossTensors_.second = program_.tensors().size();
        for (const Objective& objective : task_.objectives) {
            const auto output = std::ranges::find(model_.outputs, objective.output, &NamedTensor::name);
            if (validates()) addPrediction(output - model_.outputs.begin());
            if (model_.ownLoss && std::ranges::count(plan_.ownTargets, objective.output, &NamedTensor::name) > 0)
                std::tie(plan_.predictions.back(), plan_.predictionMasks.back()) =
                    std::pair(model_.ownLoss->predictions, model_.ownLoss->mask);
        }
        for (size_t i = 0; i < model_.outputs.size() && validates() && task_.objectives.empty(); ++i) addPrediction(i);
        for (const RegularizationTerm& penalised : model_.penalties) addPenalty(penalised);
    }

    void addPrediction(size_t output) {
        const Source& source = task_.graph.outputs[output].source;
        const auto node = std::ranges::find(task_.graph.nodes, source.node, &Node::name) - task_.graph.nodes.begin();
        const TensorId tensor = model_.outputs[output].tensor, mask = model_.results[node][source.output].mask;
        plan_.predictions.push_back(tensor);
        plan_.predictionMasks.push_back(
            mask != kNoTensor && program_.shape(mask).size() < program_.shape(tensor).size() ? mask : kNoTensor);
    }

    void addPenalty(const RegularizationTerm& penalised) {
        if (penalised.setting == kAddedLoss) return addLossTerm({program_, penalised.tensor}, penalised.node);
        const Regularizer regularizer = within(fmt::format("layer '{}'", task_.graph.nodes[penalised.node].layer),
                                               [&] { return penalised.resolved(); });
        if (regularizer == Regularizer{}) return;
        if (rules_.losses.narrowPenalty != nullptr && !program_.format(penalised.tensor).holds(kFloat32))
            return addNarrowPenalty(penalised);
        program_.origin = {penalised.node, Pass::Backward};
        plan_.penalties.push_back(program_.add({{1}, accumulatorFor(program_.format(penalised.tensor))}));
        program_.emit(
            Penalty{regularizer, plan_.scalars, penalised.tensor, plan_.penalties.back(), seedAt(penalised.tensor)});
    }

    /// Computes a penalty in its tensor's format. The loss scale is then rounded to that format too.
    void addNarrowPenalty(RegularizationTerm penalised) {
        program_.origin = {penalised.node, Pass::Forward};
        const double rows = std::round(1 / std::exchange(penalised.weight, 1));
        const Expr total = rules_.losses.narrowPenalty({program_, penalised.tensor}, penalised.resolved());
        addLossTerm(rows == 1 ? total : total / rows, penalised.node);
    }

    void addLossTerm(const Expr& term, size_t node) {
        plan_.penalties.push_back(term.view({1}).id());
        program_.origin = {node, Pass::Backward};
        if (const TensorId seed = seedAt(plan_.penalties.back()); seed != kNoTensor)
            program_.emit(Slice{0, offsetof(StepScalars, lossScale) / sizeof(double), plan_.scalars, seed});
    }

    void addBackwardPass() {
        std::vector<TensorId> trainable;
        for (const Variable& variable : model_.variables) {
            if (variable.trainable) trainable.push_back(variable.tensor);
        }
        const std::vector<TensorId> gradients =
            differentiate(program_, seeds_, trainable, rules_.gradients, &gradientMap_);
        auto next = gradients.begin();
        for (const Variable& variable : model_.variables) {
            const TensorId gradient = variable.trainable ? *next++ : kNoTensor;
            if (gradient != kNoTensor) plan_.gradients.push_back({variable.name, gradient});
        }
        if (plan_.gradients.empty()) refuse("the loss depends on no trainable weight, so there is nothing to train.");
    }

    /// Returns the tensors that the host writes or reads. They are placed at the start of the arena, in this order.
    std::vector<TensorId> hostTensors() const {
        std::vector<TensorId> tensors{plan_.scalars};
        for (const auto* group : {&plan_.scores, &plan_.penalties, &plan_.tallies})
            tensors.insert(tensors.end(), group->begin(), group->end());
        for (const auto& entry : plan_.composedLosses) tensors.push_back(entry.second);
        tensors.push_back(plan_.foundInfCopy);
        for (const AveragedTensor& averaged : plan_.averaged) tensors.push_back(averaged.tensor);
        tensors.insert(tensors.end(), plan_.maxima.begin(), plan_.maxima.end());
        for (const MaskedLoss& loss : plan_.maskedLosses) tensors.insert(tensors.end(), {loss.mask, loss.scalars});
        for (const SharedSum& shared : plan_.sharedSums) tensors.insert(tensors.end(), {shared.own, shared.others});
        for (const auto* group :
             {&plan_.inputs, &plan_.targets, &plan_.sampleWeights, &plan_.outputs, &plan_.ownTargets}) {
            for (const NamedTensor& named : *group) tensors.push_back(named.tensor);
        }
        for (const AugmentationDraws& drawn : plan_.draws) tensors.push_back(drawn.tensor);
        for (const Guard& checked : plan_.guards) tensors.push_back(checked.peak);
        for (const Statistic& statistic : plan_.statistics) tensors.push_back(statistic.next);
        for (const StagedUpdate& staged : plan_.stagedUpdates) tensors.push_back(staged.peak);
        for (const Probe& probe : plan_.probes) tensors.insert(tensors.end(), {probe.peak, probe.roundedPeak});
        if (key_.mode == Mode::Watch) {
            for (const NamedTensor& gradient : plan_.gradients) tensors.push_back(gradient.tensor);
        }
        tensors.insert(tensors.end(), plan_.predictions.begin(), plan_.predictions.end());
        for (const TensorId mask : plan_.predictionMasks) {
            if (mask != kNoTensor) tensors.push_back(mask);
        }
        std::ranges::copy(probedTensors(), std::back_inserter(tensors));
        return tensors;
    }

    std::vector<TensorId> probedTensors() const {
        std::vector<TensorId> tensors;
        const auto add = [&](const TensorHistogram& counted) {
            tensors.insert(tensors.end(), {counted.counts, counted.sumOfSquares, counted.peak});
        };
        std::ranges::for_each(plan_.histograms, add);
        for (const ProbedUpdate& update : plan_.probedUpdates) {
            add(update.change);
            tensors.push_back(update.tally);
        }
        for (const TensorSample& sample : plan_.samples)
            tensors.insert(tensors.end(), {sample.sampled, sample.sumOfSquares});
        for (const OperandSample& sample : plan_.operandSamples)
            tensors.insert(tensors.end(), {sample.values, sample.amax});
        for (const Instruction& instruction : plan_.narrowRangeOps)
            std::ranges::copy(readsOf(instruction.operation), std::back_inserter(tensors));
        std::erase(tensors, kNoTensor);
        return tensors;
    }

    void placeTensors(const Backend& backend) {
        std::vector<TensorId> external;
        std::vector<bool> isState(program_.tensors().size());
        for (const StateTensor& state : plan_.state) isState[external.emplace_back(state.tensor)] = true;
        for (TensorId id = 0; id < isState.size(); ++id) {
            TensorType& type = plan_.stored.emplace_back(backend.stored(program_.type(id)));
            const bool emulated = watches() && type.isReal() && !isState[program_.owner(id)];
            if (emulated) type.storage = emulatedStorage(type.format);
        }
        plan_.layout = planMemory(program_, plan_.stored, hostTensors(), external);
    }

    const Task& task_;
    const PlanKey& key_;
    const FrameworkRules& rules_;
    LoweredModel model_;  // Its program has been moved to the plan.
    Plan plan_;
    Program& program_;
    std::vector<GradientSeed> seeds_;
    std::pair<TensorId, TensorId> lossTensors_;
    GradientMap gradientMap_;
    std::vector<TensorId> inferenceStates_;
};

}  // namespace

std::vector<Operation> Plan::operations(Pass first, Pass last) const {
    std::vector<Operation> chosen;
    for (const Instruction& instruction : program.instructions) {
        if (instruction.origin.pass >= first && instruction.origin.pass <= last)
            chosen.push_back(instruction.operation);
    }
    return chosen;
}

Plan::Plan() = default;
Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

std::vector<FiniteCheck> Plan::checks() const {
    std::vector<FiniteCheck> all;
    all.reserve(guards.size() + stagedUpdates.size());
    for (const Guard& guard : guards)
        all.push_back({guard.peak, guard.scaled, program.format(guard.tensor) != kFloat64});
    for (const StagedUpdate& staged : stagedUpdates) all.push_back({staged.peak, false, false});
    return all;
}

Plan makePlan(const Task& task, const PlanKey& key, const Backend& backend) {
    return Planner(task, key).run(backend);
}

void requireTrainable(const Task& task) {
    const int64_t rows = fixedBatchSizeOf(task.graph).value_or(1);
    const PlanKey key{{}, rows, Mode::Train};
    Planner(task, key).requireTrainable();
}

}  // namespace mantissa
