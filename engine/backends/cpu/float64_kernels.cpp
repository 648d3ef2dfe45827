#include "engine/backends/cpu/float64_kernels.h"

#include "engine/backends/cpu/parallel.h"
#include "engine/backends/cpu/simd.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {
namespace {

double* doublesAt(Addresses at, TensorId id) {
    return id == kNoTensor ? nullptr : reinterpret_cast<double*>(at[id]);
}

/// Every `stride`th value from `first`.
struct Strided {
    const double* first;
    int64_t stride;

    const double* at(int64_t index) const { return first + index * stride; }
};

/// y [width] += the sum of `depth` rows, each times its factor, as in BLAS's GEMV. For use inside vectorized().
void addRows(double* y, int64_t width, int64_t depth, Strided factors, Strided rows) {
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4) {
        const double a = *factors.at(k), b = *factors.at(k + 1), c = *factors.at(k + 2), d = *factors.at(k + 3);
        const double *const p = rows.at(k), *const q = rows.at(k + 1), *const r = rows.at(k + 2),
                            *const s = rows.at(k + 3);
        simdFor(width, [=](int64_t i) { y[i] += (a * p[i] + b * q[i]) + (c * r[i] + d * s[i]); });
    }
    for (; k < depth; ++k) simdFor(width, [y, a = *factors.at(k), p = rows.at(k)](int64_t i) { y[i] += a * p[i]; });
}

/// Swaps the last two axes of [count, rows, columns].
const double* transposed(const double* from, int64_t rows, int64_t columns, std::vector<double>& to) {
    parallelFor(std::ssize(to) / rows, rows, [&](int64_t, int64_t line) {
        const double* const column = from + line / columns * rows * columns + line % columns;
        for (int64_t row = 0; row < rows; ++row) to[line * rows + row] = column[row * columns];
    });
    return to.data();
}

/// Adds the optional bias to y [rows, width], and applies the activation.
void applyEpilogue(const double* bias, const ElementFunction& activation, double* y, int64_t rows, int64_t width) {
    const int64_t count = rows * width;
    for (int64_t row = 0; row < count && bias != nullptr; row += width)
        forEach(width, [=](int64_t i) { y[row + i] += bias[i]; });
    if (activation.isIdentity()) return;
    math::withEvaluator<double>(activation, [=](const auto& evaluator) {
        for (int64_t i = 0; i < count; ++i) y[i] = evaluator.value(y[i]);
    });
}

Executable matMul(const MatMul& op, const std::vector<TensorType>& tensors) {
    const Shape& result = tensors[op.y].shape;
    const int64_t rows = result.end()[-2], width = result.back(), lines = elementCount(result) / width,
                  depth = tensors[op.a].size() / lines;
    return [=, transposedB = std::vector<double>(op.transposeB ? tensors[op.b].size() : 0)](Addresses at) mutable {
        const double* const allB =
            op.transposeB ? transposed(doublesAt(at, op.b), width, depth, transposedB) : doublesAt(at, op.b);
        parallelFor(lines, depth * width, [&](int64_t, int64_t line) {
            const int64_t batch = line / rows, row = line % rows;
            const double *const a = doublesAt(at, op.a) + batch * rows * depth, *const b = allB + batch * depth * width;
            double* const y = doublesAt(at, op.y) + line * width;
            const Strided factors = op.transposeA ? Strided{a + row, rows} : Strided{a + row * depth, 1};
            std::fill_n(y, width, 0.0);
            vectorized([=] { addRows(y, width, depth, factors, {b, width}); });
            applyEpilogue(doublesAt(at, op.bias), op.activation, y, 1, width);
        });
    };
}

/// Runs any pass of a direct convolution in float64.
class Convolution {
public:
    Convolution(const Conv& op, const std::vector<TensorType>& tensors)
        : op_(op),
          image_(tensors[op.image].shape),
          features_(tensors[op.features].shape),
          channels_(image_[3] / op.groups),
          filters_(features_[3] / op.groups),
          transposedKernel_(op.pass == Conv::Pass::ImageGradient ? tensors[op.kernel].size() : 0) {}

    void operator()(Addresses at) {
        double *const image = doublesAt(at, op_.image), *const kernel = doublesAt(at, op_.kernel),
                      *const features = doublesAt(at, op_.features);
        switch (op_.pass) {
            case Conv::Pass::Forward: return forward(image, kernel, doublesAt(at, op_.bias), features);
            case Conv::Pass::ImageGradient:
                return imageGradient(transposed(kernel, channels_, features_[3], transposedKernel_), features, image);
            case Conv::Pass::KernelGradient: return kernelGradient(image, features, kernel);
        }
    }

private:
    int64_t pixelsOut() const { return features_[1] * features_[2]; }
    int64_t imageSize() const { return elementCount(image_, 1, 4); }

