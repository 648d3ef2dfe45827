#include "widgets/preview/pane_image.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

constexpr QRgb kNonFiniteColor = 0xFFFF00FF;

/// The evenly spaced source pixels, along one axis, that are averaged into one output pixel.
struct Footprint {
    int64_t first, count, step;
};

/// Returns the footprint of each output pixel. `start` and `fraction` give the visible part of the axis.
std::vector<Footprint> footprintsOf(double start, double fraction, int64_t pixels, int outputPixels) {
    constexpr int64_t kMaxTaps = 4;
    const double pixelSize = fraction * static_cast<double>(pixels) / outputPixels;
    std::vector<Footprint> footprints;
    for (int position = 0; position < outputPixels; ++position) {
        const auto pixelAt = [&](double within) {
            return start * static_cast<double>(pixels) + (position + within) * pixelSize;
        };
        const int64_t first =
            std::clamp<int64_t>(std::llround(pixelAt(0.5) - std::max(pixelSize, 1.0) / 2), 0, pixels - 1);
        const int64_t length =
            std::clamp<int64_t>(pixelSize <= 1 ? 1 : std::llround(pixelAt(1)) - first, 1, pixels - first);
        const int64_t step = (length + kMaxTaps - 1) / kMaxTaps;
        footprints.push_back({first, (length + step - 1) / step, step});
    }
    return footprints;
}

/// Resamples the visible part of an [H, W, C] image. valueAt(i) gives element i, scaled so that black is 0 and white 1.
template <class ValueAt>
QImage resample(const FloatImage& picture, const QRectF& window, QSize size, const ValueAt& valueAt) {
    const std::vector<Footprint> rows = footprintsOf(window.top(), window.height(), picture.height, size.height()),
                                 columns = footprintsOf(window.left(), window.width(), picture.width, size.width());
    const int64_t channels = picture.channels, green = channels >= 3 ? 1 : 0, length = picture.width * channels;
    const int64_t first = columns.front().first * channels,
                  end = (columns.back().first + (columns.back().count - 1) * columns.back().step + 1) * channels;
    QImage image(size, QImage::Format_RGB32);
    std::vector<float> line(length);
    for (int y = 0; const Footprint& down : rows) {
        std::fill(line.begin() + first, line.begin() + end, 0.0F);
        for (int64_t tap = 0; tap < down.count; ++tap) {
            float* const sums = line.data();
            const int64_t start = (down.first + tap * down.step) * length;
#pragma omp simd
            for (int64_t i = first; i < end; ++i) sums[i] += valueAt(start + i);
        }
        auto* out = reinterpret_cast<QRgb*>(image.scanLine(y++));
        for (const Footprint& across : columns) {
            std::array<float, 3> sums{};
            for (int64_t tap = 0; tap < across.count; ++tap) {
                const float* const pixel = line.data() + (across.first + tap * across.step) * channels;
                sums = {sums[0] + pixel[0], sums[1] + pixel[green], sums[2] + pixel[2 * green]};
            }
            const float toByte = 255 / static_cast<float>(down.count * across.count);
            const auto level = [&](float sum) {
                return static_cast<int>(std::clamp(sum * toByte + 0.5F, 0.0F, 255.0F));
            };
            *out++ = std::isfinite(sums[0] + sums[1] + sums[2]) ? qRgb(level(sums[0]), level(sums[1]), level(sums[2]))
                                                                : kNonFiniteColor;
        }
    }
    return image;
}

}  // namespace

ImageZoom ImageZoom::clamped() const {
    const double margin = 0.5 / zoom;
    return {zoom, {std::clamp(centre.x(), margin, 1 - margin), std::clamp(centre.y(), margin, 1 - margin)}};
}

QImage paneImage(const PreviewStage& stage, const PreviewFrame& frame, Pane pane, const ImageZoom& imageZoom,
                 QSize size) {
    const auto black = static_cast<float>(stage.scale[0]),
               perUnit = static_cast<float>(1 / (stage.scale[1] - stage.scale[0]));
    const FloatImage& picture = pane == Pane::Reference ? *frame.reference : *frame.variant;
    const float *const values = picture.values.data(), *const exact = frame.reference->values.data();
    if (pane != Pane::Difference)
        return resample(picture, imageZoom.window(), size, [=](int64_t i) { return (values[i] - black) * perUnit; });
    const auto gain = static_cast<float>(stage.gain() * perUnit);
    return resample(picture, imageZoom.window(), size,
                    [=](int64_t i) { return std::abs(values[i] - exact[i]) * gain; });
}

}  // namespace mantissa
