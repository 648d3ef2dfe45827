#include "engine/backends/gpu/library_calls.h"

namespace mantissa::gpu {
namespace {

bool isPacked(Storage storage) {
    return bytesPerElement(storage) == 2;
}

/// `packed` keeps the operands in their own 16 bits.
std::pair<Storage, Arithmetic> arithmeticFor(const TensorType& first, const TensorType& second, bool inDouble,
                                             bool packed, bool hasTf32) {
    if (inDouble) return {Storage::Float64, Arithmetic::Float64};
    if (packed) return {first.storage, Arithmetic::Float32};
    const bool fits = hasTf32 && kTf32.holds(first.format) && kTf32.holds(second.format);
    return {Storage::Float32, fits ? Arithmetic::Tf32 : Arithmetic::Float32};
}

}  // namespace

Convolution::Tensor Convolution::Tensor::channelsLast(int64_t count, int64_t height, int64_t width, int64_t channels) {
    return {{count, channels, height, width}, {height * width * channels, 1, width * channels, channels}};
}

std::optional<std::string> whyNotCudnn(const Rnn& op, const std::vector<TensorType>& tensors) {
    // Beyond it a step's product outweighs its launches, and the input's identity matrix would cost more than they do.
    constexpr int64_t kMostUnits = 512;
    const Recurrence& of = op.of;
    const TensorType& sums = tensors[op.projected];
    if (of.cell.kind == CellKind::Simple) return "its cell has no gates to hold a masked step with";
    if (of.cell.isSplit()) return "cuDNN's GRU resets only after the product";
    if (of.cell.activation.kind != Function::Tanh || of.cell.gate.kind != Function::Sigmoid)
        return "cuDNN's cells have only tanh and sigmoid";
    if (of.keep != kNoTensor) return "cuDNN has no recurrent dropout";
    if (of.carried != kFloat32 && of.carried != kFloat16 && of.carried != kBfloat16)
        return fmt::format("cuDNN is not used for {}", of.carried.name());
    if (of.rule != RoundingRule{} || of.operands || sums.ofGradient().format != of.carried)
        return "its policy rounds in a way of its own";
    if (tensors[of.kernel].shape[0] > kMostUnits) return fmt::format("it has more than {} units", kMostUnits);
    return std::nullopt;
}

RnnCall rnnFor(const Rnn& op, const std::vector<TensorType>& tensors) {
    const TensorType& sums = tensors[op.projected];
    return {op.of.cell.kind == CellKind::Lstm, sums.shape[1], sums.shape[0],
            tensors[op.of.kernel].shape[0],    sums.storage,  op.slopes != kNoTensor};
}

Gemm gemmFor(const MatMul& op, const std::vector<TensorType>& tensors, bool hasTf32) {
    const TensorType &a = tensors[op.a], &b = tensors[op.b];
    const Shape& y = tensors[op.y].shape;
    const int64_t m = y[y.size() - 2], n = y.back(), count = elementCount(y) / m / n, k = a.size() / count / m;
    const auto [storage, arithmetic] =
        arithmeticFor(a, b, needsDouble(op, tensors), a.storage == b.storage && isPacked(a.storage), hasTf32);
    return {op.transposeB ? Gemm::Matrix{k, n, true} : Gemm::Matrix{n, k},
            op.transposeA ? Gemm::Matrix{m, k, true} : Gemm::Matrix{k, m},
            {n, m},
            storage,
            arithmetic,
            count};
}

Convolution convolutionFor(const Conv& op, const std::vector<TensorType>& tensors, bool hasTf32, bool mayBeNarrow) {
    const TensorType &image = tensors[op.image], &kernel = tensors[op.kernel], &features = tensors[op.features];
    const bool packed = mayBeNarrow && op.bias == kNoTensor && isPacked(image.storage) &&
                        kernel.storage == image.storage && features.storage == image.storage;
    const auto [storage, arithmetic] = arithmeticFor(op.pass == Conv::Pass::ImageGradient ? features : image,
                                                     op.pass == Conv::Pass::KernelGradient ? features : kernel,
                                                     needsDouble(op, tensors), packed, hasTf32);
    const WindowAxis &rows = op.window.rows, &columns = op.window.columns;
    const auto surplus = [](const WindowAxis& axis) { return std::abs(axis.padAfter - axis.padBefore); };
    using Tensor = Convolution::Tensor;
    return {op.pass,
            Tensor::channelsLast(image.shape[0], image.shape[1] + surplus(rows), image.shape[2] + surplus(columns),
                                 image.shape[3]),
            Tensor::channelsLast(kernel.shape[3], rows.size, columns.size, kernel.shape[2]),
            Tensor::channelsLast(features.shape[0], features.shape[1], features.shape[2], features.shape[3]),
            {std::min(rows.padBefore, rows.padAfter), std::min(columns.padBefore, columns.padAfter)},
            {rows.stride, columns.stride},
            {rows.dilation, columns.dilation},
            storage,
            arithmetic};
}

}  // namespace mantissa::gpu
