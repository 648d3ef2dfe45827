#include "engine/backends/gpu/launcher.h"
#include "engine/backends/gpu/rnn_paths.h"

namespace mantissa::gpu {

std::optional<std::string> whyStepIsNotFused(const Recurrence& recurrence, const std::vector<TensorType>& tensors) {
    // Each thread block reads its units' share of the recurrent weights, and the whole hidden state of its rows. A wide
    // layer is left to cuBLASLt, whose larger tiles read them fewer times.
    constexpr int64_t kMaxUnits = 1024;
    const TensorType& kernel = tensors[recurrence.kernel];
    if (recurrence.operands) return "its operands are quantized";
    if ((kernel.format != kFloat16 && kernel.format != kBfloat16) || recurrence.stateFormat != kernel.format)
        return "it does not compute in float16 or bfloat16";
    if (recurrence.cell.hasCandidateKernel()) return "its cell has a second product";
    if (kernel.shape[0] % kPackSize != 0) return fmt::format("its units are not a multiple of {}", kPackSize);
    if (kernel.shape[0] > kMaxUnits) return fmt::format("it has more than {} units", kMaxUnits);
    return std::nullopt;
}

template <class Op>
void Launcher::runRnn(const Op& op) {
    const RnnPlan<Op> plan(op, tensors_);
    const RnnSchedule<Op>& schedule = plan.schedule;
    std::vector<std::byte*> addresses;
    addresses.reserve(plan.tensors.size());
    for (TensorId id = 0; id < plan.tensors.size(); ++id)
        addresses.push_back(id < plan.programIds.size() ? address(plan.programIds[id])
                                                        : allocateScratch(plan.tensors[id].bytes()));
    const auto multiply = [&](size_t index) {
        runNested(plan.tensors, addresses, plan.products[index].quantizeOps);
        runNested(plan.tensors, addresses, std::array{Operation(plan.products[index].product)});
    };

    // A fused product reads the operand while the same launch writes the next, so there are two.
    FusedRnnProduct fused{};
    void* spareOperand = nullptr;
    View kernel = view(op.params.kernel);
    if (capabilities_.has(FastPath::FusedRnnStep) && !inDouble_ && is16Bit(kernel.storage) &&
        !whyStepIsNotFused(op.params, tensors_)) {
        if (std::is_same_v<Op, Rnn>) {
            kernel = scratchView({kernel.shape[1], kernel.shape[0]}, kernel.storage);
            stridedCopy({view(op.params.kernel), {1, 0}}, kernel.shape, kernel);
        }
        const auto outputs = static_cast<Index>(kernel.shape[0]), depth = static_cast<Index>(kernel.shape[1]);
        fused = {kernel.storage,
                 {nullptr, static_cast<Index>(schedule.rows), depth, depth},
                 {reinterpret_cast<const uint16_t*>(kernel.address), outputs, depth, depth},
                 outputs / static_cast<Index>(schedule.units)};
        spareOperand = allocateScratch(plan.tensors[schedule.operand].bytes());
    }

    dispatchComputeType([&]<class T>(T) {
        RnnStep<T, Op> step{schedule,
                            {},
                            Rounder(op.params.stateFormat, op.params.rule),
                            Rounder(op.params.stateFormat),
                            at<StepScalars>(op.params.scalars),
                            scratchArray<T>(math::kStateArrays * schedule.rows * schedule.units)};
        for (TensorId id = 0; id < std::min(plan.tensors.size(), step.tensors.size()); ++id)
            step.tensors.at(id) = {{addresses[id], plan.tensors[id].storage}, Rounder(plan.tensors[id].format)};
        for (size_t index = 0; isDryRun() && fused.gates == 0 && index < plan.products.size(); ++index) multiply(index);
        if (isDryRun()) return;
        plan.run(
            [&](RnnPhase phase, int64_t time) {
                std::tie(step.phase, step.step) = std::pair(phase, time);
                launch(step);
                step.product = {};
            },
            [&](size_t index) {
                if (fused.gates == 0) return multiply(index);
                std::swap(step.tensors.at(schedule.operand).address, spareOperand);
                step.product = fused;
                step.product.operand.address = static_cast<const uint16_t*>(spareOperand);
            });
    });
}

void Launcher::operator()(const Rnn& op) {
    runRnn(op);
}

void Launcher::operator()(const RnnGrad& op) {
    runRnn(op);
}

}  // namespace mantissa::gpu
