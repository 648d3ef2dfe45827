#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

template <class Op>
void Launcher::runRnnStepwise(const Op& op) {
    const RnnPlan<Op> plan(op, tensors_);
    std::vector<std::byte*> addresses;
    addresses.reserve(plan.tensors.size());
    for (TensorId id = 0; id < plan.tensors.size(); ++id)
        addresses.push_back(id < plan.programIds.size() ? address(plan.programIds[id])
                                                        : allocateScratch(plan.tensors[id].bytes()));
    const auto outOf = [&](TensorId id, const RoundingRule& rule = {}) {
        return Out(addresses[id], plan.tensors[id].storage, plan.tensors[id].format, rule);
    };
    const auto multiply = [&](size_t index) {
        runNested(plan.tensors, addresses, plan.products[index].quantizeOps);
        runNested(plan.tensors, addresses, std::array{Operation(plan.products[index].product)});
    };
    dispatchComputeType([&]<class T>(T) {
        using Body = RnnPhaseKernel<T, Op>;
        const int64_t threads = plan.schedule.rows * plan.schedule.units;
        Body body{plan.schedule,
                  {},
                  outOf(plan.schedule.operand, op.params.rule),
                  outOf(plan.schedule.operand),
                  at<StepScalars>(op.params.scalars),
                  scratchArray<T>(threads * Body::kArrays)};
        for (TensorId id = 0; id < std::min(plan.tensors.size(), body.tensors.size()); ++id)
            body.tensors.at(id) = outOf(id);
        for (size_t index = 0; isDryRun() && index < plan.products.size(); ++index) multiply(index);
        if (isDryRun()) return;
        plan.run(
            [&](RnnPhase phase, int64_t step) {
                std::tie(body.phase, body.step) = std::pair(phase, step);
                // The count is inflated so that each thread gets one unit.
                forEach(threads * ForEach<Body>::kIndicesPerThread, body);
            },
            multiply);
    });
}

std::optional<RnnCall::MemoryLayout> Launcher::prepareCudnnRnn(const Rnn& op) {
    if (!op.params.mayUseLibrary || whyNotCudnn(op, tensors_)) return std::nullopt;
    const RnnCall call = rnnFor(op, tensors_);
    const bool isNative = formatOf(call.storage) == op.params.stateFormat;
    // cuDNN's reserve space is in scratch memory, so the backward pass must be in the same executable.
    const bool hasBothPasses = !call.isTraining || std::ranges::any_of(operations_, [&](const Operation& other) {
        const auto* const back = std::get_if<RnnGrad>(&other);
        return back != nullptr && back->savedDerivatives == op.savedDerivatives;
    });
    return isNative && hasBothPasses ? device_.prepare(call) : std::nullopt;
}

Launcher::SavedRnn Launcher::packForCudnn(const Rnn& op, const RnnCall::MemoryLayout& memoryLayout) {
    const RnnCall call = rnnFor(op, tensors_);
    const PackedSteps packed{static_cast<Index>(call.rows),
                             static_cast<Index>(call.steps),
                             static_cast<Index>(call.units),
                             static_cast<Index>(call.gates()),
                             scratchArray<int32_t>(size(op.params.mask)),
                             scratchArray<int32_t>(size(op.params.mask))};
    auto* const lengths = scratchArray<int32_t>(call.rows);
    forEach(call.rows, IndexValidStepsKernel{packed, at<int32_t>(op.params.mask), lengths});

    const View weights =
        scratchView({static_cast<int64_t>(memoryLayout.weights / bytesPerElement(call.storage))}, call.storage);
    combine(false, {}, {}, weights.shape, weights);
    forEach(size(op.params.kernel),
            PackRnnWeightsKernel{packed, memoryLayout.inputWeights, memoryLayout.recurrentWeights,
                                 memoryLayout.recurrentBias, in(op.params.kernel), in(op.bias), weights.out()});
    const auto copyOf = [&](TensorId state) -> std::byte* {
        if (state == kNoTensor) return nullptr;
        const View copy = scratchView(shape(state), call.storage);
        stridedCopy({view(state)}, copy.shape, copy);
        return copy.address;
    };
    std::byte *const hx = copyOf(op.firstH), *const cx = copyOf(op.firstC),
                     *const y = scratchView({call.steps, call.rows, call.units}, call.storage).address,
                     *const reserve = allocateScratch(memoryLayout.reserve);
    return {call, memoryLayout, packed, {lengths, weights.address, nullptr, y, hx, cx, nullptr, reserve, nullptr}};
}

