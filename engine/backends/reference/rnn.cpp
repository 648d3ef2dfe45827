#include "engine/backends/reference/interpreter.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/ops/math/rnn_cells.h"

namespace mantissa::reference {
namespace {

struct ScalarLanes {
    const Recurrence& recurrence;
    int64_t units;
    const std::vector<TensorType>& tensors;
    Addresses addresses;

    Elements at(TensorId id) const { return {tensors[id], addresses[id]}; }
    bool isSet(TensorId mask, int64_t index) const { return at(mask)[index] != 0; }
    const StepScalars& scalars(TensorId id) const { return *reinterpret_cast<const StepScalars*>(addresses[id]); }

    template <class Body>
    void each(const Body& body) const {
        for (int64_t unit = 0; unit < units; ++unit) body(unit);
    }
    void load(TensorId id, int64_t first, double* to) const {
        each([&](int64_t u) { to[u] = id == kNoTensor ? 0 : at(id)[first + u]; });
    }
    void store(TensorId id, int64_t first, const double* from) const {
        if (id != kNoTensor) each([&](int64_t u) { at(id).set(first + u, from[u]); });
    }
    void round(double* x, RandomKey key) const {
        each([&](int64_t u) {
            x[u] = roundTo(x[u], recurrence.stateFormat, recurrence.rule, key.bits32(static_cast<uint32_t>(u)));
        });
    }
    void roundToNearest(double* x) const {
        each([&](int64_t u) { x[u] = roundTo(x[u], recurrence.stateFormat); });
    }
    void apply(const ElementFunction& function, double* x) const {
        math::withEvaluator<double>(
            function, [&](const auto& evaluator) { each([&](int64_t u) { x[u] = evaluator.value(x[u]); }); });
    }
    void activate(const ElementFunction& function, double* x, double* derivative) const {
        math::withEvaluator<double>(function, [&](const auto& evaluator) {
            each([&](int64_t u) {
                derivative[u] = evaluator.gradient(x[u], 1);
                x[u] = evaluator.value(x[u]);
            });
        });
    }
};

template <class Op>
void runRnn(const Op& op, const std::vector<TensorType>& tensors, Addresses outer) {
    const RnnPlan<Op> plan(op, tensors);
    const int64_t rows = plan.schedule.rows, units = plan.schedule.units;
    std::vector<std::vector<double>> temporaries(plan.tensors.size());
    std::vector<std::byte*> addresses;
    for (TensorId id = 0; id < plan.tensors.size(); ++id) {
        if (id >= plan.programIds.size()) temporaries[id].resize(plan.tensors[id].size());
        addresses.push_back(id < plan.programIds.size() ? outer[plan.programIds[id]]
                                                        : reinterpret_cast<std::byte*>(temporaries[id].data()));
    }
    std::vector<double> state(rows * math::kStateArrays * units), scratch(math::kScratchArrays * units);
    const ScalarLanes lanes{plan.schedule.op.params, units, plan.tensors, addresses};
    plan.run(
        [&](RnnPhase phase, int64_t step) {
            for (int64_t row = 0; row < rows; ++row)
                math::runPhase<double>(plan.schedule, lanes, phase,
                                       {row, step, &state[row * math::kStateArrays * units], scratch.data(), units});
        },
        [&](size_t index) {
            for (const Operation& each : plan.products[index].quantizeOps)
                runOnReference(each, plan.tensors, addresses);
            runOnReference(plan.products[index].product, plan.tensors, addresses);
        });
}

}  // namespace

void Interpreter::operator()(const Rnn& op) const {
    runRnn(op, tensors_, addresses_);
}

void Interpreter::operator()(const RnnGrad& op) const {
    runRnn(op, tensors_, addresses_);
}

}  // namespace mantissa::reference
