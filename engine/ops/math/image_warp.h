#pragma once

#include <numbers>

#include "engine/ops/image_operations.h"
#include "engine/ops/math/elementary_functions.h"

namespace mantissa::math {

/// Maps each output pixel of a Warp to its source pixels. Coordinates are computed in T, or rounded after every
/// arithmetic step if the options give a narrower format.
template <class T>
class Warper {
public:
    /// The pixel index that stands for the fill value.
    static constexpr int32_t kOutside = -1;

    /// One source coordinate as an affine function of the output's row and column, measured from its centre.
    struct AffineRow {
        T byRow, byColumn, origin;
    };
    struct AffineMap {
        AffineRow row, column;
    };
    struct Position {
        T y, x;
    };

    Warper(const WarpOptions& options, const Shape& source)
        : options_(options),
          height_(static_cast<int32_t>(source[1])),
          width_(static_cast<int32_t>(source[2])),
          narrow_(!options.coordinates.holds(kFloat32)),
          rounder_(narrow_ ? options.coordinates : kFloat32),
          centreRow_(options.kind == WarpOptions::Kind::Crop ? 0 : rounded(static_cast<T>(height_ - 1) / 2)),
          centreColumn_(options.kind == WarpOptions::Kind::Crop ? 0 : rounded(static_cast<T>(width_ - 1) / 2)) {}

    MANTISSA_PORTABLE AffineMap affineMapFor(double vertical, double horizontal) const {
        const auto line = [&](double byRow, double byColumn, double origin) {
            return AffineRow{rounded(static_cast<T>(byRow)), rounded(static_cast<T>(byColumn)),
                             rounded(static_cast<T>(origin))};
        };
        const double row = centreRow_, column = centreColumn_;
        switch (options_.kind) {
            case WarpOptions::Kind::Flip: return {line(1 - 2 * vertical, 0, row), line(0, 1 - 2 * horizontal, column)};
            case WarpOptions::Kind::Crop: return {line(1, 0, vertical), line(0, 1, horizontal)};
            case WarpOptions::Kind::Shift: return {line(1, 0, row - vertical), line(0, 1, column - horizontal)};
            case WarpOptions::Kind::Zoom: return {line(1 + vertical, 0, row), line(0, 1 + horizontal, column)};
            case WarpOptions::Kind::Rotate: break;
        }
        const double angle = 2 * std::numbers::pi * vertical;
        const bool isRightAngle = 4 * vertical == std::floor(4 * vertical);
        const double cosine = isRightAngle ? std::nearbyint(std::cos(angle)) : std::cos(angle),
                     sine = isRightAngle ? std::nearbyint(std::sin(angle)) : std::sin(angle);
        return {line(cosine, sine, row), line(-sine, cosine, column)};
    }

    /// Returns the source position of one output pixel.
    MANTISSA_PORTABLE Position positionOf(const AffineMap& affineMap, int32_t row, int32_t column) const {
        const T down = rounded(rounded(static_cast<T>(row)) - centreRow_),
                across = rounded(rounded(static_cast<T>(column)) - centreColumn_);
        const auto along = [&](const AffineRow& line) {
            return rounded(rounded(rounded(line.byRow * down) + rounded(line.byColumn * across)) + line.origin);
        };
        return {along(affineMap.row), along(affineMap.column)};
    }

    /// Calls visit(source pixel, weight) for each non-zero weight of one output pixel.
    template <class Visit>
    MANTISSA_PORTABLE void forEachSource(const AffineMap& affineMap, int32_t row, int32_t column,
                                         const Visit& visit) const {
        forEachSource(positionOf(affineMap, row, column), visit);
    }

    template <class Visit>
    MANTISSA_PORTABLE void forEachSource(Position position, const Visit& visit) const {
        const T y = position.y, x = position.x;
        // A position is this far out only if a narrow coordinate format has overflowed.
        if (!(std::abs(y) + std::abs(x) < T(0x1p30))) return visit(0, std::numeric_limits<T>::quiet_NaN());
        if (!options_.bilinear) return visit(pixelAt(nearest(y), nearest(x)), T(1));

        const int32_t top = floorToInt(y), left = floorToInt(x);
        const T lower = y - static_cast<T>(top), upper = 1 - lower, right = x - static_cast<T>(left), rest = 1 - right;
        const auto tap = [&](int32_t tapRow, int32_t tapColumn, T weight) {
            if (weight != 0) visit(pixelAt(tapRow, tapColumn), weight);
        };
        tap(top, left, upper * rest);
        tap(top, left + 1, upper * right);
        tap(top + 1, left, lower * rest);
        tap(top + 1, left + 1, lower * right);
    }

    /// Rounds to the nearest integer, with ties away from zero.
    MANTISSA_PORTABLE static int32_t nearest(T position) {
        return static_cast<int32_t>(static_cast<double>(position) + (position < 0 ? -0.5 : 0.5));
    }

private:
    MANTISSA_PORTABLE T rounded(T value) const { return narrow_ ? rounder_.nearest(static_cast<float>(value)) : value; }

    MANTISSA_PORTABLE static int32_t floorToInt(T position) {
        const auto whole = static_cast<int32_t>(position);
        return whole - (position < static_cast<T>(whole) ? 1 : 0);
    }

    /// Applies the fill mode to an index that may lie outside [0, size).
    MANTISSA_PORTABLE int32_t boundaryIndex(int32_t index, int32_t size) const {
        if (index >= 0 && index < size) return index;
        switch (options_.fill) {
            case FillMode::Constant: return kOutside;
            case FillMode::Nearest: return index < 0 ? 0 : size - 1;
            case FillMode::Wrap: return index < 0 ? size - 1 - (-1 - index) % size : index % size;
            case FillMode::Reflect: break;
        }
        const int32_t ahead = index < 0 ? -1 - index : index;
        if (ahead - size < size) return ahead < size ? ahead : size - 1 - (ahead - size);  // Avoids a division.
        return ahead / size % 2 == 0 ? ahead % size : size - 1 - ahead % size;
    }

    MANTISSA_PORTABLE int32_t pixelAt(int32_t row, int32_t column) const {
        const int32_t sourceRow = boundaryIndex(row, height_), sourceColumn = boundaryIndex(column, width_);
        return sourceRow == kOutside || sourceColumn == kOutside ? kOutside : sourceRow * width_ + sourceColumn;
    }

    WarpOptions options_;
    int32_t height_, width_;
    bool narrow_;
    FloatRounder rounder_;
    T centreRow_, centreColumn_;
};

}  // namespace mantissa::math