void Launcher::runRnnWithCudnn(const Rnn& op, const RnnCall::MemoryLayout& memoryLayout) {
    const SavedRnn saved = packForCudnn(op, memoryLayout);
    const RnnCall& call = saved.call;
    if (call.isTraining) {
        savedRnns_.emplace(op.savedDerivatives, saved);
        scratchPersistent_ = scratchUsed_;
    }
    const View x = scratchView(shape(op.projected), call.storage),
               lastC = scratchView({call.rows, call.units}, call.storage);
    const float saturation = op.params.stateFormat == kFloat16 ? 0x1p15F : 0x1p100F;
    forEach(x.size(), PackRnnInputKernel{saved.packed, saturation, in(op.projected), x.out()});
    RnnCall::Tensors tensors = saved.tensors;
    tensors.x = x.address;
    tensors.cy = call.isLstm ? lastC.address : nullptr;
    tensors.workspace = allocateScratch(memoryLayout.workspace);
    if (!isDryRun()) device_.run(call, tensors);
    if (op.lastC != kNoTensor) stridedCopy({lastC}, lastC.shape, view(op.lastC));

    const bool needsResetGate = call.isTraining && !call.isLstm;
    View previousH = op.kernelInputs != kNoTensor ? view(op.kernelInputs)
                     : needsResetGate             ? scratchView({size(op.params.mask), call.units}, call.storage)
                                                  : View{{}, kFloat32, Storage::Float32, nullptr};
    const int64_t states = call.rows * call.steps * call.units;
    forEach(states, UnpackRnnOutputKernel{saved.packed,
                                          op.params.repeatsOutput,
                                          {tensors.y, call.storage},
                                          in(op.firstH),
                                          out(op.sequence),
                                          previousH.out(),
                                          out(op.lastH)});
    if (!needsResetGate) return;
    View kernel = view(op.params.kernel);
    previousH.shape = {1, call.rows * call.steps, call.units};
    kernel.shape = withBatch(1, kernel.shape);
    const View sums = batchedMatMul(previousH, kernel, false, false);
    forEach(states, GruResetGateKernel{saved.packed, op.params.cell.gate, in(op.projected), sums.in(), in(op.bias),
                                       at<float>(op.savedDerivatives)});
}

void Launcher::operator()(const Rnn& op) {
    const std::optional<RnnCall::MemoryLayout> memoryLayout = prepareCudnnRnn(op);
    memoryLayout ? runRnnWithCudnn(op, *memoryLayout) : runRnnStepwise(op);
}

void Launcher::operator()(const RnnGrad& op) {
    if (!savedRnns_.contains(op.savedDerivatives)) return runRnnStepwise(op);
    auto [call, memoryLayout, packed, tensors] = savedRnns_.at(op.savedDerivatives);
    const auto scratch = [storage = call.storage, this](const Shape& wanted) { return scratchView(wanted, storage); };
    const View dy = scratch({call.steps, call.rows, call.units}), dx = scratch({call.steps, call.rows, packed.width()}),
               dhx = scratch({call.rows, call.units}), dcx = scratch(dhx.shape);
    forEach(dy.size(),
            PackRnnOutputGradKernel{packed, op.params.repeatsOutput, in(op.dsequence), in(op.dlastH), dy.out()});
    tensors.dy = dy.address;
    tensors.dcy = op.dlastC == kNoTensor ? nullptr : castTo(view(op.dlastC), call.storage).address;
    tensors.dx = dx.address;
    tensors.dhx = dhx.address;
    tensors.dcx = call.isLstm ? dcx.address : nullptr;
    tensors.workspace = allocateScratch(memoryLayout.workspace);
    if (!isDryRun()) device_.run(call, tensors);
    forEach(dx.size(),
            UnpackRnnInputGradKernel{packed, dx.in(), dhx.in(), in(op.dlastH), at<float>(op.savedDerivatives),
                                     out(op.dprojected), out(op.dproduct), out(op.dfirstH)});
    if (op.dfirstC != kNoTensor) stridedCopy({dcx}, dcx.shape, view(op.dfirstC));
}

}  // namespace mantissa::gpu
