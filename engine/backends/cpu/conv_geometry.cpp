#include "engine/backends/cpu/conv_geometry.h"

namespace mantissa::cpu {

ConvGeometry::Axis::Axis(const WindowAxis& axis, int64_t inputs, bool isImageGradient)
    : sources(isImageGradient ? axis.outputSize(inputs) : inputs) {
    std::vector<std::vector<Tap>> byTarget(isImageGradient ? inputs : axis.outputSize(inputs));
    forEachValidTap(axis, inputs, isImageGradient,
                    [&](int64_t target, int64_t tap, int64_t source) { byTarget[target].push_back({tap, source}); });
    for (std::vector<Tap>& taps : byTarget) {
        std::ranges::sort(taps, {}, &Tap::tap);
        const int64_t first = firstSource.emplace_back(taps.empty() ? 0 : taps.front().distance);
        for (Tap& tap : taps) tap.distance -= first;
        groupOf.push_back(std::ranges::find(groups, taps) - groups.begin());
        if (groupOf.back() == std::ssize(groups)) groups.push_back(taps);
    }
}

ConvGeometry::ConvGeometry(const Conv& op, const Shape& image)
    : rows(op.window.rows, image[1], op.pass == Conv::Pass::ImageGradient),
      columns(op.window.columns, image[2], op.pass == Conv::Pass::ImageGradient) {
    for (const std::vector<Tap>& down : rows.groups) {
        for (const std::vector<Tap>& across : columns.groups) {
            std::vector<Tap>& taps = groups.emplace_back();
            for (const Tap& row : down) {
                for (const Tap& column : across)
                    taps.push_back({row.tap * op.window.columns.size + column.tap,
                                    row.distance * columns.sources + column.distance});
            }
        }
    }
}

Range ConvGeometry::sourceLines(Range lines) const {
    int64_t low = INT64_MAX, high = 0;
    for (int64_t line = lines.first; line < lines.first + lines.count; ++line) {
        const int64_t row = line % rows.targets(), first = line / rows.targets() * rows.sources + rows.firstSource[row];
        for (const Tap& tap : rows.groups[rows.groupOf[row]])
            std::tie(low, high) =
                std::pair(std::min(low, first + tap.distance), std::max(high, first + tap.distance + 1));
    }
    return low < high ? Range{low, high - low} : Range{0, 0};
}

}  // namespace mantissa::cpu
