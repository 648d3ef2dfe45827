#pragma once

// A convolution's source is the tensor that the kernel slides over: the image, or the features' gradient when computing
// the image's gradient. The target is the other of the two. A tap is one position in the kernel.

#include <vector>

#include "engine/backends/cpu/parallel.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

/// Calls visit(target index, tap, source index) along one axis, skipping taps that fall in the padding.
template <class Visit>
void forEachValidTap(const WindowAxis& axis, int64_t inputs, bool isImageGradient, const Visit& visit) {
    for (int64_t output = 0; output < axis.outputSize(inputs); ++output) {
        for (int64_t tap = 0; tap < axis.size; ++tap) {
            const int64_t input = axis.inputAt(output, tap);
            if (input >= 0 && input < inputs)
                visit(isImageGradient ? input : output, tap, isImageGradient ? output : input);
        }
    }
}

/// Sorts a convolution's target pixels into groups that use the same taps, such as the interior, an edge or a corner.
/// A line is one row of pixels, counted through the whole batch.
struct ConvGeometry {
    /// A tap, and how many pixels its source lies after that of the group's first tap.
    struct Tap {
        int64_t tap, distance;

        bool operator==(const Tap&) const = default;
    };
    struct Axis {
        std::vector<std::vector<Tap>> groups;
        std::vector<int64_t> groupOf, firstSource;  // By target index.
        int64_t sources;

        Axis(const WindowAxis& axis, int64_t inputs, bool isImageGradient);
        int64_t targets() const { return std::ssize(groupOf); }
    };

    ConvGeometry(const Conv& op, const Shape& image);

    /// Returns the source's lines that these lines of the target read. It may be empty.
    Range sourceLines(Range lines) const;

    /// Calls visit(group, the source pixel under its first tap, target pixel) for each pixel of these lines.
    template <class Visit>
    void forEachPixel(Range lines, const Visit& visit) const {
        for (int64_t line = lines.first; line < lines.first + lines.count; ++line) {
            const int64_t row = line % rows.targets(), firstGroup = rows.groupOf[row] * std::ssize(columns.groups);
            const int64_t source = (line / rows.targets() * rows.sources + rows.firstSource[row]) * columns.sources;
            for (int64_t column = 0; column < columns.targets(); ++column)
                visit(firstGroup + columns.groupOf[column], source + columns.firstSource[column],
                      line * columns.targets() + column);
        }
    }

    Axis rows, columns;
    std::vector<std::vector<Tap>> groups;  // Each has its taps in rising order.
};

}  // namespace mantissa::cpu
