#include "engine/backends/cpu/gemm/gemm.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/onednn.h"

namespace mantissa::cpu {
namespace {

/// A and B for one of the `batches` matrices [rows, columns] of y, with any other leading axes flattened.
std::pair<GemmOperand, GemmOperand> gemmOperands(const MatMul& op, const std::vector<TensorType>& tensors,
                                                 int64_t batches = 1) {
    const int64_t columns = tensors[op.y].shape.back(), rows = tensors[op.y].size() / batches / columns;
    const int64_t depth = tensors[op.a].size() / batches / rows;
    return {{tensors[op.a].storage, rows, depth, op.transposeA},
            {tensors[op.b].storage, columns, depth, !op.transposeB}};
}

/// A pointwise (1 x 1) convolution is a MatMul over the channels. Empty for any other.
std::optional<MatMul> asMatMul(const Conv& op) {
    const auto isPointwise = [](const WindowAxis& axis) {
        return axis.size == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.padAfter == 0;
    };
    if (op.groups != 1 || !isPointwise(op.window.rows) || !isPointwise(op.window.columns)) return std::nullopt;
    if (op.pass == Conv::Pass::Forward)
        return MatMul{op.image, op.kernel, op.features, op.bias, false, false, op.activation};
    if (op.pass == Conv::Pass::ImageGradient)
        return MatMul{op.features, op.kernel, op.image, op.bias, false, true, op.activation};
    return MatMul{op.image, op.features, op.kernel, op.bias, true, false, op.activation};
}

/// A MatMul whose B is packed once, block by block along K, and then used many times.
class PrepackedGemm {
public:
    PrepackedGemm(const MatMul& op, const std::vector<TensorType>& tensors, OneDnn& oneDnn, size_t& workspaceBytes)
        : op_(op), oneDnn_(oneDnn), offset_(workspaceBytes) {
        std::tie(a_, b_) = gemmOperands(op, tensors);
        microKernel_ = &selectMicroKernel(a_.storage, b_.storage);
        steps_ = a_.steps(*microKernel_);
        kc_ = kcFor(steps_);
        wordsPerKBlock_ = GemmOperand::packedBSize(*microKernel_, b_.lines, kc_);
        workspaceBytes += (steps_ + kc_ - 1) / kc_ * wordsPerKBlock_ * sizeof(Word);
        oneDnn.reserveWorkspace(workspaceBytes);
    }

    void packB(Addresses at) const {
        GemmOperand b = b_;
        b.values = at[op_.b];
        parallelRanges(b_.lines, microKernel_->nr(), steps_, [&](int64_t, Range columns) {
            forEachKBlock([&](Range steps) { b.packB(*microKernel_, columns, steps, panelAt(steps, columns.first)); });
        });
    }

    void multiplyAll(Addresses at) const {
        constexpr int64_t kMultiplyAddsPerElement = 16;  // This many cost one of parallelFor()'s elements.
        parallelRanges(b_.lines, microKernel_->nr(), steps_ * (a_.lines / kMultiplyAddsPerElement + 1),
                       [&](int64_t, Range columns) { multiply(at, {0, a_.lines}, columns); });
    }

    /// Goes one panel of B at a time, since there are few rows and B may not fit the cache. The AMX kernel takes all
    /// columns at once, as those rows fit one micro-panel of A.
    void multiply(Addresses at, Range rows, Range columns, Prefetcher* prefetcher = nullptr) const {
        GemmOperand a = a_;
        a.values = at[op_.a];
        const MatrixView<float> result =
            MatrixView<float>{reinterpret_cast<float*>(at[op_.y]), b_.lines}.from(rows.first);
        const int64_t width = microKernel_->usesAmx() ? columns.count : microKernel_->nr(),
                      end = columns.first + columns.count;
        forEachKBlock([&](Range steps) {
            const PanelsA panelsA = a.packA(*microKernel_, rows, steps);
            for (int64_t column = columns.first; column < end; column += width) {
                const MatrixView<float> acc = result.from(0, column);
                microKernel_->multiply(
                    {panelsA, GemmOperand::packedBLayout(*microKernel_, panelAt(steps, column), steps.count),
                     rows.count, steps.count, std::min(width, end - column), acc,
                     steps.first == 0 ? MatrixView<const float>{} : acc.readOnly()},
                    prefetcher);
            }
        });
    }

    int64_t columns() const { return b_.lines; }

private:
    template <class Visit>
    void forEachKBlock(const Visit& visit) const {
        for (int64_t first = 0; first < steps_; first += kc_) visit(Range{first, std::min(kc_, steps_ - first)});
    }

