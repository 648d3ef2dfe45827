#pragma once

#include "engine/plan/plan.h"
#include "engine/training/batches.h"
#include "engine/training/model_state.h"

namespace mantissa {

/// A model's state on a back end, and every plan that has been made over it.
class Runner {
    struct Compiled {
        Plan plan;
        Executable passes;
        Executable commit;
        std::vector<std::byte*> addresses;
    };

public:
    /// A plan that has run. It lasts until the arena is next used.
    class Result {
    public:
        const Plan& plan() const { return compiled_.plan; }
        Array read(TensorId tensor) const;
        double figure(TensorId tensor) const;
        math::RowScore score(size_t objective) const;
        /// Applies the pending values and the gradients to the state.
        void commit() const { compiled_.commit(compiled_.addresses); }

    private:
        friend class Runner;
        Result(const Compiled& compiled, const Buffer& arena) : compiled_(compiled), arena_(arena) {}

        const Compiled& compiled_;
        const Buffer& arena_;
    };

    /// Variables that `weights` lacks are drawn from the task's seed. Throws InputError.
    Runner(Task task, Policies policies, const Weights& weights, Arena& arena);

    const Task& task() const { return task_; }
    void setPolicies(Policies policies);

    const std::vector<Variable>& variables() const { return variables_; }
    ModelState& state() { return state_; }
    /// Every variable, in the order of Keras's get_weights() within each layer.
    std::vector<NamedArray> weights() const;

    /// Runs all but the commit.
    Result run(Mode mode, const Batch& batch, const Controls& controls = {});

private:
    Compiled& compiledFor(const PlanKey& key);

    Task task_;
    Policies policies_;
    Arena& arena_;
    std::vector<Variable> variables_;
    ModelState state_;
    std::map<PlanKey, Compiled> plans_;
};

}  // namespace mantissa
