// Combine is a weighted sum or a product of broadcast tensors, summed over the axes that its result lacks.

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/per_channel.h"
#include "engine/backends/cpu/tensor_views.h"

namespace mantissa::cpu {
namespace {

/// The broadcast shape and the operands' shapes, with adjacent axes coalesced wherever every operand broadcasts both or
/// neither, as ATen's TensorIterator does.
struct CoalescedShapes {
    Shape full;
    std::vector<Shape> operands;
};

CoalescedShapes coalesceAxes(const Shape& full, const std::vector<Shape>& operands) {
    CoalescedShapes coalesced{{1}, std::vector<Shape>(operands.size(), Shape{1})};
    for (size_t axis = 0; axis < full.size(); ++axis) {
        if (full[axis] == 1) continue;
        bool canMerge = true;
        for (size_t i = 0; i < operands.size(); ++i)
            canMerge &= (operands[i][axis] == 1) == (coalesced.operands[i].back() == 1);
        if (!canMerge && coalesced.full.back() != 1) {
            coalesced.full.push_back(1);
            for (Shape& operand : coalesced.operands) operand.push_back(1);
        }
        coalesced.full.back() *= full[axis];
        for (size_t i = 0; i < operands.size(); ++i) coalesced.operands[i].back() *= operands[i][axis];
    }
    return coalesced;
}

/// One operand of a Combine. Its stride is 0 along each axis that it is broadcast over.
struct Term {
    FloatAccessor accessor;
    float weight;
    Shape strides;
};

/// Reduces [rows, channels] to [1, channels], as for the gradient of a bias.
Executable sumRows(const FloatAccessor& x, const FloatAccessor& y, double weight) {
    return [=, tiling = ChannelTiling(y.size()), sums = ChannelSums(y.size())](Addresses at) mutable {
        tiling.forEachTile(x.size(), [&](int64_t part, Range range) {
            tiling.sum(
                range.count, [in = x.read(at, range, 0)](int64_t i, int64_t) { return static_cast<double>(in[i]); },
                [strip = sums.strip(part)](int64_t c, double term) { strip[c] += term; });
        });
        const double* const totals = sums.reduce();
        writeChannels(y, at, [&](int64_t c) { return totals[c] * weight; });
    };
}

/// Adds two tensors without broadcasting, as for a residual connection and its gradient.
Executable addSameShape(const FloatAccessor& a, const FloatAccessor& b, const FloatAccessor& y) {
    return [=](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const auto add = [&]<class View>(View) {
                const View out = View::forWriting(y, at, range, 2);
                forEach(range.count, [out, first = View::of(a, at, range, 0), second = View::of(b, at, range, 1)](
                                         int64_t i) { out.set(i, first[i] + second[i]); });
                out.finish(y, at, range);
            };
            dispatchView(add, a, b, y);
        });
    };
}

/// A Combine over [images, pixels, channels], in which each term is either full-size or broadcast over the pixels, and
/// the result is either full-size or summed over them. It works a tile at a time, so its loops are long even if there
/// are few channels.
class ImageCombineKernel {
public:
    ImageCombineKernel(bool isProduct, const std::vector<Term>& terms, const FloatAccessor& y, const Shape& full)
        : isProduct_(isProduct), y_(y), images_(full[0]), pixels_(full[1]), channels_(full[2]) {
        for (const Term& term : terms) (term.strides[1] == 0 ? broadcastTerms_ : fullTerms_).push_back(term);
    }

    static bool supports(const CoalescedShapes& coalesced) {
        const auto isFull = [&](const Shape& shape) { return shape == coalesced.full; };
        const auto fits = [&](const Shape& shape) { return isFull(shape) || shape[1] == 1; };
        const Shape& result = coalesced.operands.back();
        return coalesced.full[1] > 1 && std::ranges::all_of(coalesced.operands, fits) &&
               result[0] == coalesced.full[0] && result[2] == coalesced.full[2];
    }

    void operator()(Addresses at) const {
        if (y_.size() == images_ * channels_)
            return parallelFor(images_, pixels_ * channels_, [&](int64_t, int64_t image) { sumPixels(at, image); });
        forEachBand(images_, pixels_, channels_, [&](int64_t image, Range pixels) {
            forEachTile(at, image, pixels, [&](Range range, const float* start) {
                float* const out = y_.outputBuffer(at, range, 1);
                y_.write(at, range, combined(at, range, start, out));
            });
        });
    }

private:
    int64_t tileSize() const { return std::min(tileLength(channels_), pixels_ * channels_); }