    Word* panelAt(Range steps, int64_t column) const {
        return reinterpret_cast<Word*>(oneDnn_.workspace() + offset_) + steps.first / kc_ * wordsPerKBlock_ +
               GemmOperand::packedBSize(*microKernel_, column, steps.count);
    }

    MatMul op_;
    OneDnn& oneDnn_;
    size_t offset_;
    GemmOperand a_{}, b_{};
    const MicroKernel* microKernel_;
    int64_t steps_, kc_, wordsPerKBlock_;
};

/// Runs a MatMul. Many small matrices are shared among the threads whole, and few large ones are each split up.
class MatMulKernel {
public:
    MatMulKernel(const MatMul& op, const std::vector<TensorType>& tensors)
        : op_(op),
          batches_(tensors[op.y].shape.size() == 3 ? tensors[op.y].shape[0] : 1),
          width_(tensors[op.y].shape.back()),
          splitsBatch_(batches_ > 1 && (batches_ % threadCount() == 0 || batches_ > 4 * threadCount())),
          a_(tensors, op.a),
          b_(tensors, op.b),
          bias_(tensors, op.bias),
          y_(tensors, op.y),
          gemm_(gemmOperands(op, tensors, batches_).first, gemmOperands(op, tensors, batches_).second,
                splitsBatch_ ? 1 : threadCount()) {}

    void operator()(Addresses at) const {
        constexpr int64_t kMultiplyAddsPerElement = 16;
        const float* const bias = bias_.exists() ? bias_.read(at, {0, width_}, 0) : nullptr;
        if (splitsBatch_) {
            return parallelFor(batches_, a_.size() / batches_ * (width_ / kMultiplyAddsPerElement + 1),
                               [&](int64_t, int64_t batch) { multiply(at, batch, bias); });
        }
        for (int64_t batch = 0; batch < batches_; ++batch) multiply(at, batch, bias);
    }

private:
    void multiply(Addresses at, int64_t batch, const float* bias) const {
        const Range matrix{y_.size() / batches_ * batch, y_.size() / batches_};
        const bool addsLate = op_.roundsBeforeBias && bias != nullptr;
        Gemm::Args args{a_.addressOf(at, a_.size() / batches_ * batch),
                        b_.addressOf(at, b_.size() / batches_ * batch),
                        addsLate ? nullptr : bias,
                        y_.is16Bit() ? nullptr : y_.outputBuffer(at, matrix, 1),
                        {},
                        y_.hintAfter(at, {matrix.first, 0})};
        const auto epilogue = [&](Range rows, Range columns, MatrixView<float> acc) {
            const int64_t first = matrix.first + rows.first * width_ + columns.first;
            if (addsLate) y_.roundAndAdd(acc.values, rows.count, acc.stride, bias + columns.first, columns.count);
            if (columns.count == width_) return y_.write(at, {first, rows.count * width_}, acc.values, op_.activation);
            for (int64_t row = 0; row < rows.count; ++row)
                y_.write(at, {first + row * width_, columns.count}, acc.from(row).values, op_.activation);
        };
        if (y_.rounds() || addsLate || !op_.activation.isIdentity()) args.epilogue = std::cref(epilogue);
        gemm_.run(args);
    }

    MatMul op_;
    int64_t batches_, width_;
    bool splitsBatch_;
    FloatAccessor a_, b_, bias_, y_;
    Gemm gemm_;
};

}  // namespace

Executable KernelFactory::operator()(const MatMul& op) const {
    if (oneDnn_.handlesMatMul() && shape(op.y).size() != 3 && !op.roundsBeforeBias) return oneDnnKernel(op);
    return MatMulKernel(op, tensors_);
}

KernelFactory::PrepackedMatMul KernelFactory::prepacked(const MatMul& op, size_t& workspaceBytes) const {
    const PrepackedGemm matMul(op, tensors_, oneDnn_, workspaceBytes);
    return {[=](Addresses at) { matMul.packB(at); }, [=](Addresses at) { matMul.multiplyAll(at); },
            [=](Addresses at, Range rows, Prefetcher& prefetcher) {
                matMul.multiply(at, rows, {0, matMul.columns()}, &prefetcher);
            }};
}

// Picks the implementation of a convolution: GEMM if it is pointwise, one of our own kernels, or else oneDNN.
Executable KernelFactory::operator()(const Conv& op) const {
    if (const auto matMul = asMatMul(op); matMul) return (*this)(*matMul);
    if (Executable kernel = depthwise(op)) return kernel;
    if (Executable kernel = indirect(op)) return kernel;
    return oneDnnKernel(op);
}

}  // namespace mantissa::cpu
