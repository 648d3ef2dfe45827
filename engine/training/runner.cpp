#include "engine/training/runner.h"

#include <algorithm>
#include <cmath>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/scaling_state.h"
#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"
#include "engine/plan/plan_part.h"
#include "engine/plan/weight_updates.h"
#include "engine/training/memory_check.h"

namespace mantissa {
namespace {

/// Returns the policies of a baseline: each layer computes in float32 or wider, but keeps its variable format.
Policies baselinePolicies(const LayerPolicies& policies, Framework framework) {
    Policies wide{.global = {}, .framework = framework};
    for (const auto& [layer, policy] : policies)
        wide.overrides[layer] = {policy.variable, accumulatorFor(policy.compute)};
    return wide;
}

}  // namespace

Task withoutDeclaredDtypes(Task task) {
    for (Layer& layer : task.graph.layers) layer.inputDtype.clear();
    for (Objective& objective : task.objectives) objective.loss.format = kFloat32;
    return task;
}

Array integersAsFloats(Array array) {
    if (const auto* const integers = std::get_if<std::vector<int32_t>>(&array.values))
        array.values = std::vector<float>(integers->begin(), integers->end());
    return array;
}

const Executable& Runner::Compiled::executable(Stage stage) {
    if (const auto found = stages.find(stage); found != stages.end()) return found->second;
    std::vector<TensorType> tensors = plan.stored;
    tensors.push_back(TensorType::hostScalars(1));
    using enum Stage;
    const bool onlyPasses = stage <= FromLosses;
    const Pass first = onlyPasses || stage == WholeStep ? Pass::Forward : Pass::DryRunUpdate;
    std::vector<Operation> operations;
    if (stage != Commit && stage != GatedCommit)
        operations = plan.operations(first, onlyPasses ? Pass::Backward : Pass::DryRunUpdate);
    const auto firstLoss = std::ranges::find_if(operations, isOneOf<Loss>);
    if (stage == UpToLosses) operations.erase(firstLoss, operations.end());
    if (stage == FromLosses) operations.erase(operations.begin(), firstLoss);
    if (stage >= CheckedDryRunUpdate)
        operations.emplace_back(CheckFinite{stage == GatedCommit ? std::vector<FiniteCheck>{} : plan.checks(),
                                            plan.scalars, plan.stored.size(), plan.foundInfCopy});
    if (stage == Commit || stage >= GatedCommit)
        std::ranges::move(plan.operations(Pass::Commit, Pass::Commit), std::back_inserter(operations));
    return stages[stage] = backend.compile(tensors, operations);
}

void Runner::Compiled::run(Stage stage, Buffer* foundInf) {
    addresses.back() = foundInf == nullptr ? nullptr : foundInf->address();
    executable(stage)(addresses);
}

Runner::Result Runner::Result::summary() const {
    Result copy = *this;
    copy.snapshot_ = arena_.snapshot(plan().summaryBytes());
    return copy;
}

Array Runner::Result::read(TensorId tensor) const {
    return download(plan().stored[tensor], memory(), plan().layout.offsets[tensor]);
}

Array Runner::Result::readRows(TensorId tensor, int64_t rows) const {
    TensorType type = plan().stored[tensor];
    type.shape[0] = std::min(rows, type.shape[0]);
    return download(type, memory(), plan().layout.offsets[tensor]);
}

void Runner::Result::write(TensorId tensor, const Array& values) const {
    upload(values, plan().stored[tensor], arena_, plan().layout.offsets[tensor]);
}

template <class Struct>
Struct Runner::Result::readStruct(TensorId tensor) const {
    Struct values{};
    memory().read(plan().layout.offsets[tensor], std::as_writable_bytes(std::span(&values, 1)));
    return values;
}

double Runner::Result::readScalar(TensorId tensor) const {
    return readStruct<double>(tensor);
}

math::RowScore Runner::Result::score(size_t objective) const {
    auto score = readStruct<math::RowScore>(plan().scores[objective]);
    if (const auto composed = plan().composedLosses.find(objective); composed != plan().composedLosses.end())
        score.loss = read(composed->second).at(0);
    return score;
}

double Runner::Result::penalty() const {
    double total = 0;
    for (const TensorId tensor : plan().penalties) total += read(tensor).at(0);
    return total;
}

std::vector<size_t> Runner::Result::failedGuards(double lossScale) const {
    const std::vector<FiniteCheck> checks = plan().checks();
    std::vector<size_t> failed;
    for (size_t i = 0; i < plan().guards.size(); ++i) {
        if (!checks[i].holds(readScalar(checks[i].peak), lossScale)) failed.push_back(i);
    }
    return failed;
}

const StagedUpdate* Runner::Result::dryRunUpdate() const {
    compiled_.run(Stage::DryRunUpdate);
    const auto overflowed = std::ranges::find_if(
        plan().stagedUpdates, [&](const StagedUpdate& staged) { return !std::isfinite(readScalar(staged.peak)); });
    return overflowed == plan().stagedUpdates.end() ? nullptr : &*overflowed;
}

UpdateTally Runner::Result::tally(TensorId tensor) const {
    return readStruct<UpdateTally>(tensor);
}

std::optional<UpdateTally> Runner::Result::tally() const {
    if (plan().tallies.empty()) return std::nullopt;
    UpdateTally total;
    for (const TensorId tensor : plan().tallies) total += tally(tensor);
    return total;
}

Runner::Runner(Task task, Policies policies, const Weights& weights, Arena& arena)
    : task_(std::move(task)), policies_(std::move(policies)), arena_(arena), state_(arena.backend()) {
    LoweredModel model = lowerChecked(task_.graph, policies_);
    model.requireDeclaredDtypes();
    variables_ = std::move(model.variables);
    scalingState_ = allScalingState(model);
    layerPolicies_ = std::move(model.policies);
    dynamicInputs_ = std::move(model.dynamicInputs);
    for (const CarriedState& carried : model.carried) carriedStates_.push_back(carried.name);
    const Weights start = initialWeights(variables_, weights, task_.seed);
    task_.optimizer.followsTorch = rulesOf(policies_.framework).updates.followsTorch;
    task_.mappedFormats.clear();
    for (const Variable& variable : variables_) {
        const Array& values = start.at(variable.name);
        const bool isOnlyRead = task_.objectives.empty() && variable.type.isReal() &&
                                layerPolicies_.at(variable.layer).storageRounding() == RoundingRule{};
        if (const std::optional<Format> format = isOnlyRead ? state_.map(variable.name, values) : std::nullopt) {
            task_.mappedFormats[variable.name] = *format;
        } else {
            assign(variable, values);
        }
    }
    for (const Variable& state : scalingState_) assign(state, initialScalingState(state, weights));
}

void Runner::setPolicies(Policies policies) {
    LoweredModel model = lowerChecked(task_.graph, policies);
    model.requireDeclaredDtypes();
    for (size_t i = 0; i < variables_.size(); ++i) {
        // Kahan compensation is only valid for the format and the update mode that it was accumulated under.
        if (policies.update != policies_.update || model.variables[i].type.format != variables_[i].type.format)
            state_.erase(variables_[i].name + kCompensationSuffix);
    }
    variables_ = std::move(model.variables);
    scalingState_ = allScalingState(model);
    layerPolicies_ = std::move(model.policies);
    policies_ = std::move(policies);
    convertVariables();
}

void Runner::restore(const Weights& saved) {
    state_.restore(saved);
    convertVariables();
}

void Runner::assign(const Variable& variable, const Array& values) {
    state_.assign(variable.name, arena_.backend().stored(variable.type), values,
                  layerPolicies_.at(variable.layer).storageRounding());
}

void Runner::convertVariables() {
    for (const Variable& variable : variables_) {
        if (state_.type(variable.name) != arena_.backend().stored(variable.type) ||
            layerPolicies_.at(variable.layer).storageRounding() != RoundingRule{})
            assign(variable, state_.read(variable.name));
    }
    // Scaling state stays through policies that do not use it, and begins with the first that does.
    for (const Variable& state : scalingState_) {
        assign(state,
               initialScalingState(
                   state, state_.contains(state.name) ? Weights{{state.name, state_.read(state.name)}} : Weights{}));
    }
}

std::vector<NamedArray> Runner::weights() const {
    std::vector<NamedArray> all;
    std::vector<std::string> names(variables_.size());
    std::ranges::transform(variables_, names.begin(), &Variable::name);
    Weights values = state_.readEach(names);
    all.reserve(names.size());
    for (const std::string& name : names) all.push_back({name, integersAsFloats(std::move(values.at(name)))});
    for (const Variable& state : scalingState_) all.push_back({state.name, state_.read(state.name)});
    return all;
}

void Runner::resetInference() {
    state_.eraseEndingIn(kInferenceSuffix);
}

Runner::Compiled& Runner::compiledFor(Mode mode, const Batch& batch) {
    PlanKey key = planKeyFor(isBaseline(mode) ? baselinePolicies(layerPolicies_, policies_.framework) : policies_, mode,
                             batch, dynamicInputs_);
    key.scalesDynamically = scalesDynamically_;
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    Backend& backend = arena_.backend();
    Plan plan = makePlan(task_, key, backend);
    requireRoomFor(plan, batch.rows, arena_);
    arena_.reserve(plan.layout.bytes);
    std::vector<std::byte*> addresses(plan.stored.size() + 1);
    return plans_.emplace(key, Compiled{std::move(plan), backend, std::move(addresses)}).first->second;
}

Runner::Result Runner::run(Mode mode, const Batch& batch, const StepScalars& scalars) {
    Compiled& compiled = bindAndUpload(mode, batch, scalars);
    compiled.run(Stage::Passes);
    return {compiled, arena_.buffer()};
}

Runner::Result Runner::runPart(Mode mode, const Batch& batch, const StepScalars& scalars,
                               const std::vector<TensorId>& wanted) {
    constexpr size_t kMostParts = 8;
    Compiled& compiled = bindAndUpload(mode, batch, scalars);
    if (!compiled.parts.contains(wanted)) {
        if (compiled.parts.size() == kMostParts) compiled.parts.clear();
        PlanPart part = partNeededFor(compiled.plan, wanted);
        compiled.parts.emplace(wanted, CompiledPart{compiled.backend.compile(compiled.plan.stored, part.operations),
                                                    std::move(part.isLeftOut)});
    }
    Result result(compiled, arena_.buffer());
    result.part_ = &compiled.parts.at(wanted);
    result.part_->executable(std::span(compiled.addresses).first(compiled.plan.stored.size()));
    return result;
}

Runner::Result Runner::runUpToLosses(Mode mode, const Batch& batch, const StepScalars& scalars) {
    Compiled& compiled = bindAndUpload(mode, batch, scalars);
    compiled.run(compiled.plan.pausesBeforeLosses() ? Stage::UpToLosses : Stage::Passes);
    return {compiled, arena_.buffer()};
}

void Runner::runFromLosses(const Result& partial, const StepScalars& scalars) {
    writeScalars(partial.plan(), scalars);
    partial.compiled_.run(Stage::FromLosses);
}

Runner::Result Runner::runWholeStep(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf) {
    Compiled& compiled = bindAndUpload(mode, batch, scalars);
    compiled.run(Stage::WholeStep, &foundInf);
    return {compiled, arena_.buffer()};
}

Runner::Compiled& Runner::bindAndUpload(Mode mode, const Batch& batch, const StepScalars& scalars) {
    Compiled& compiled = compiledFor(mode, batch);
    const Plan& plan = compiled.plan;
    arena_.reserve(plan.layout.bytes);  // A failed allocation for another plan may have left the arena empty.
    Buffer& memory = arena_.buffer();

    // The arena may have moved, and a change of policy may have moved the state.
    bindState(compiled);
    for (TensorId id = 0; id < plan.stored.size(); ++id) {
        const size_t offset = plan.layout.offsets[id];
        compiled.addresses[id] =
            offset == kNotInArena ? compiled.addresses[plan.program.owner(id)] : memory.address() + offset;
    }

    const auto fill = [&](const std::vector<NamedTensor>& tensors, const std::map<std::string, Array>& arrays) {
        for (const auto& [name, id] : tensors)
            upload(arrays.at(name), plan.stored[id], memory, plan.layout.offsets[id]);
    };
    fill(plan.inputs, batch.inputs);
    fill(plan.targets, batch.targets);
    fill(plan.sampleWeights, batch.sampleWeights);
    writeScalars(plan, scalars);
    return compiled;
}

void Runner::bindState(Compiled& compiled) {
    for (const auto& [name, tensor, storageRounding, byRow, initial] : compiled.plan.state) {
        const TensorType& type = compiled.plan.stored[tensor];
        if (initial != 0 && !state_.contains(name))
            state_.assign(name, type, {type.shape, std::vector<double>(type.size(), initial)}, storageRounding);
        compiled.addresses[tensor] = byRow ? state_.bindRows(name, type) : state_.bind(name, type, storageRounding);
    }
}

void Runner::writeScalars(const Plan& plan, const StepScalars& scalars) {
    const auto write = [&](TensorId tensor, const StepScalars& values) {
        arena_.buffer().write(plan.layout.offsets[tensor], std::as_bytes(std::span(&values, 1)));
    };
    write(plan.scalars, scalars);
    for (size_t i = 0; i < plan.maskedLosses.size(); ++i) {
        StepScalars weighted = scalars;
        if (!lossWeights_.empty()) weighted.lossScale *= lossWeights_.at(i);
        write(plan.maskedLosses[i].scalars, weighted);
    }
    for (size_t i = 0; i < plan.sharedSums.size(); ++i) {
        const TensorId others = plan.sharedSums[i].others;
        const TensorType& type = plan.stored[others];
        upload(sumsOfOthers_.empty() ? Array{type.shape, std::vector<double>(type.size())} : sumsOfOthers_.at(i), type,
               arena_.buffer(), plan.layout.offsets[others]);
    }
}

}  // namespace mantissa