    /// Calls body(range, tile), where the tile holds the sum or product of the broadcast terms.
    template <class Body>
    void forEachTile(Addresses at, int64_t image, Range pixels, const Body& body) const {
        const int64_t length = tileSize();
        float* const tile = scratch(2, length);
        std::fill_n(tile, channels_, isProduct_ ? 1.0F : 0.0F);
        for (const Term& term : broadcastTerms_) {
            const int64_t step = term.strides[2];
            const float* const in = term.accessor.read(at, {image * term.strides[0], step == 0 ? 1 : channels_}, 0);
            for (int64_t c = 0; c < channels_; ++c)
                tile[c] = isProduct_ ? tile[c] * in[c * step] : tile[c] + term.weight * in[c * step];
        }
        for (int64_t next = channels_; next < length; next += channels_) std::copy_n(tile, channels_, tile + next);
        const int64_t first = (image * pixels_ + pixels.first) * channels_, end = first + pixels.count * channels_;
        for (int64_t next = first; next < end; next += length) body(Range{next, std::min(length, end - next)}, tile);
    }

    const float* combined(Addresses at, Range range, const float* partial, float* out) const {
        for (const Term& term : fullTerms_) {
            const float* const in = term.accessor.read(at, range, 0);
            if (isProduct_) {
                forEach(range.count, [=](int64_t i) { out[i] = partial[i] * in[i]; });
            } else {
                forEach(range.count, [=, weight = term.weight](int64_t i) { out[i] = partial[i] + weight * in[i]; });
            }
            partial = out;
        }
        return partial;
    }

    void sumPixels(Addresses at, int64_t image) const {
        thread_local std::vector<double> totals;
        totals.assign(tileSize(), 0);
        forEachTile(at, image, {0, pixels_}, [&](Range range, const float* start) {
            const float* const values = combined(at, range, start, scratch(1, range.count));
            forEach(range.count, [=, sums = totals.data()](int64_t i) { sums[i] += values[i]; });
        });
        for (int64_t i = std::ssize(totals) - channels_; i > 0; i -= channels_)
            forEach(channels_, [to = &totals[i - channels_], from = &totals[i]](int64_t c) { to[c] += from[c]; });
        float* const out = scratch(1, channels_);
        for (int64_t c = 0; c < channels_; ++c) out[c] = static_cast<float>(totals[c]);
        y_.write(at, {image * channels_, channels_}, out);
    }

    bool isProduct_;
    std::vector<Term> fullTerms_, broadcastTerms_;
    FloatAccessor y_;
    int64_t images_, pixels_, channels_;
};

/// The general case of Combine, computed one block of the last axis at a time.
class GenericCombineKernel {
public:
    GenericCombineKernel(bool isProduct, std::vector<Term> terms, const FloatAccessor& y, const Shape& full,
                         const Shape& result)
        : isProduct_(isProduct),
          terms_(std::move(terms)),
          y_(y),
          width_(full.back()),
          reducesLastAxis_(result.back() != width_) {
        for (size_t axis = 0; axis + 1 < full.size(); ++axis) {
            kept_.push_back(result[axis]);
            reduced_.push_back(full[axis] / result[axis]);
        }
    }

    void operator()(Addresses at) const {
        const int64_t blocks = reducesLastAxis_ ? 1 : (width_ + kBlock - 1) / kBlock;
        const int64_t depth = elementCount(reduced_);
        parallelFor(elementCount(kept_) * blocks, depth * width_ / blocks, [&](int64_t, int64_t item) {
            const int64_t row = item / blocks;
            if (reducesLastAxis_) return sumWholeRows(at, row, depth);
            const Range columns{item % blocks * kBlock, std::min(kBlock, width_ - item % blocks * kBlock)};
            const Range range{row * width_ + columns.first, columns.count};
            float* const out = y_.outputBuffer(at, range, 1);
            depth == 1 ? combine(at, row, 0, columns, out) : sumOverDepth(at, row, depth, columns, out);
            y_.write(at, range, out);
        });
    }

private:
    void combine(Addresses at, int64_t row, int64_t slice, Range columns, float* out) const {
        std::fill_n(out, columns.count, isProduct_ ? 1.0F : 0.0F);
        for (const Term& term : terms_) {
            const int64_t start =
                stridedOffset(row, kept_, term.strides) + stridedOffset(slice, reduced_, term.strides);
            const float* in = nullptr;
            if (term.strides.back() == 0) {
                const float scalar = *term.accessor.read(at, {start, 1}, 0);
                in = std::fill_n(scratch(0, columns.count), columns.count, scalar) - columns.count;
            } else {
                in = term.accessor.read(at, {start + columns.first, columns.count}, 0);
            }
            if (isProduct_) {
                forEach(columns.count, [=](int64_t i) { out[i] *= in[i]; });
            } else {
                forEach(columns.count, [=, weight = term.weight](int64_t i) { out[i] += weight * in[i]; });
            }
        }
    }

