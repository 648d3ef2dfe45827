#include "engine/diagnostics/preview/test_chart.h"

#include <cmath>
#include <numbers>

namespace mantissa {
namespace {

using Colour = std::array<double, 3>;

Colour grey(double level) {
    return {level, level, level};
}

/// `y` and `x` are coordinates in the unit square.
bool isInLetterF(double y, double x) {
    if (y < 0.15 || y > 0.85 || x < 0.25) return false;
    return x < (y < 0.3 ? 0.8 : y > 0.44 && y < 0.58 ? 0.68 : 0.41);
}

Colour chartAt(int64_t row, int64_t column, int64_t height, int64_t width) {
    constexpr std::array<Colour, 6> kBars{
        {{214, 64, 52}, {240, 170, 40}, {70, 170, 90}, {40, 170, 200}, {50, 90, 200}, {160, 80, 190}}};
    const double y = (static_cast<double>(row) + 0.5) / static_cast<double>(height),
                 x = (static_cast<double>(column) + 0.5) / static_cast<double>(width);
    if (y < 0.14) return kBars.at(static_cast<size_t>(x * kBars.size()));
    if (y < 0.28) return grey(255 * x);
    if (y > 0.78) return grey(column % 2 == 0 ? 0 : 255);
    const double inner = (y - 0.28) / 0.5;
    if (x < 0.5) return isInLetterF(inner, 2 * x) ? Colour{25, 35, 60} : Colour{245, 240, 225};
    // A zone plate: the rings close in until they are four pixels apart.
    const double radius = std::hypot(inner - 0.5, 2 * x - 1.5);
    return grey(127.5 + 127.5 * std::cos(std::numbers::pi / 4 * static_cast<double>(std::min(height, width)) * radius *
                                         radius));
}

}  // namespace

FloatImage testChart(int64_t height, int64_t width, int64_t channels) {
    FloatImage chart{height, width, channels};
    chart.values.reserve(height * width * channels);
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
        const auto [red, green, blue] = chartAt(pixel / width, pixel % width, height, width);
        const std::array<double, 4> parts{channels == 1 ? 0.299 * red + 0.587 * green + 0.114 * blue : red, green, blue,
                                          255};
        for (int64_t c = 0; c < channels; ++c) chart.values.push_back(std::round(static_cast<float>(parts.at(c % 4))));
    }
    return chart;
}

}  // namespace mantissa
