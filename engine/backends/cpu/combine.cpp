#include <numeric>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/views.h"

namespace mantissa::cpu {
namespace {

/// The operands' shapes, with neighbouring axes merged wherever every operand treats them alike.
struct Merged {
    Shape whole;
    std::vector<Shape> operands;
};

Merged mergeAxes(const Shape& whole, const std::vector<Shape>& operands) {
    Merged merged{{1}, std::vector<Shape>(operands.size(), Shape{1})};
    for (size_t axis = 0; axis < whole.size(); ++axis) {
        if (whole[axis] == 1) continue;
        bool alike = true;
        for (size_t i = 0; i < operands.size(); ++i)
            alike &= (operands[i][axis] == 1) == (merged.operands[i].back() == 1);
        if (!alike && merged.whole.back() != 1) {
            merged.whole.push_back(1);
            for (Shape& operand : merged.operands) operand.push_back(1);
        }
        merged.whole.back() *= whole[axis];
        for (size_t i = 0; i < operands.size(); ++i) merged.operands[i].back() *= operands[i][axis];
    }
    return merged;
}

struct Term {
    FloatPort port;
    float weight;
    Shape strides;
};

/// [rows, channels] to [1, channels]: the gradient of every bias.
Executable sumRows(const FloatPort& x, const FloatPort& y, double weight) {
    return [=, tiling = Tiling(y.size()), sums = ChannelSums(y.size())](Addresses at) mutable {
        tiling.forEachTile(x.size(), [&](int64_t part, Range range) {
            tiling.sum(
                range.count, [in = x.read(at, range, 0)](int64_t i, int64_t) { return static_cast<double>(in[i]); },
                [strip = sums.strip(part)](int64_t c, double more) { strip[c] += more; });
        });
        const double* const totals = sums.collect();
        writeChannels(y, at, [&](int64_t c) { return totals[c] * weight; });
    };
}

/// The sum of two tensors of the result's shape: every shortcut, and its gradient.
Executable addBoth(const FloatPort& a, const FloatPort& b, const FloatPort& y) {
    return [=](Addresses at) {
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const auto add = [&]<class View>(View) {
                const View out = View::toFill(y, at, range, 2);
                forEach(range.count, [out, first = View::of(a, at, range, 0), second = View::of(b, at, range, 1)](
                                         int64_t i) { out.set(i, first[i] + second[i]); });
                out.finish(y, at, range);
            };
            withViewOf(add, a, b, y);
        });
    };
}

/// Over [images, pixels, channels], where each term, and the result, is either whole or the same for all pixels. It
/// goes a tile at a time, however few the channels are.
class ImageCombiner {
public:
    ImageCombiner(bool product, const std::vector<Term>& terms, const FloatPort& y, const Shape& whole)
        : product_(product), y_(y), images_(whole[0]), pixels_(whole[1]), channels_(whole[2]) {
        for (const Term& term : terms) (term.strides[1] == 0 ? repeated_ : whole_).push_back(term);
    }

    static bool suits(const Merged& merged) {
        const auto isWhole = [&](const Shape& shape) { return shape == merged.whole; };
        const auto fits = [&](const Shape& shape) { return isWhole(shape) || shape[1] == 1; };
        const Shape& result = merged.operands.back();
        return merged.whole[1] > 1 && std::ranges::all_of(merged.operands, fits) && result[0] == merged.whole[0] &&
               result[2] == merged.whole[2];
    }

    void operator()(Addresses at) const {
        if (y_.size() == images_ * channels_)
            return parallelFor(images_, pixels_ * channels_, [&](int64_t, int64_t image) { sumPixels(at, image); });
        forEachBand(images_, pixels_, channels_, [&](int64_t image, Range pixels) {
            forEachTile(at, image, pixels, [&](Range range, const float* start) {
                float* const out = y_.prepare(at, range, 1);
                y_.write(at, range, combined(at, range, start, out));
            });
        });
    }

private:
    /// Calls body(range, the repeated terms combined).
    template <class Body>
    void forEachTile(Addresses at, int64_t image, Range pixels, const Body& body) const {
        const int64_t length = tileLength(channels_);
        float* const tile = scratch(2, length);
        std::fill_n(tile, channels_, product_ ? 1.0F : 0.0F);
        for (const Term& term : repeated_) {
            const int64_t step = term.strides[2];
            const float* const in = term.port.read(at, {image * term.strides[0], step == 0 ? 1 : channels_}, 0);
            for (int64_t c = 0; c < channels_; ++c)
                tile[c] = product_ ? tile[c] * in[c * step] : tile[c] + term.weight * in[c * step];
        }
        for (int64_t next = channels_; next < length; next += channels_) std::copy_n(tile, channels_, tile + next);
        const int64_t first = (image * pixels_ + pixels.first) * channels_, end = first + pixels.count * channels_;
        for (int64_t next = first; next < end; next += length) body(Range{next, std::min(length, end - next)}, tile);
    }

    const float* combined(Addresses at, Range range, const float* soFar, float* out) const {
        for (const Term& term : whole_) {
            const float* const in = term.port.read(at, range, 0);
            if (product_) {
                forEach(range.count, [=](int64_t i) { out[i] = soFar[i] * in[i]; });
            } else {
                forEach(range.count, [=, weight = term.weight](int64_t i) { out[i] = soFar[i] + weight * in[i]; });
            }
            soFar = out;
        }
        return soFar;
    }

