#include "engine/backends/gpu/library_calls.h"

#include "engine/backends/gpu/kernels/conversions.h"

namespace mantissa::gpu {
namespace {

/// The operands' storage and the compute type. `keep16Bit` leaves the operands in their own 16-bit storage.
std::pair<Storage, ComputeType> chooseTypes(const TensorType& first, const TensorType& second, bool inDouble,
                                            bool keep16Bit, bool hasTf32) {
    if (inDouble) return {Storage::Float64, ComputeType::Float64};
    if (keep16Bit) return {first.storage, ComputeType::Float32};
    const bool fits = hasTf32 && kTf32.holds(first.format) && kTf32.holds(second.format);
    return {Storage::Float32, fits ? ComputeType::Tf32 : ComputeType::Float32};
}

}  // namespace

Convolution::Tensor Convolution::Tensor::channelsLast(int64_t count, int64_t height, int64_t width, int64_t channels) {
    return {{count, channels, height, width}, {height * width * channels, 1, width * channels, channels}};
}

Gemm gemmFor(const MatMul& op, const std::vector<TensorType>& tensors, bool hasTf32) {
    const TensorType &a = tensors[op.a], &b = tensors[op.b];
    const Shape& y = tensors[op.y].shape;
    const int64_t m = y[y.size() - 2], n = y.back(), count = elementCount(y) / m / n, k = a.size() / count / m;
    const auto [storage, computeType] =
        chooseTypes(a, b, needsDouble(op, tensors), a.storage == b.storage && is16Bit(a.storage), hasTf32);
    return {op.transposeB ? Gemm::Matrix{k, n, true} : Gemm::Matrix{n, k},
            op.transposeA ? Gemm::Matrix{m, k, true} : Gemm::Matrix{k, m},
            {n, m},
            storage,
            computeType,
            count};
}

Convolution convolutionFor(const Conv& op, const std::vector<TensorType>& tensors, bool hasTf32, bool allow16Bit) {
    const TensorType &image = tensors[op.image], &kernel = tensors[op.kernel], &features = tensors[op.features];
    const bool keep16Bit =
        allow16Bit && is16Bit(image.storage) && kernel.storage == image.storage && features.storage == image.storage;
    const auto [storage, computeType] = chooseTypes(op.pass == Conv::Pass::ImageGradient ? features : image,
                                                    op.pass == Conv::Pass::KernelGradient ? features : kernel,
                                                    needsDouble(op, tensors), keep16Bit, hasTf32);
    const WindowAxis &rows = op.window.rows, &columns = op.window.columns;
    const auto padAsymmetry = [](const WindowAxis& axis) { return std::abs(axis.padAfter - axis.padBefore); };
    using Tensor = Convolution::Tensor;
    return {op.pass,
            Tensor::channelsLast(image.shape[0], image.shape[1] + padAsymmetry(rows),
                                 image.shape[2] + padAsymmetry(columns), image.shape[3]),
            Tensor::channelsLast(kernel.shape[3], rows.size, columns.size, kernel.shape[2]),
            Tensor::channelsLast(features.shape[0], features.shape[1], features.shape[2], features.shape[3]),
            {std::min(rows.padBefore, rows.padAfter), std::min(columns.padBefore, columns.padAfter)},
            {rows.stride, columns.stride},
            {rows.dilation, columns.dilation},
            storage,
            computeType,
            keep16Bit && op.bias != kNoTensor ? Storage::Float32 : storage};
}

}  // namespace mantissa::gpu
