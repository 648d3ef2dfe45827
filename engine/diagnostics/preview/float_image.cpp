#include "engine/diagnostics/preview/float_image.h"

namespace mantissa {

FloatImage FloatImage::of(Array array) {
    const Shape& shape = array.shape;
    FloatImage image{shape.at(shape.size() - 3), shape[shape.size() - 2], shape.back()};
    if (auto* floats = std::get_if<std::vector<float>>(&array.values)) {
        image.values = std::move(*floats);
    } else {
        visitValues([&](const auto& values) { image.values.assign(values.begin(), values.end()); }, array.values);
    }
    return image;
}

std::array<double, 2> displayRangeFor(double lowest, double highest) {
    constexpr double kSlack = 1e-3, kDarkestBytes = 32;
    if (!(lowest < highest)) return {0, highest > 1 ? 255.0 : 1.0};
    if (lowest >= -1 - kSlack && highest <= 1 + kSlack && highest - lowest > 1 / kDarkestBytes)
        return {lowest < -kSlack ? -1.0 : 0.0, 1};
    if (lowest >= 0 && highest > kDarkestBytes && highest <= 255) return {0, 255};
    return {lowest, highest};
}

}  // namespace mantissa
