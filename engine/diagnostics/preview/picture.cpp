#include "engine/diagnostics/preview/picture.h"

#include <cmath>
#include <numbers>

namespace mantissa {
namespace {

using Colour = std::array<double, 3>;

Colour grey(double level) {
    return {level, level, level};
}

/// `down` and `across` are coordinates in the unit square.
bool isInLetterF(double down, double across) {
    if (down < 0.15 || down > 0.85 || across < 0.25) return false;
    return across < (down < 0.3 ? 0.8 : down > 0.44 && down < 0.58 ? 0.68 : 0.41);
}

Colour chartAt(int64_t row, int64_t column, int64_t height, int64_t width) {
    constexpr std::array<Colour, 6> kBars{
        {{214, 64, 52}, {240, 170, 40}, {70, 170, 90}, {40, 170, 200}, {50, 90, 200}, {160, 80, 190}}};
    const double down = (static_cast<double>(row) + 0.5) / static_cast<double>(height),
                 across = (static_cast<double>(column) + 0.5) / static_cast<double>(width);
    if (down < 0.14) return kBars.at(static_cast<size_t>(across * kBars.size()));
    if (down < 0.28) return grey(255 * across);
    if (down > 0.78) return grey(column % 2 == 0 ? 0 : 255);
    const double inner = (down - 0.28) / 0.5;
    if (across < 0.5) return isInLetterF(inner, 2 * across) ? Colour{25, 35, 60} : Colour{245, 240, 225};
    // A zone plate: the rings close in until they are four pixels apart.
    const double radius = std::hypot(inner - 0.5, 2 * across - 1.5);
    return grey(127.5 + 127.5 * std::cos(std::numbers::pi / 4 * static_cast<double>(std::min(height, width)) * radius *
                                         radius));
}

}  // namespace

Picture Picture::of(Array array) {
    const Shape& shape = array.shape;
    Picture picture{shape.at(shape.size() - 3), shape[shape.size() - 2], shape.back()};
    if (auto* floats = std::get_if<std::vector<float>>(&array.values)) {
        picture.values = std::move(*floats);
    } else {
        std::visit([&](const auto& values) { picture.values.assign(values.begin(), values.end()); }, array.values);
    }
    return picture;
}

std::array<double, 2> usualScaleFor(double lowest, double highest) {
    constexpr double kSlack = 1e-3, kDarkestBytes = 32;
    if (!(lowest < highest)) return {0, highest > 1 ? 255.0 : 1.0};
    if (lowest >= -1 - kSlack && highest <= 1 + kSlack && highest - lowest > 1 / kDarkestBytes)
        return {lowest < -kSlack ? -1.0 : 0.0, 1};
    if (lowest >= 0 && highest > kDarkestBytes && highest <= 255) return {0, 255};
    return {lowest, highest};
}

Picture testChart(int64_t height, int64_t width, int64_t channels) {
    Picture chart{height, width, channels};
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
