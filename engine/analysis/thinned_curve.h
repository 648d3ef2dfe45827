#pragma once

#include <cstdint>
#include <vector>

namespace mantissa {

/// A curve of any length in a few points for each column of a plot: the first, the lowest, the highest and the last.
/// Drawn, those cover the same pixels as all of them would, so no spike is lost.
class ThinnedCurve {
public:
    struct Point {
        int64_t step;
        double value;
    };

    ThinnedCurve(double firstStep, double lastStep, int columns);

    /// In the order of their steps. Those on either side of the plot get a column each.
    void add(int64_t step, double value);

    /// A NaN stands where the line breaks.
    std::vector<Point> line() const;
    /// One for each column that has NaN or infinity.
    std::vector<int64_t> notFinite() const;

private:
    struct Column {
        Point first{}, lowest{}, highest{}, last{};
        bool hasFinite = false, hasOther = false;
        int64_t stepOfOther = 0;
    };

    double firstStep_, columnsPerStep_;
    std::vector<Column> columns_;
};

}  // namespace mantissa