    /// Calls visit(tap, group, offset in the images, offset in the features) over one sample.
    template <class Visit>
    void forEachTap(int64_t sample, const Visit& visit) const {
        vectorized([this, sample, visit, start = sample * imageSize()] {
            for (int64_t out = 0; out < pixelsOut(); ++out) {
                op_.window.forEachTap(out / features_[2], out % features_[2], image_[1], image_[2],
                                      [&](int64_t tap, int64_t in) {
                                          for (int64_t group = 0; group < op_.groups; ++group) {
                                              visit(tap, group, start + in * image_[3] + group * channels_,
                                                    (sample * pixelsOut() + out) * features_[3] + group * filters_);
                                          }
                                      });
            }
        });
    }

    void forward(const double* image, const double* kernel, const double* bias, double* features) const {
        const int64_t width = features_[3];
        parallelFor(image_[0], imageSize() * filters_, [&](int64_t, int64_t sample) {
            double* const slice = features + sample * pixelsOut() * width;
            std::fill_n(slice, pixelsOut() * width, 0.0);
            forEachTap(sample, [=, this](int64_t tap, int64_t group, int64_t in, int64_t out) {
                addRows(features + out, filters_, channels_, {image + in, 1},
                        {kernel + tap * channels_ * width + group * filters_, width});
            });
            applyEpilogue(bias, op_.activation, slice, pixelsOut(), width);
        });
    }

    /// `transposedKernel` is [taps, all filters, channels of a group].
    void imageGradient(const double* transposedKernel, const double* features, double* image) const {
        parallelFor(image_[0], imageSize() * filters_, [&](int64_t, int64_t sample) {
            std::fill_n(image + sample * imageSize(), imageSize(), 0.0);
            forEachTap(sample, [=, this](int64_t tap, int64_t group, int64_t in, int64_t out) {
                addRows(image + in, channels_, filters_, {features + out, 1},
                        {transposedKernel + (tap * features_[3] + group * filters_) * channels_, channels_});
            });
        });
    }

    // Parallel over the kernel's taps, so no two threads write one sum. Accumulates one row of outputs at a time.
    void kernelGradient(const double* image, const double* features, double* kernel) const {
        const WindowAxis rows = op_.window.rows, columns = op_.window.columns;
        const int64_t width = features_[3];
        parallelFor(rows.size * columns.size, elementCount(features_), [&](int64_t, int64_t tap) {
            double* const slice = kernel + tap * channels_ * width;
            std::fill_n(slice, channels_ * width, 0.0);
            int64_t first = 0, last = features_[2];
            while (first < last && columns.inputAt(first, tap % columns.size) < 0) ++first;
            while (first < last && columns.inputAt(last - 1, tap % columns.size) >= image_[2]) --last;
            for (int64_t line = 0; line < image_[0] * features_[1] && first < last; ++line) {
                const int64_t row = rows.inputAt(line % features_[1], tap / columns.size);
                if (row < 0 || row >= image_[1]) continue;
                const int64_t pixel =
                    (line / features_[1] * image_[1] + row) * image_[2] + columns.inputAt(first, tap % columns.size);
                vectorized(
                    [=, this, in = image + pixel * image_[3], out = features + (line * features_[2] + first) * width] {
                        for (int64_t c = 0; c < image_[3]; ++c) {
                            const int64_t filter = c / channels_ * filters_;
                            addRows(slice + c % channels_ * width + filter, filters_, last - first,
                                    {in + c, columns.stride * image_[3]}, {out + filter, width});
                        }
                    });
            }
        });
    }

    Conv op_;
    Shape image_, features_;
    int64_t channels_, filters_;  // Per group.
    std::vector<double> transposedKernel_;
};

}  // namespace

Executable float64Kernel(const Operation& operation, const std::vector<TensorType>& tensors) {
    const auto isDouble = [&](TensorId id) { return tensors[id].storage == Storage::Float64; };
    if (!std::ranges::all_of(readsOf(operation), isDouble) || !std::ranges::all_of(writesOf(operation), isDouble))
        return {};
    if (const auto* op = std::get_if<MatMul>(&operation)) return matMul(*op, tensors);
    if (const auto* op = std::get_if<Conv>(&operation)) return Convolution(*op, tensors);
    return {};
}

}  // namespace mantissa::cpu
