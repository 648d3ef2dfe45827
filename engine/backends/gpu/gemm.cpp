#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

Launcher::View Launcher::castTo(const View& from, Storage storage) {
    if (from.storage == storage) return from;
    View copy = scratchView(from.shape, storage);
    dispatchComputeType([&]<class T>(T) { forEach(copy.size(), MapKernel<T>{{}, from.in(), copy.out()}); });
    return copy;
}

void Launcher::applyEpilogue(const View& sums, TensorId bias, const ElementFunction& activation, TensorId y,
                             bool roundsBeforeBias) {
    const auto width = static_cast<Index>(shape(y).back());
    dispatchComputeType([&]<class T>(T) {
        forEach(size(y), EpilogueKernel<T>{sums.in(), in(bias), width, roundsBeforeBias, activation, out(y)});
    });
}

void Launcher::operator()(const MatMul& op) {
    const Gemm call = gemmFor(op, tensors_, hasTf32_);
    const std::optional<size_t> workspace = device_.prepare(call);
    if (!workspace) {
        const auto rows = static_cast<Index>(call.result.columns), columns = static_cast<Index>(call.result.rows),
                   depth = size(op.a) / (size(op.y) / columns);
        return dispatchComputeType([&]<class T>(T) {
            reduce(ReduceConfig::of(size(op.y), depth, true, kNaiveTermsPerThread),
                   NaiveGemmKernel<T>{op, rows, columns, depth, in(op.a), in(op.b), in(op.bias), out(op.y)});
        });
    }
    const View a = castTo(view(op.a), call.operands), b = castTo(view(op.b), call.operands);
    const bool writesDirectly =
        tensors_[op.y].format == (call.computeType == ComputeType::Float64 ? kFloat64 : kFloat32);
    const View sums =
        writesDirectly
            ? view(op.y)
            : scratchView(shape(op.y), call.computeType == ComputeType::Float64 ? Storage::Float64 : Storage::Float32);
    std::byte* const workspaceAddress = allocateScratch(*workspace);
    if (!isDryRun()) device_.run(call, b.address, a.address, sums.address, workspaceAddress);
    if (!writesDirectly || op.bias != kNoTensor || !op.activation.isIdentity())
        applyEpilogue(sums, op.bias, op.activation, op.y, op.roundsBeforeBias);
}

}  // namespace mantissa::gpu
