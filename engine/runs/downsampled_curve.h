#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mantissa {

/// A curve of any length in a few points for each column of a plot: the first, the lowest, the highest and the last.
/// Drawn, those cover the same pixels as all of them would, so no spike is lost.
class DownsampledCurve {
public:
    struct Point {
        int64_t step;
        double value;

        bool operator==(const Point&) const = default;
    };

    /// What is kept of some neighbouring points.
    struct Outline {
        Point first{}, lowest{}, highest{}, last{};
        bool hasFinite = false, hasOther = false;
        int64_t stepOfOther = 0;

        static Outline of(Point point);
        void append(const Outline& later);
    };

    DownsampledCurve(double firstStep, double lastStep, int columns);

    /// In the order of their steps. Those on either side of the plot get a column each.
    void add(int64_t step, double value) { add(step, Outline::of({step, value})); }
    /// Of points that all lie in the column of this step.
    void add(int64_t step, const Outline& outline) { columns_[columnOf(step)].append(outline); }
    size_t columnOf(int64_t step) const;

    /// A NaN stands where the line breaks.
    std::vector<Point> line() const;
    /// One for each column that has NaN or infinity.
    std::vector<int64_t> notFinite() const;

private:
    double firstStep_, columnsPerStep_;
    std::vector<Outline> columns_;
};

/// Every point of a curve, and outlines of ever longer stretches, so that thinning it takes time by the column and not
/// by the point.
class LongCurve {
public:
    /// In the order of their steps.
    void add(DownsampledCurve::Point point);
    void reserve(size_t points) { points_.reserve(points); }

    const std::vector<DownsampledCurve::Point>& points() const { return points_; }
    /// With one more point on either side, so that the line runs to the edges.
    DownsampledCurve thinned(double firstStep, double lastStep, int columns) const;

private:
    static constexpr size_t kParts = 32;

    std::vector<DownsampledCurve::Point> points_;
    /// An outline of level n stands for kParts of the level below, and so for kParts^(n + 1) points.
    std::vector<std::vector<DownsampledCurve::Outline>> levels_;
};

}  // namespace mantissa