    void sumPixels(Addresses at, int64_t image) const {
        thread_local std::vector<double> totals;
        totals.assign(tileLength(channels_), 0);
        forEachTile(at, image, {0, pixels_}, [&](Range range, const float* start) {
            const float* const values = combined(at, range, start, scratch(1, range.count));
            forEach(range.count, [=, sums = totals.data()](int64_t i) { sums[i] += values[i]; });
        });
        for (int64_t i = std::ssize(totals); i-- > channels_;) totals[i - channels_] += totals[i];
        float* const out = scratch(1, channels_);
        for (int64_t c = 0; c < channels_; ++c) out[c] = static_cast<float>(totals[c]);
        y_.write(at, {image * channels_, channels_}, out);
    }

    bool product_;
    std::vector<Term> whole_, repeated_;
    FloatPort y_;
    int64_t images_, pixels_, channels_;
};

/// Any Combine, a block of the last axis at a time.
class Combiner {
public:
    Combiner(bool product, std::vector<Term> terms, const FloatPort& y, const Shape& whole, const Shape& result)
        : product_(product),
          terms_(std::move(terms)),
          y_(y),
          width_(whole.back()),
          sumsWidth_(result.back() != width_) {
        for (size_t axis = 0; axis + 1 < whole.size(); ++axis) {
            kept_.push_back(result[axis]);
            summed_.push_back(whole[axis] / result[axis]);
        }
    }

    void operator()(Addresses at) const {
        const int64_t blocks = sumsWidth_ ? 1 : (width_ + kBlock - 1) / kBlock;
        const int64_t depth = elementCount(summed_);
        parallelFor(elementCount(kept_) * blocks, depth * width_ / blocks, [&](int64_t, int64_t item) {
            const int64_t row = item / blocks;
            if (sumsWidth_) return sumWholeRows(at, row, depth);
            const Range columns{item % blocks * kBlock, std::min(kBlock, width_ - item % blocks * kBlock)};
            const Range range{row * width_ + columns.first, columns.count};
            float* const out = y_.prepare(at, range, 1);
            depth == 1 ? combine(at, row, 0, columns, out) : sumOverDepth(at, row, depth, columns, out);
            y_.write(at, range, out);
        });
    }

private:
    void combine(Addresses at, int64_t row, int64_t layer, Range columns, float* out) const {
        std::fill_n(out, columns.count, product_ ? 1.0F : 0.0F);
        for (const Term& term : terms_) {
            const int64_t start = stridedOffset(row, kept_, term.strides) + stridedOffset(layer, summed_, term.strides);
            const float* in = nullptr;
            if (term.strides.back() == 0) {
                const float repeated = *term.port.read(at, {start, 1}, 0);
                in = std::fill_n(scratch(0, columns.count), columns.count, repeated) - columns.count;
            } else {
                in = term.port.read(at, {start + columns.first, columns.count}, 0);
            }
            if (product_) {
                forEach(columns.count, [=](int64_t i) { out[i] *= in[i]; });
            } else {
                forEach(columns.count, [=, weight = term.weight](int64_t i) { out[i] += weight * in[i]; });
            }
        }
    }

    void sumOverDepth(Addresses at, int64_t row, int64_t depth, Range columns, float* out) const {
        std::array<double, kBlock> totals{};
        for (int64_t layer = 0; layer < depth; ++layer) {
            combine(at, row, layer, columns, out);
            forEach(columns.count, [=, sums = totals.data()](int64_t i) { sums[i] += out[i]; });
        }
        for (int64_t i = 0; i < columns.count; ++i) out[i] = static_cast<float>(totals[i]);
    }

    void sumWholeRows(Addresses at, int64_t row, int64_t depth) const {
        float* const values = scratch(1, width_);
        double total = 0;
        for (int64_t layer = 0; layer < depth; ++layer) {
            combine(at, row, layer, {0, width_}, values);
            total = std::accumulate(values, values + width_, total);
        }
        const auto result = static_cast<float>(total);
        y_.write(at, {row, 1}, &result);
    }

    bool product_;
    std::vector<Term> terms_;
    FloatPort y_;
    int64_t width_;
    bool sumsWidth_;
    Shape kept_;    // The other axes, with 1 for those that are summed over.
    Shape summed_;  // The reverse.
};

}  // namespace

Executable KernelMaker::operator()(const Combine& op) const {
    std::vector<Shape> shapes;
    shapes.reserve(op.terms.size() + 1);
    for (const TensorId term : op.terms) shapes.push_back(shape(term));
    shapes.push_back(shape(op.y));
    Merged merged = mergeAxes(broadcastShape(op, tensors_), shapes);
    const Shape& result = merged.operands.back();

    if (op.terms.size() == 1 && result.size() == 2 && result[0] == 1 && merged.operands[0] == merged.whole) {
        return sumRows(port(op.terms[0]), port(op.y), op.weight(0));
    }
    if (op.kind == Combine::Kind::Sum && op.terms.size() == 2 && op.weights.empty() &&
        std::ranges::count(merged.operands, merged.whole) == 3)
        return addBoth(port(op.terms[0]), port(op.terms[1]), port(op.y));
    if (merged.whole.size() == 2) {
        merged.whole = withBatch(1, merged.whole);
        for (Shape& operand : merged.operands) operand = withBatch(1, operand);
    }
    std::vector<Term> terms;
    terms.reserve(op.terms.size());
    for (size_t i = 0; i < op.terms.size(); ++i) {
        terms.push_back({port(op.terms[i]), static_cast<float>(op.weight(i)), broadcastStrides(merged.operands[i])});
    }
    const bool product = op.kind == Combine::Kind::Product;
    if (merged.whole.size() == 3 && ImageCombiner::suits(merged))
        return ImageCombiner(product, terms, port(op.y), merged.whole);
    return Combiner(product, std::move(terms), port(op.y), merged.whole, result);
}

}  // namespace mantissa::cpu