    void sumOverDepth(Addresses at, int64_t row, int64_t depth, Range columns, float* out) const {
        std::array<double, kBlock> totals;
        std::fill_n(totals.begin(), columns.count, 0);
        for (int64_t slice = 0; slice < depth; ++slice) {
            combine(at, row, slice, columns, out);
            forEach(columns.count, [=, sums = totals.data()](int64_t i) { sums[i] += out[i]; });
        }
        for (int64_t i = 0; i < columns.count; ++i) out[i] = static_cast<float>(totals[i]);
    }

    void sumWholeRows(Addresses at, int64_t row, int64_t depth) const {
        float* const values = scratch(1, width_);
        double total = 0;
        for (int64_t slice = 0; slice < depth; ++slice) {
            combine(at, row, slice, {0, width_}, values);
            total += vectorized(
                [=, width = width_] { return simdSum<double>(width, [=](int64_t i) { return values[i]; }); });
        }
        const auto result = static_cast<float>(total);
        y_.write(at, {row, 1}, &result);
    }

    bool isProduct_;
    std::vector<Term> terms_;
    FloatAccessor y_;
    int64_t width_;
    bool reducesLastAxis_;
    Shape kept_;     // The sizes of all axes but the last, with 1 for the reduced ones.
    Shape reduced_;  // The same axes, with 1 for the kept ones.
};

}  // namespace

Executable KernelFactory::fill(const Combine& op) const {
    return [op, y = accessor(op.y), value = op.kind == Combine::Kind::Product ? 1 : 0](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            if (y.storage() == Storage::Int32)
                return void(std::fill_n(integersAt(at, op.y) + range.first, range.count, value));
            float* const out = y.outputBuffer(at, range, 0);
            std::fill_n(out, range.count, static_cast<float>(value));
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Combine& op) const {
    if (op.terms.empty()) return fill(op);
    std::vector<Shape> shapes;
    shapes.reserve(op.terms.size() + 1);
    for (const TensorId term : op.terms) shapes.push_back(shape(term));
    shapes.push_back(shape(op.y));
    CoalescedShapes coalesced = coalesceAxes(broadcastShape(op, tensors_), shapes);
    const Shape& result = coalesced.operands.back();

    if (op.terms.size() == 1 && result.size() == 2 && result[0] == 1 && coalesced.operands[0] == coalesced.full) {
        return sumRows(accessor(op.terms[0]), accessor(op.y), op.weight(0));
    }
    if (op.kind == Combine::Kind::Sum && op.terms.size() == 2 && op.weights.empty() &&
        std::ranges::count(coalesced.operands, coalesced.full) == 3)
        return addSameShape(accessor(op.terms[0]), accessor(op.terms[1]), accessor(op.y));
    if (coalesced.full.size() == 2) {
        coalesced.full = withBatch(1, coalesced.full);
        for (Shape& operand : coalesced.operands) operand = withBatch(1, operand);
    }
    std::vector<Term> terms;
    terms.reserve(op.terms.size());
    for (size_t i = 0; i < op.terms.size(); ++i) {
        terms.push_back(
            {accessor(op.terms[i]), static_cast<float>(op.weight(i)), broadcastStrides(coalesced.operands[i])});
    }
    const bool isProduct = op.kind == Combine::Kind::Product;
    if (coalesced.full.size() == 3 && ImageCombineKernel::supports(coalesced))
        return ImageCombineKernel(isProduct, terms, accessor(op.y), coalesced.full);
    return GenericCombineKernel(isProduct, std::move(terms), accessor(op.y), coalesced.full, result);
}

}  // namespace mantissa::cpu
