#include "engine/backends/cpu/gemm/prefetcher.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/ops/math/cells.h"

namespace mantissa::cpu {
namespace {

struct VectorLanes {
    int64_t units;
    const std::vector<FloatPort>& ports;
    const FloatPort& carrier;
    Addresses at;

    bool isSet(TensorId mask, int64_t index) const { return integersAt(at, mask)[index] != 0; }
    const StepScalars& scalars(TensorId id) const { return controlsAt(at, id); }

    template <class Body>
    void each(const Body& body) const {
        forEach(units, body);
    }
    void load(TensorId id, int64_t first, float* to) const {
        if (id == kNoTensor) return void(std::fill_n(to, units, 0.0F));
        ports[id].readInto(at, {first, units}, to);
    }
    void store(TensorId id, int64_t first, const float* from) const {
        if (id != kNoTensor) ports[id].write(at, {first, units}, from);
    }
    void round(float* x, RandomKey key) const { carrier.roundByRule(x, units, key, 0); }
    void activate(const ElementFunction& function, float* x, float* slope) const {
        math::withCurve<float>(function, [&](const auto& curve) {
            each([=](int64_t u) {
                const float given = x[u];
                x[u] = curve.value(given);
                slope[u] = curve.gradient(given, 1);
            });
        });
    }
};

template <class Op>
class RnnKernel {
public:
    RnnKernel(const Op& op, const std::vector<TensorType>& tensors, OneDnn& library)
        : plan_(op, tensors),
          carrier_(plan_.tensors, plan_.schedule.operand, op.of.rule),
          addresses_(plan_.tensors.size()),
          kept_(plan_.schedule.rows * math::kKeptArrays * plan_.schedule.units) {
        for (TensorId id = 0; id < plan_.tensors.size(); ++id) {
            ports_.emplace_back(plan_.tensors, id);
            if (id >= plan_.outer.size())
                addresses_[id] = room_.emplace_back(allocateOnHost(plan_.tensors[id].bytes()))->address();
        }
        const KernelMaker maker(plan_.tensors, library);
        for (size_t workspaceTaken = 0; const auto& [narrowing, product] : plan_.products) {
            narrowings_.push_back(narrowing.empty() ? Executable{} : std::visit(maker, narrowing.front()));
            products_.push_back(maker.repeated(product, workspaceTaken));
        }
    }

    void run(Addresses outer) {
        for (TensorId id = 0; id < plan_.outer.size(); ++id) addresses_[id] = outer[plan_.outer[id]];
        for (const auto& product : products_) product.arrange(addresses_);
        rowsGoAlone() ? runInGroups() : runInLockstep();
    }

private:
    static constexpr int64_t kElementsOfWorkEach = 16;  // For a unit's step.

    /// Else threads share each product, and wait for each other twice in a step.
    bool rowsGoAlone() const {
        constexpr int64_t kRowsWorthAPass = 4, kMostUnitsInTheCache = 128;
        return !narrowings_.front() &&
               (plan_.schedule.rows >= kRowsWorthAPass * threadCount() || plan_.schedule.units <= kMostUnitsInTheCache);
    }

    /// Each group of rows goes through all the steps on one thread.
    void runInGroups() {
        constexpr int64_t kMostRows = 48;
        const int64_t all = plan_.schedule.rows, parts = std::min(threadCount(), all);
        const int64_t groups = std::min(all, ((all - 1) / parts / kMostRows + 1) * parts);
        const int64_t work = all / groups * plan_.schedule.steps * plan_.schedule.units * kElementsOfWorkEach;
        parallelFor(groups, work, [&](int64_t, int64_t group) {
            const int64_t first = all * group / groups, end = all * (group + 1) / groups;
            Prefetcher fetcher;
            plan_.run(
                [&](Phase phase, int64_t step) {
                    for (int64_t row = first; row < end; ++row) runPhase(phase, row, step);
                    fetcher = fetcherFor({first, end - first}, std::is_same_v<Op, Rnn> ? step + 1 : step - 1);
                },
                [&](size_t index) { products_[index].multiplyRows(addresses_, {first, end - first}, fetcher); });
        });
    }

    /// What these rows read and write in a step lies far apart, where the processor would not look for it.
    Prefetcher fetcherFor(Range rows, int64_t step) const {
        const int64_t steps = plan_.schedule.steps;
        Prefetcher fetcher;
        for (TensorId id = 0; id < plan_.outer.size() && step >= 0 && step < steps; ++id) {
            const TensorType& type = plan_.tensors[id];
            if (type.shape.size() != 3) continue;
            const int64_t bytes = type.shape[2] * static_cast<int64_t>(bytesPerElement(type.storage));
            fetcher.add(addresses_[id] + (rows.first * steps + step) * bytes, bytes, rows.count, steps * bytes);
        }
        return fetcher;
    }

    void runInLockstep() {
        plan_.run(
            [&](Phase phase, int64_t step) {
                parallelFor(plan_.schedule.rows, plan_.schedule.units * kElementsOfWorkEach,
                            [&](int64_t, int64_t row) { runPhase(phase, row, step); });
            },
            [&](size_t index) {
                if (narrowings_[index]) narrowings_[index](addresses_);
                products_[index].multiply(addresses_);
            });
    }

    void runPhase(Phase phase, int64_t row, int64_t step) {
        const int64_t units = plan_.schedule.units;
        math::runPhase<float>(
            plan_.schedule, VectorLanes{units, ports_, carrier_, addresses_}, phase,
            {row, step, &kept_[row * math::kKeptArrays * units], scratch(0, math::kSpareArrays * units)});
    }

    RnnPlan<Op> plan_;
    FloatPort carrier_;
    std::vector<FloatPort> ports_;
    std::vector<std::unique_ptr<Buffer>> room_;
    std::vector<std::byte*> addresses_;
    LineAligned<float> kept_;
    std::vector<Executable> narrowings_;
    std::vector<KernelMaker::RepeatedProduct> products_;
};

template <class Op>
Executable sweeping(const Op& op, const std::vector<TensorType>& tensors, OneDnn& library) {
    return [sweeper = std::make_shared<RnnKernel<Op>>(op, tensors, library)](Addresses at) { sweeper->run(at); };
}

}  // namespace

Executable KernelMaker::operator()(const Rnn& op) const {
    return sweeping(op, tensors_, library_);
}

Executable KernelMaker::operator()(const RnnGrad& op) const {
    return sweeping(op, tensors_, library_);
}

}  // namespace mantissa::cpu
