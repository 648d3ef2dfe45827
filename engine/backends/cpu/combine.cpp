#include <numeric>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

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

/// [rows, channels] to [1, channels]: the gradient of every bias.
Executable sumRows(const FloatPort& x, const FloatPort& y, double weight) {
    return [=, sums = ChannelSums(y.size())](Addresses at) mutable {
        parallelRanges(x.size(), tileLength(y.size()), [&](int64_t part, Range range) {
            const float* const in = x.read(at, range, 0);
            double* const tile = sums.tile(part);
            forEach(range.count, [=](int64_t i) { tile[i] += in[i]; });
        });
        const double* const totals = sums.collect();
        writeChannels(y, at, [&](int64_t c) { return totals[c] * weight; });
    };
}

/// Any Combine, a block of the last axis at a time.
class Combiner {
public:
    struct Term {
        FloatPort port;
        float weight;
        Shape strides;
    };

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
    const Merged merged = mergeAxes(broadcastShape(op, tensors_), shapes);
    const Shape& result = merged.operands.back();

    if (op.terms.size() == 1 && result.size() == 2 && result[0] == 1 && merged.operands[0] == merged.whole) {
        return sumRows(port(op.terms[0]), port(op.y), op.weight(0));
    }
    std::vector<Combiner::Term> terms;
    terms.reserve(op.terms.size());
    for (size_t i = 0; i < op.terms.size(); ++i) {
        terms.push_back({port(op.terms[i]), static_cast<float>(op.weight(i)), broadcastStrides(merged.operands[i])});
    }
    return Combiner(op.kind == Combine::Kind::Product, std::move(terms), port(op.y), merged.whole, result);
}

}  // namespace mantissa::cpu
