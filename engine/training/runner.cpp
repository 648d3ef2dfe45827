#include "engine/training/runner.h"

#include "engine/ops/transfer.h"

namespace mantissa {

Array Runner::Result::read(TensorId tensor) const {
    return download(plan().stored[tensor], arena_, plan().layout.offsets[tensor]);
}

double Runner::Result::figure(TensorId tensor) const {
    double value = 0;
    arena_.read(plan().layout.offsets[tensor], std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

math::RowScore Runner::Result::score(size_t objective) const {
    math::RowScore value;
    arena_.read(plan().layout.offsets[plan().scores[objective]], std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

Runner::Runner(Task task, Policies policies, const Weights& weights, Arena& arena)
    : task_(std::move(task)),
      policies_(std::move(policies)),
      arena_(arena),
      variables_(lowerSound(task_.graph, policies_).variables),
      state_(arena.backend()) {
    const Weights start = startingWeights(variables_, weights, task_.seed);
    for (const Variable& variable : variables_) {
        state_.assign(variable.name, arena.backend().stored({variable.shape, variable.format}),
                      start.at(variable.name));
    }
}

void Runner::setPolicies(Policies policies) {
    variables_ = lowerSound(task_.graph, policies).variables;
    policies_ = std::move(policies);
    for (const Variable& variable : variables_) {
        state_.bind(variable.name, arena_.backend().stored({variable.shape, variable.format}));
    }
}

std::vector<NamedArray> Runner::weights() const {
    std::vector<NamedArray> all;
    all.reserve(variables_.size());
    for (const Variable& variable : variables_) all.push_back({variable.name, state_.read(variable.name)});
    return all;
}

Runner::Compiled& Runner::compiledFor(const PlanKey& key) {
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    Backend& backend = arena_.backend();
    Compiled compiled{makePlan(task_, key, backend), {}, {}, {}};
    const Plan& plan = compiled.plan;
    arena_.reserve(plan.layout.bytes);
    compiled.passes = backend.compile(plan.stored, plan.operations(false));
    compiled.commit = backend.compile(plan.stored, plan.operations(true));
    compiled.addresses.resize(plan.stored.size());
    return plans_.emplace(key, std::move(compiled)).first->second;
}

Runner::Result Runner::run(Mode mode, const Batch& batch, const Controls& controls) {
    Compiled& compiled = compiledFor({policies_, batch.rows, mode});
    const Plan& plan = compiled.plan;
    Buffer& memory = arena_.buffer();

    // The arena may have moved, and a change of policy may have moved the state.
    for (const auto& [name, tensor] : plan.state) compiled.addresses[tensor] = state_.bind(name, plan.stored[tensor]);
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
    memory.write(plan.layout.offsets[plan.controls], std::as_bytes(std::span(&controls, 1)));
    compiled.passes(compiled.addresses);
    return {compiled, memory};
}

}  // namespace mantissa
