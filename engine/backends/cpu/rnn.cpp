#include "engine/backends/cpu/gemm/prefetcher.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/ops/math/rnn_cells.h"

namespace mantissa::cpu {
namespace {

/// The `Lanes` that the cells in ops/math are written against, for the CPU: SIMD loops over all the units of one row.
struct VectorLanes {
    int64_t units;
    const std::vector<FloatAccessor>& accessors;
    const FloatAccessor& stateAccessor;
    Addresses at;

    bool isSet(TensorId mask, int64_t index) const { return integersAt(at, mask)[index] != 0; }
    const StepScalars& scalars(TensorId id) const { return stepScalarsAt(at, id); }

    template <class Body>
    void each(const Body& body) const {
        forEach(units, body);
    }
    void load(TensorId id, int64_t first, float* to) const {
        if (id == kNoTensor) return void(std::fill_n(to, units, 0.0F));
        accessors[id].readInto(at, {first, units}, to);
    }
    void store(TensorId id, int64_t first, const float* from) const {
        if (id != kNoTensor) accessors[id].write(at, {first, units}, from);
    }
    void round(float* x, RandomKey key) const { stateAccessor.roundByRule(x, units, key, 0); }
    void roundToNearest(float* x) const { stateAccessor.round(x, x, units); }
    void apply(const ElementFunction& function, float* x) const { applyFunction(function, x, x, units); }
    void activate(const ElementFunction& function, float* x, float* derivative) const {
        math::withEvaluator<float>(function, [&](const auto& evaluator) {
            each([=](int64_t u) {
                const float input = x[u];
                x[u] = evaluator.value(input);
                derivative[u] = evaluator.gradient(input, 1);
            });
        });
    }
};

/// Runs an Rnn or RnnGrad: at each time step, the cell's element-wise phases around a MatMul with the recurrent
/// weights, which are packed once for all steps.
template <class Op>
class RnnKernel {
public:
    RnnKernel(const Op& op, const std::vector<TensorType>& tensors, OneDnn& oneDnn)
        : plan_(op, tensors),
          stateAccessor_(plan_.tensors, plan_.schedule.operand, op.params.rule),
          addresses_(plan_.tensors.size()),
          cellState_(plan_.schedule.rows * math::kStateArrays * plan_.schedule.units) {
        for (TensorId id = 0; id < plan_.tensors.size(); ++id) {
            accessors_.emplace_back(plan_.tensors, id);
            if (id >= plan_.programIds.size())
                addresses_[id] = temporaries_.emplace_back(allocateOnHost(plan_.tensors[id].bytes()))->address();
        }
        const KernelFactory factory(plan_.tensors, oneDnn);
        for (size_t workspaceBytes = 0; const auto& [quantization, matMul] : plan_.products) {
            quantizers_.push_back(quantization.empty() ? Executable{} : std::visit(factory, quantization.front()));
            matMuls_.push_back(factory.prepacked(matMul, workspaceBytes));
        }
    }

    void run(Addresses programAddresses) {
        for (TensorId id = 0; id < plan_.programIds.size(); ++id)
            addresses_[id] = programAddresses[plan_.programIds[id]];
        for (const auto& matMul : matMuls_) matMul.packB(addresses_);
        splitsByRows() ? runInGroups() : runInLockstep();
    }

private:
    static constexpr int64_t kCostPerUnit = 16;  // The cost of one time step of one unit.

    /// Whether each thread takes its own rows through all time steps. Otherwise the threads share each MatMul, and
    /// synchronise twice in every step.
    bool splitsByRows() const {
        constexpr int64_t kMinRowsPerThread = 4, kMaxUnitsInCache = 128;
        return !quantizers_.front() &&
               (plan_.schedule.rows >= kMinRowsPerThread * threadCount() || plan_.schedule.units <= kMaxUnitsInCache);
    }

    /// Each group of rows goes through all the time steps on one thread.
    void runInGroups() {
        constexpr int64_t kMaxGroupRows = 48;
        const int64_t rows = plan_.schedule.rows, parts = std::min(threadCount(), rows);
        const int64_t groups = std::min(rows, ((rows - 1) / parts / kMaxGroupRows + 1) * parts);
        const int64_t work = rows / groups * plan_.schedule.steps * plan_.schedule.units * kCostPerUnit;
        parallelFor(groups, work, [&](int64_t, int64_t group) {
            const int64_t first = rows * group / groups, end = rows * (group + 1) / groups;
            Prefetcher prefetcher;
            plan_.run(
                [&](RnnPhase phase, int64_t step) {
                    for (int64_t row = first; row < end; ++row) runPhase(phase, row, step);
                    prefetcher = prefetcherFor({first, end - first}, std::is_same_v<Op, Rnn> ? step + 1 : step - 1);
                },
                [&](size_t index) { matMuls_[index].multiplyRows(addresses_, {first, end - first}, prefetcher); });
        });
    }

    /// Queues what these rows read and write in a time step. The rows lie too far apart for the hardware prefetcher.
    Prefetcher prefetcherFor(Range rows, int64_t step) const {
        const int64_t steps = plan_.schedule.steps;
        Prefetcher prefetcher;
        for (TensorId id = 0; id < plan_.programIds.size() && step >= 0 && step < steps; ++id) {
            const TensorType& type = plan_.tensors[id];
            if (type.shape.size() != 3) continue;
            const int64_t bytes = type.shape[2] * static_cast<int64_t>(bytesPerElement(type.storage));
            prefetcher.add(addresses_[id] + (rows.first * steps + step) * bytes, bytes, rows.count, steps * bytes);
        }
        return prefetcher;
    }

    void runInLockstep() {
        plan_.run(
            [&](RnnPhase phase, int64_t step) {
                parallelFor(plan_.schedule.rows, plan_.schedule.units * kCostPerUnit,
                            [&](int64_t, int64_t row) { runPhase(phase, row, step); });
            },
            [&](size_t index) {
                if (quantizers_[index]) quantizers_[index](addresses_);
                matMuls_[index].multiply(addresses_);
            });
    }

    void runPhase(RnnPhase phase, int64_t row, int64_t step) {
        const int64_t units = plan_.schedule.units;
        math::runPhase<float>(plan_.schedule, VectorLanes{units, accessors_, stateAccessor_, addresses_}, phase,
                              {row, step, &cellState_[row * math::kStateArrays * units],
                               scratch(0, math::kScratchArrays * units), units});
    }

    RnnPlan<Op> plan_;
    FloatAccessor stateAccessor_;
    std::vector<FloatAccessor> accessors_;
    std::vector<std::unique_ptr<Buffer>> temporaries_;
    std::vector<std::byte*> addresses_;
    CacheAlignedVector<float> cellState_;
    std::vector<Executable> quantizers_;
    std::vector<KernelFactory::PrepackedMatMul> matMuls_;
};

template <class Op>
Executable rnnKernel(const Op& op, const std::vector<TensorType>& tensors, OneDnn& oneDnn) {
    return [kernel = std::make_shared<RnnKernel<Op>>(op, tensors, oneDnn)](Addresses at) { kernel->run(at); };
}

}  // namespace

Executable KernelFactory::operator()(const Rnn& op) const {
    return rnnKernel(op, tensors_, oneDnn_);
}

Executable KernelFactory::operator()(const RnnGrad& op) const {
    return rnnKernel(op, tensors_, oneDnn_);
}

}  // namespace mantissa::cpu
