#include "engine/data/synthetic_datasets.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

namespace mantissa {
namespace {

constexpr int64_t kRows = 3000;

/// Classification of points on three spiral arms, each a turn and a quarter long.
Arrays spirals() {
    constexpr int kArms = 3;
    std::vector<float> points;
    std::vector<int32_t> arms;
    for (int64_t row = 0; row < kRows; ++row) {
        const RandomKey key = RandomKey().with("spirals").with(row);
        const int32_t arm = arms.emplace_back(static_cast<int32_t>(row % kArms));
        const double along = key.with(0).uniform(), scatter = (key.with(1).uniform() - key.with(2).uniform()) / 8;
        const double radius = 0.1 + 1.9 * along,
                     angle = 2 * std::numbers::pi * (1.25 * along + double(arm) / kArms + scatter);
        points.insert(points.end(),
                      {static_cast<float>(radius * std::cos(angle)), static_cast<float>(radius * std::sin(angle))});
    }
    return {{"x", {{kRows, 2}, points}}, {"y", {{kRows}, arms}}};
}

/// Regression of y = 10^(3 + 2a + b) for a and b in [-1, 1], so the targets run from 1 to a million.
Arrays wideRange() {
    std::vector<float> points, targets;
    for (int64_t row = 0; row < kRows; ++row) {
        const RandomKey key = RandomKey().with("wide-range").with(row);
        const auto a = static_cast<float>(2 * key.with(0).uniform() - 1),
                   b = static_cast<float>(2 * key.with(1).uniform() - 1);
        points.insert(points.end(), {a, b});
        targets.push_back(static_cast<float>(std::pow(10.0, 3.0 + 2.0 * a + b)));
    }
    return {{"x", {{kRows, 2}, points}}, {"y", {{kRows}, targets}}};
}

/// Returns the signed distance from a point to a shape of radius 1. Shapes 0 to 4 are a disc, a triangle, a square, a
/// star and a cross.
double signedDistance(int shape, double x, double y) {
    const double radius = std::hypot(x, y);
    if (shape == 0) return radius - 1;
    if (shape == 4) return std::max(std::max(std::abs(x), std::abs(y)) - 1, std::min(std::abs(x), std::abs(y)) - 0.33);
    const double half = std::numbers::pi / (shape + 2);
    const double fromCorner = std::abs(std::remainder(std::atan2(y, x), 2 * half));
    const double facing = shape == 3 ? 2 * half : half;  // A star's edge joins a corner to the next but one.
    return radius * std::cos(fromCorner - facing) - std::cos(facing);
}

/// Classification of 64 × 64 RGB images into ten classes: five shapes, solid or in outline, of any colour, size and
/// angle on a shaded background.
Arrays shapes() {
    constexpr int64_t kImages = 600, kSide = 64;
    constexpr int kShapes = 5;
    std::vector<uint8_t> pixels;
    std::vector<int32_t> classes;
    for (int64_t row = 0; row < kImages; ++row) {
        const auto draw = [key = RandomKey().with("shapes").with(row)](int64_t which) {
            return key.with(which).uniform();
        };
        const int32_t kind = classes.emplace_back(static_cast<int32_t>(row % (2 * int64_t{kShapes})));
        const double radius = 17 + 8 * draw(0), top = 27 + 10 * draw(1), left = 27 + 10 * draw(2);
        const std::complex<double> turn = std::polar(1 / radius, 2 * std::numbers::pi * draw(3));
        const std::array foreground{draw(4), draw(5), draw(6)}, background{draw(7), draw(8), draw(9)};
        for (int y = 0; y < kSide; ++y) {
            for (int x = 0; x < kSide; ++x) {
                const std::complex<double> point = std::complex(x - left, y - top) * turn;
                const double outside = radius * signedDistance(kind % kShapes, point.real(), point.imag());
                const double cover =
                    std::clamp(0.5 - (kind < kShapes ? outside : std::abs(outside + 1) - 1.5), 0.0, 1.0);
                for (size_t c = 0; c < foreground.size(); ++c)
                    pixels.push_back(static_cast<uint8_t>(
                        std::lerp(10 + 50 * background.at(c) + 0.6 * y, 120 + 135 * foreground.at(c), cover)));
            }
        }
    }
    return {{"x", {{kImages, kSide, kSide, 3}, pixels}}, {"y", {{kImages}, classes}}};
}

}  // namespace

Arrays generateDataset(Generator generator) {
    if (generator == Generator::Shapes) return shapes();
    return generator == Generator::Spirals ? spirals() : wideRange();
}

}  // namespace mantissa
