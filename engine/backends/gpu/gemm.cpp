#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

/// cuBLASLt's fastest kernels need each column to begin on a multiple of 16 bytes. In a large product, that is worth
/// a copy.
Gemm withAlignedColumns(Gemm call) {
    constexpr int64_t kMinMultiplications = int64_t{1} << 24;
    const int64_t depth = call.first.transposed ? call.first.rows : call.first.columns;
    if (!is16Bit(call.operands) || call.batchCount > 1 ||
        call.result.rows * call.result.columns * depth < kMinMultiplications)
        return call;
    for (Gemm::Matrix* matrix : {&call.first, &call.second, &call.result})
        matrix->leadingDimension = int64_t{ceilDiv(static_cast<Index>(matrix->rows), kPackSize)} * kPackSize;
    return call;
}

}  // namespace

void Launcher::applyEpilogue(const View& sums, TensorId bias, const ElementFunction& activation, TensorId y,
                             bool roundsBeforeBias) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(y), shape(y).back(),
                    EpilogueKernel<T>{sums.in(), static_cast<Index>(sums.shape.back()), in(bias), roundsBeforeBias,
                                      activation, out(y)});
    });
}

Launcher::View Launcher::gemmOperand(TensorId tensor, const Gemm::Matrix& matrix, Storage storage) {
    View from = view(tensor);
    if (from.storage == storage && matrix.leadingDimension == matrix.rows) return from;
    from.shape = {from.size() / matrix.rows, matrix.rows};
    View copy = scratchView({from.shape[0], matrix.leadingDimension}, storage);
    stridedCopy({from}, copy.shape, copy);
    return copy;
}

bool Launcher::multiplyWithCublas(const MatMul& op) {
    const Gemm plain = withAlignedColumns(gemmFor(op, tensors_, capabilities_.isAmpere));
    const TensorType& y = tensors_[op.y];
    const bool hasBias = op.bias != kNoTensor;

    // The call does as much of the epilogue as it can with no change to where the result is rounded.
    Gemm call = plain;
    if (y.storage == call.operands && y.format == formatOf(y.storage) && capabilities_.has(FastPath::Gemm16BitResult))
        call.resultStorage = y.storage;
    const bool roundsLikeY = y.format == formatOf(call.resultStorage),
               biasGoesFirst = hasBias && (!op.roundsBeforeBias || !is16Bit(call.resultStorage));
    call.addsBias = biasGoesFirst && roundsLikeY && tensors_[op.bias].storage == call.resultStorage &&
                    call.computeType != ComputeType::Float64 && capabilities_.has(FastPath::GemmBias);
    if (biasGoesFirst && !call.addsBias) call = plain;
    std::optional<size_t> workspace = device_.prepare(call);
    if (!workspace) workspace = device_.prepare(call = plain);
    if (!workspace) return false;

    const View a = gemmOperand(op.a, call.second, call.operands), b = gemmOperand(op.b, call.first, call.operands);
    const bool writesToY = y.format == formatOf(call.resultStorage) && y.storage == call.resultStorage &&
                           call.result.leadingDimension == call.result.rows;
    const View sums =
        writesToY ? view(op.y)
                  : scratchView({y.size() / call.result.rows, call.result.leadingDimension}, call.resultStorage);
    std::byte* const workspaceAddress = allocateScratch(*workspace);
    if (!isDryRun()) device_.run(call, {b.address, a.address, address(op.bias), sums.address, workspaceAddress});
    const TensorId bias = call.addsBias ? kNoTensor : op.bias;
    if (!writesToY || bias != kNoTensor || !op.activation.isIdentity())
        applyEpilogue(sums, bias, op.activation, op.y, op.roundsBeforeBias);
    return true;
}

void Launcher::operator()(const MatMul& op) {
    if (capabilities_.has(FastPath::Gemm) && multiplyWithCublas(op)) return;
    const Shape& y = shape(op.y);
    const auto rows = static_cast<Index>(y[y.size() - 2]), columns = static_cast<Index>(y.back()),
               depth = size(op.a) / (size(op.y) / columns);
    dispatchComputeType([&]<class T>(T) {
        reduce(ReduceConfig::of(size(op.y), depth, true, kNaiveTermsPerThread),
               NaiveGemmKernel<T>{op, rows, columns, depth, in(op.a), in(op.b), in(op.bias), out(op.y)});
    });
}

}  // namespace mantissa::gpu
