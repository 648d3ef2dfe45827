#pragma once

#include "engine/plan/plan.h"
#include "engine/training/arena.h"
#include "engine/training/batches.h"
#include "engine/training/model_state.h"

namespace mantissa {

/// Returns the task without the dtypes that its layers declare for their inputs. Those hold for one variant's
/// policies, and would be refused under others, such as the twin's. Its losses lose their own dtypes too.
Task withoutDeclaredDtypes(Task task);

/// Converts an integer variable, such as a count, to the floats that it is exported as. Other arrays are unchanged.
Array integersAsFloats(Array array);

/// Runs a model's plans on one back end. It owns the model's state, and caches each plan that it compiles.
class Runner {
    /// The parts of a plan that are compiled separately. Their order matters: the first three run only the forward and
    /// backward passes, and the last three take the `foundInf` flag.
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

    struct CompiledPart {
        Executable executable;
        std::vector<bool> isLeftOut;
    };

    struct Compiled {
        Plan plan;
        Backend& backend;
        std::vector<std::byte*> addresses;  // By tensor. The last is the address of `foundInf`.
        std::map<Stage, Executable> stages{};
        std::map<std::vector<TensorId>, CompiledPart> parts{};  // The last few, by the tensors that were wanted.

        const Executable& executable(Stage stage);
        void run(Stage stage, Buffer* foundInf = nullptr);
    };

public:
    /// Gives access to the tensors of a plan that has run. It is valid until the arena is next used.
    class Result {
    public:
        const Plan& plan() const { return compiled_.plan; }
        /// False if runPart() has left the tensor out.
        bool has(TensorId tensor) const { return part_ == nullptr || !part_->isLeftOut[plan().program.owner(tensor)]; }
        Array read(TensorId tensor) const;
        /// Reads at most so many of the tensor's first rows.
        Array readRows(TensorId tensor, int64_t rows) const;
        void write(TensorId tensor, const Array& values) const;
        /// Reads a host scalar, such as an amax. This waits for the device.
        double readScalar(TensorId tensor) const;
        math::RowScore score(size_t objective) const;
        /// Returns the regularizers' part of the loss.
        double penalty() const;
        /// Returns the index of each guard whose tensor is not finite, once the gradients are unscaled.
        std::vector<size_t> failedGuards(double lossScale) const;
        bool isFinite(double lossScale) const { return failedGuards(lossScale).empty(); }

        /// In a probe plan, computes each ProbedUpdate on copies.
        void runProbedUpdates() const { compiled_.run(Stage::DryRunUpdate); }
        /// Computes on copies the updates that could overflow. Returns the first that does, or null.
        const StagedUpdate* dryRunUpdate() const;
        /// Applies the pending values and the gradients to the state. Call dryRunUpdate() first.
        void commit() const { compiled_.run(Stage::Commit); }
        UpdateTally tally(TensorId tensor) const;
        /// Returns the total over all variables, after commit(). Empty if none narrower than float32 was updated.
        std::optional<UpdateTally> tally() const;

        // These check and commit on the device, without waiting for it. `foundInf` holds the result of a CheckFinite.
        void checkFinite(Buffer& foundInf) const { compiled_.run(Stage::CheckedDryRunUpdate, &foundInf); }
        void commitUnless(Buffer& foundInf) const { compiled_.run(Stage::GatedCommit, &foundInf); }
        bool wasCommitted() const { return readScalar(plan().foundInfCopy) == 0; }
        /// Returns a copy whose scores, penalty, tally and wasCommitted() stay valid when the arena is reused. It waits
        /// for the device only when one of those is read.
        Result summary() const;
        std::byte* address(TensorId tensor) const { return compiled_.addresses[tensor]; }

    private:
        friend class Runner;
        Result(Compiled& compiled, Buffer& arena) : compiled_(compiled), arena_(arena) {}

        template <class Struct>
        Struct readStruct(TensorId tensor) const;

        const Readable& memory() const { return snapshot_ ? *snapshot_ : arena_; }

        Compiled& compiled_;
        Buffer& arena_;
        std::shared_ptr<const Readable> snapshot_;
        const CompiledPart* part_ = nullptr;
    };

    /// Variables that `weights` lacks are initialized from the task's seed. Throws InputError.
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
    const ModelState& state() const { return state_; }
    /// Restores what ModelState::readAll() returned, under these or any other policies.
    void restore(const Weights& saved);
    /// The names of the states that stateful layers carry from batch to batch in training. Each has a row per batch
    /// row.
    const std::vector<std::string>& carriedStates() const { return carriedStates_; }
    /// Creates the slots and any other state that training on such batches needs, so that even the first snapshot has
    /// them. Throws InputError.
    void createState(const Batch& batch) { bindState(compiledFor(Mode::Train, batch)); }
    /// Returns every variable, in the order of Keras's get_weights() within each layer, and then any float8 scaling
    /// state. Integers are given as floats.
    std::vector<NamedArray> weights() const;

    /// Returns the plan that run() would use. Throws InputError.
    const Plan& planFor(Mode mode, const Batch& batch) { return compiledFor(mode, batch).plan; }
    /// Compiles the plan that run() would use, so that its errors show early. Throws InputError.
    void prepare(Mode mode, const Batch& batch) { compiledFor(mode, batch).executable(Stage::Passes); }
    /// Makes stateful layers start from zero in the next inference. Their training states stay as they are.
    void resetInference();
    /// Runs the forward and backward passes. A baseline computes every layer in float32 or wider.
    Result run(Mode mode, const Batch& batch, const StepScalars& scalars = {});
    /// Like run(), but only for the partNeededFor() these tensors of the plan.
    Result runPart(Mode mode, const Batch& batch, const StepScalars& scalars, const std::vector<TensorId>& wanted);
    /// Like run(), but a plan that pauses before its losses stops there, so that the next two can be called.
    Result runUpToLosses(Mode mode, const Batch& batch, const StepScalars& scalars);
    /// Sets a factor for each masked loss, for every run until the next call. An empty list means all ones.
    void setLossWeights(std::vector<double> factors) { lossWeights_ = std::move(factors); }
    /// Sets the other replicas' part of each SharedSum, for every run until the next call. An empty list means zeros.
    void setSumsOfOthers(std::vector<Array> sums) { sumsOfOthers_ = std::move(sums); }
    /// Runs the part of the plan that runUpToLosses() left out.
    void runFromLosses(const Result& partial, const StepScalars& scalars);
    /// Runs the passes, checkFinite() and commitUnless() as one executable.
    Result runWholeStep(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf);

private:
    Compiled& bindAndUpload(Mode mode, const Batch& batch, const StepScalars& scalars);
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
    std::vector<Variable> scalingState_;
    InputShapes dynamicInputs_;
    std::vector<std::string> carriedStates_;
    std::vector<double> lossWeights_;
    std::vector<Array> sumsOfOthers_;
    ModelState state_;
    std::map<PlanKey, Compiled> plans_;
};

}  // namespace mantissa
