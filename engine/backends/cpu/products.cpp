#include "engine/backends/cpu/gemm/gemm.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/onednn.h"

namespace mantissa::cpu {
namespace {

/// The factors of y [rows, columns], whatever the tensors' own shapes.
std::pair<GemmOperand, GemmOperand> factorsOf(const MatMul& op, const std::vector<TensorType>& tensors) {
    const int64_t columns = tensors[op.y].shape.back(), rows = tensors[op.y].size() / columns;
    const int64_t terms = tensors[op.a].size() / rows;
    return {{tensors[op.a].storage, rows, terms, op.transposeA},
            {tensors[op.b].storage, columns, terms, !op.transposeB}};
}

/// A convolution that sees each pixel alone is a product over the channels.
std::optional<MatMul> asProduct(const Conv& op) {
    const auto isPointwise = [](const WindowAxis& axis) {
        return axis.size == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.padAfter == 0;
    };
    if (op.groups != 1 || !isPointwise(op.window.rows) || !isPointwise(op.window.columns)) return std::nullopt;
    if (op.pass == Conv::Pass::Forward) return MatMul{op.image, op.kernel, op.features, op.bias, false, false, op.then};
    if (op.pass == Conv::Pass::ImageGradient)
        return MatMul{op.features, op.kernel, op.image, op.bias, false, true, op.then};
    return MatMul{op.image, op.features, op.kernel, op.bias, true, false, op.then};
}

/// The right factor is packed whole, chunk after chunk, and then serves many products.
class PackedProduct {
public:
    PackedProduct(const MatMul& op, const std::vector<TensorType>& tensors, OneDnn& library, size_t& workspaceTaken)
        : op_(op), library_(library), offset_(workspaceTaken) {
        std::tie(left_, right_) = factorsOf(op, tensors);
        tiler_ = &tilerFor(left_, right_);
        steps_ = left_.steps(*tiler_);
        chunk_ = chunkOf(steps_);
        chunkWords_ = GemmOperand::roomForPanels(*tiler_, right_.lines, chunk_);
        workspaceTaken += (steps_ + chunk_ - 1) / chunk_ * chunkWords_ * sizeof(Word);
        library.reserveWorkspace(workspaceTaken);
    }

    void arrange(Addresses at) const {
        GemmOperand right = right_;
        right.values = at[op_.b];
        parallelRanges(right_.lines, tiler_->panelWidth(), steps_, [&](int64_t, Range columns) {
            forEachChunk([&](Range steps) { right.panels(*tiler_, columns, steps, panelAt(steps, columns.first)); });
        });
    }

    void multiplyAll(Addresses at) const {
        constexpr int64_t kProductsForAnElement = 16;  // In time.
        parallelRanges(right_.lines, tiler_->panelWidth(), steps_ * (left_.lines / kProductsForAnElement + 1),
                       [&](int64_t, Range columns) { multiply(at, {0, left_.lines}, columns); });
    }

    /// A panel at a time, as few rows meet a matrix that may not fit the cache. AMX takes those rows in one strip.
    void multiply(Addresses at, Range rows, Range columns, Prefetcher* fetcher = nullptr) const {
        GemmOperand left = left_;
        left.values = at[op_.a];
        const Rows<float> result = Rows<float>{reinterpret_cast<float*>(at[op_.y]), right_.lines}.from(rows.first);
        const int64_t width = tiler_->usesAmx() ? columns.count : tiler_->panelWidth(),
                      end = columns.first + columns.count;
        forEachChunk([&](Range steps) {
            const Strips strips = left.strips(*tiler_, rows, steps);
            for (int64_t column = columns.first; column < end; column += width) {
                const Rows<float> sums = result.from(0, column);
                tiler_->multiply({strips, GemmOperand::panelsIn(*tiler_, panelAt(steps, column), steps.count),
                                  rows.count, steps.count, std::min(width, end - column), sums,
                                  steps.first == 0 ? Rows<const float>{} : sums.readOnly()},
                                 fetcher);
            }
        });
    }

    int64_t columns() const { return right_.lines; }

private:
    template <class Visit>
    void forEachChunk(const Visit& visit) const {
        for (int64_t first = 0; first < steps_; first += chunk_) visit(Range{first, std::min(chunk_, steps_ - first)});
    }

    Word* panelAt(Range steps, int64_t column) const {
        return reinterpret_cast<Word*>(library_.workspace() + offset_) + steps.first / chunk_ * chunkWords_ +
               GemmOperand::roomForPanels(*tiler_, column, steps.count);
    }

    MatMul op_;
    OneDnn& library_;
    size_t offset_;
    GemmOperand left_{}, right_{};
    const MicroKernel* tiler_;
    int64_t steps_, chunk_, chunkWords_;
};

}  // namespace

Executable KernelMaker::operator()(const MatMul& op) const {
    if (library_.multipliesAll()) return byLibrary(op);
    const auto [left, right] = factorsOf(op, tensors_);
    return
        [op, multiplier = Gemm(left, right), width = right.lines, bias = port(op.bias), y = port(op.y)](Addresses at) {
            Gemm::Job job{at[op.a],
                          at[op.b],
                          bias.exists() ? bias.read(at, {0, width}, 0) : nullptr,
                          y.isPacked() ? nullptr : y.prepare(at, {0, y.size()}, 1),
                          {},
                          y.after(at, {0, 0})};
            const auto finish = [&](Range rows, Range columns, Rows<float> sums) {
                if (columns.count == width)
                    return y.write(at, {rows.first * width, rows.count * width}, sums.values, op.then);
                for (int64_t row = 0; row < rows.count; ++row)
                    y.write(at, {(rows.first + row) * width + columns.first, columns.count}, sums.from(row).values,
                            op.then);
            };
            if (y.rounds() || !op.then.isIdentity()) job.finish = std::cref(finish);
            multiplier.run(job);
        };
}

KernelMaker::RepeatedProduct KernelMaker::repeated(const MatMul& op, size_t& workspaceTaken) const {
    const PackedProduct product(op, tensors_, library_, workspaceTaken);
    return {[=](Addresses at) { product.arrange(at); }, [=](Addresses at) { product.multiplyAll(at); },
            [=](Addresses at, Range rows, Prefetcher& fetcher) {
                product.multiply(at, rows, {0, product.columns()}, &fetcher);
            }};
}

Executable KernelMaker::operator()(const Conv& op) const {
    if (const auto product = asProduct(op); product) return (*this)(*product);
    if (Executable own = depthwise(op)) return own;
    return byLibrary(op);
}

}  // namespace mantissa::cpu
