#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {
namespace {

struct Tap {
    int64_t index;  // Within the window.
    int64_t pixel;  // Within the whole batch.
};

/// Calls visit(output pixel, its taps) for each output pixel of the batch.
template <class Visit>
void forEachWindow(const Window& window, const Shape& input, const Shape& output, const Visit& visit) {
    std::vector<Tap> taps;
    for (int64_t pixel = 0; pixel < elementCount(output, 0, 3); ++pixel) {
        const int64_t image = pixel / (output[1] * output[2]);
        taps.clear();
        window.forEachTap(pixel / output[2] % output[1], pixel % output[2], input[1], input[2],
                          [&](int64_t tap, int64_t at) { taps.push_back({tap, image * input[1] * input[2] + at}); });
        visit(pixel, taps);
    }
}

}  // namespace

void Interpreter::operator()(const Conv& op) const {
    const Elements image = at(op.image), kernel = at(op.kernel), features = at(op.features);
    const int64_t channels = image.shape()[3], filters = features.shape()[3];
    const int64_t groupChannels = channels / op.groups, groupFilters = filters / op.groups;
    std::vector<double> sums(at(op.result()).size());
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = optional(op.bias, i % filters, 0);

    // Each pass sums over the same triples of elements.
    forEachWindow(op.window, image.shape(), features.shape(), [&](int64_t pixel, const std::vector<Tap>& taps) {
        for (const Tap& tap : taps) {
            for (int64_t filter = 0; filter < filters; ++filter) {
                for (int64_t c = 0; c < groupChannels; ++c) {
                    const int64_t i = tap.pixel * channels + filter / groupFilters * groupChannels + c;
                    const int64_t k = (tap.index * groupChannels + c) * filters + filter;
                    const int64_t f = pixel * filters + filter;
                    switch (op.pass) {
                        case Conv::Pass::Forward: sums[f] += image[i] * kernel[k]; break;
                        case Conv::Pass::ImageGradient: sums[i] += features[f] * kernel[k]; break;
                        case Conv::Pass::KernelGradient: sums[k] += features[f] * image[i]; break;
                    }
                }
            }
        }
    });
    store(op.result(), sums);
    apply(op.activation, op.result(), op.result());
}

void Interpreter::operator()(const Pool& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t channels = x.shape()[3];
    forEachWindow(op.window, x.shape(), y.shape(), [&](int64_t pixel, const std::vector<Tap>& taps) {
        for (int64_t c = 0; c < channels; ++c) {
            const auto under = [&](const Tap& tap) { return x[tap.pixel * channels + c]; };
            double sum = 0;
            Tap best = taps.front();
            for (const Tap& tap : taps) {
                sum = op.kind == PoolKind::Sum ? roundTo(sum + under(tap), op.sumFormat) : sum + under(tap);
                if (math::isNewMax(under(tap), under(best))) best = tap;
            }
            if (op.kind == PoolKind::Average) sum /= static_cast<double>(taps.size());
            y.set(pixel * channels + c, op.kind == PoolKind::Max ? under(best) : sum);
            if (op.argmax != kNoTensor) at(op.argmax).set(pixel * channels + c, static_cast<double>(best.index));
        }
    });
}

void Interpreter::operator()(const PoolGrad& op) const {
    const Elements dy = at(op.dy), dx = at(op.dx);
    const int64_t channels = dx.shape()[3];
    std::vector<double> sums(dx.size());
    forEachWindow(op.window, dx.shape(), dy.shape(), [&](int64_t pixel, const std::vector<Tap>& taps) {
        for (int64_t c = 0; c < channels; ++c) {
            const int64_t output = pixel * channels + c;
            for (const Tap& tap : taps) {
                double& sum = sums[tap.pixel * channels + c];
                if (op.kind == PoolKind::Average) {
                    sum += dy[output] / static_cast<double>(taps.size());
                } else if (op.kind == PoolKind::Sum || at(op.argmax)[output] == static_cast<double>(tap.index)) {
                    sum += dy[output];
                }
            }
        }
    });
    store(op.dx, sums);
}

}  // namespace mantissa::reference
