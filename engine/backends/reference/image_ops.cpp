#include "engine/backends/reference/interpreter.h"
#include "engine/ops/math/image_resize.h"
#include "engine/ops/math/image_warp.h"
#include "engine/ops/math/random_draws.h"

namespace mantissa::reference {

void Interpreter::operator()(const Draw& op) const {
    const Elements y = at(op.y);
    const int64_t count = y.shape()[1];
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, math::drawValue(op, op.rowKey(scalars(op.scalars), i / count), static_cast<uint32_t>(i % count)));
}

void Interpreter::operator()(const Pad& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const Shape &from = x.shape(), &to = y.shape();
    for (int64_t i = 0, size = y.size(); i < size; ++i) {
        const int64_t pixel = i / to[3], image = pixel / to[2] / to[1];
        const int64_t row = pixel / to[2] % to[1] + op.top, column = pixel % to[2] + op.left;
        const bool inside = row >= 0 && row < from[1] && column >= 0 && column < from[2];
        y.set(i, inside ? x[((image * from[1] + row) * from[2] + column) * from[3] + i % to[3]] : 0);
    }
}

void Interpreter::operator()(const Resample& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const math::Resampler resampler(op, x.shape(), y.shape());
    const int64_t inner = x.shape()[2];
    std::vector<double> sums(y.size());
    for (int64_t output = 0; output < resampler.outputs(); ++output) {
        resampler.forEachSource(output, [&](int64_t input, double weight) {
            const int64_t from = op.backward ? output : input, to = op.backward ? input : output;
            for (int64_t outer = 0; outer < x.shape()[0]; ++outer) {
                for (int64_t i = 0; i < inner; ++i)
                    sums[(outer * y.shape()[1] + to) * inner + i] +=
                        weight * x[(outer * x.shape()[1] + from) * inner + i];
            }
        });
    }
    store(op.y, sums);
}

template <class T>
void Interpreter::warp(const Warp& op) const {
    const Elements x = at(op.x), amounts = at(op.amounts);
    const Shape source = at(op.backward ? op.y : op.x).shape(), result = at(op.backward ? op.x : op.y).shape();
    const math::Warper<T> warper(op.options, source);
    const int64_t channels = source[3], each = amounts.shape()[1];
    std::vector<double> sums(at(op.y).size());
    for (int64_t pixel = 0; pixel < elementCount(result, 0, 3); ++pixel) {
        const int64_t image = pixel / result[2] / result[1];
        const auto take = [&](int32_t tap, double weight) {
            const bool outside = tap == math::Warper<T>::kOutside;
            for (int64_t c = 0; c < channels; ++c) {
                const int64_t from = (image * source[1] * source[2] + tap) * channels + c, to = pixel * channels + c;
                if (!op.backward) sums[to] += weight * (outside ? op.options.fillValue : x[from]);
                if (op.backward && !outside) sums[from] += weight * x[to];
            }
        };
        warper.forEachSource(warper.affineMapFor(amounts[image * each], amounts[image * each + each - 1]),
                             static_cast<int32_t>(pixel / result[2] % result[1]),
                             static_cast<int32_t>(pixel % result[2]), take);
    }
    store(op.y, sums);
}

// The coordinates' precision is part of the operation's definition, so they are not always computed in double.
void Interpreter::operator()(const Warp& op) const {
    op.options.coordinates == kFloat64 ? warp<double>(op) : warp<float>(op);
}

}  // namespace mantissa::reference
