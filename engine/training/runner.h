#pragma once

#include "engine/plan/plan.h"
#include "engine/training/batches.h"
#include "engine/training/model_state.h"

namespace mantissa {

/// A model's state on a back end, and every plan that has been made over it.
class Runner {
    /// Stretches of a plan. The last three take a latch.
    enum class Stage {
        Passes,
        UpToLosses,
        FromLosses,
        DryRunUpdate,
        Commit,
        CheckedDryRunUpdate,
        GatedCommit,
        WholeStep
    };

    struct Compiled {
        Plan plan;
        Backend& backend;
        std::vector<std::byte*> addresses;  // The last is the latch's.
        std::map<Stage, Executable> stages{};

        const Executable& executable(Stage stage);
        void run(Stage stage, Buffer* foundInf = nullptr);
    };

public:
    /// A plan that has run. It lasts until the arena is next used.
    class Result {
    public:
        const Plan& plan() const { return compiled_.plan; }
        Array read(TensorId tensor) const;
        void write(TensorId tensor, const Array& values) const;
        double figure(TensorId tensor) const;
        math::RowScore score(size_t objective) const;
        /// The regularizers' share of the loss.
        double penalty() const;
        /// Whether every guard holds, once this scale is taken out of the gradients.
        bool isFinite(double lossScale) const;

        /// In a probe plan, works out each ProbedUpdate.
        void tryUpdates() const { compiled_.run(Stage::DryRunUpdate); }
        /// Works out the updates that could overflow, and returns the first that does, or null.
        const StagedUpdate* dryRunUpdate() const;
        /// After the rehearsal. Applies the pending values and the gradients to the state.
        void commit() const { compiled_.run(Stage::Commit); }
        UpdateTally tally(TensorId tensor) const;
        /// After the commit. Empty if no variable narrower than float32 was updated.
        std::optional<UpdateTally> tally() const;

        // The same steps without the host. `foundInf` holds the figure of a CheckFinite.
        void judge(Buffer& foundInf) const { compiled_.run(Stage::CheckedDryRunUpdate, &foundInf); }
        void commitUnless(Buffer& foundInf) const { compiled_.run(Stage::GatedCommit, &foundInf); }
        bool wasCommitted() const { return figure(plan().foundInfCopy) == 0; }
        /// One whose scores, penalty, tally and verdict last, and are waited for only when they are read.
        Result summary() const;
        std::byte* address(TensorId tensor) const { return compiled_.addresses[tensor]; }

    private:
        friend class Runner;
        Result(Compiled& compiled, Buffer& arena) : compiled_(compiled), arena_(arena) {}

        template <class Figures>
        Figures figures(TensorId tensor) const;

        const Readable& memory() const { return snapshot_ ? *snapshot_ : arena_; }

        Compiled& compiled_;
        Buffer& arena_;
        std::shared_ptr<const Readable> snapshot_;
    };

    /// Variables that `weights` lacks are drawn from the task's seed. Throws InputError.
    Runner(Task task, Policies policies, const Weights& weights, Arena& arena);

    const Task& task() const { return task_; }
    const Policies& policies() const { return policies_; }
    const LayerPolicies& layerPolicies() const { return layerPolicies_; }
    /// Rounds the state to its new formats. Throws InputError, and then changes nothing.
    void setPolicies(Policies policies);
    void setScalesDynamically(bool dynamic) { scalesDynamically_ = dynamic; }
    bool scalesDynamically() const { return scalesDynamically_; }

    const std::vector<Variable>& variables() const { return variables_; }
    ModelState& state() { return state_; }
    /// Takes what ModelState::readAll() gave, under any policies.
    void restore(const Weights& saved);
    /// The states that stateful layers hand from batch to batch in training, which have a row for each of the batch's.
    const std::vector<std::string>& carriedStates() const { return carriedStates_; }
    /// Makes the slots and all else that training on such batches keeps, so that a snapshot has them from the start.
    /// Throws InputError.
    void createState(const Batch& batch) { bindState(compiledFor(Mode::Train, batch)); }
    /// Every variable, in the order of Keras's get_weights() within each layer. A count is given as a float.
    std::vector<NamedArray> weights() const;

    /// Makes the plan that run() would, so that its faults show early. Throws InputError.
    void prepare(Mode mode, const Batch& batch) { compiledFor(mode, batch).executable(Stage::Passes); }
    /// Stateful layers start from zero in the next inference. Those of training stay as they are.
    void resetInference();
    /// Runs the forward and backward passes. A baseline computes every layer in float32 or wider.
    Result run(Mode mode, const Batch& batch, const StepScalars& scalars = {});
    /// As run(), but a plan with masked losses stops short of them.
    Result begin(Mode mode, const Batch& batch, const StepScalars& scalars);
    /// A factor for each masked loss, or none for all ones. They hold for every run until they are set again.
    void weighLosses(std::vector<double> factors) { lossFactors_ = std::move(factors); }
    /// The rest of what begin() stopped short of.
    void finish(const Result& begun, const StepScalars& scalars);
    /// The passes, judge() and commitUnless() as one executable.
    Result runWholeStep(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf);

private:
    Compiled& loaded(Mode mode, const Batch& batch, const StepScalars& scalars);
    Compiled& compiledFor(Mode mode, const Batch& batch);
    void bindState(Compiled& compiled);
    void writeScalars(const Plan& plan, const StepScalars& scalars);
    void assign(const Variable& variable, const Array& values);
    void convertVariables();

    Task task_;
    Policies policies_;
    LayerPolicies layerPolicies_;
    bool scalesDynamically_ = false;
    Arena& arena_;
    std::vector<Variable> variables_;
    InputShapes dynamicInputs_;
    std::vector<std::string> carriedStates_;
    std::vector<double> lossFactors_;
    ModelState state_;
    std::map<PlanKey, Compiled> plans_;
};

}  // namespace mantissa
