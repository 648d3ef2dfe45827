#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mantissa {

/// Reduces a curve of any length to four points for each pixel column of a plot: the first, the lowest, the highest and
/// the last (M4 aggregation). They cover the same pixels as the whole curve would, so no spike is lost.
class DownsampledCurve {
public:
    struct Point {
        int64_t step;
        double value;

        bool operator==(const Point&) const = default;
    };

    /// The four points that stand for a range of neighbouring points, and the first step there that is not finite.
    struct Bucket {
        Point first{}, lowest{}, highest{}, last{};
        bool hasFinite = false, hasNonFinite = false;
        int64_t firstNonFiniteStep = 0;

        static Bucket of(Point point);
        void append(const Bucket& later);
    };

    DownsampledCurve(double firstStep, double lastStep, int columns);

    /// Adds a point. Add points in the order of their steps. One extra column on each side takes the points that lie
    /// outside the plot.
    void add(int64_t step, double value) { add(step, Bucket::of({step, value})); }
    /// Adds a bucket whose points all lie in the column of `step`.
    void add(int64_t step, const Bucket& bucket) { columns_[columnOf(step)].append(bucket); }
    size_t columnOf(int64_t step) const;

    /// Returns the points to draw. A point whose value is NaN marks a break in the line.
    std::vector<Point> line() const;
    /// Returns the first step with a NaN or an infinity in each column that has one.
    std::vector<int64_t> notFinite() const;

private:
    double firstStep_, columnsPerStep_;
    std::vector<Bucket> columns_;
};

/// Keeps every point of a curve, and a pyramid of buckets over ever longer ranges, like a mipmap. The time to
/// downsample it then grows with the number of columns, and not with the number of points.
class CurvePyramid {
public:
    /// Adds a point. Add points in the order of their steps.
    void add(DownsampledCurve::Point point);
    void reserve(size_t points) { points_.reserve(points); }

    const std::vector<DownsampledCurve::Point>& points() const { return points_; }
    /// Downsamples a range of steps. It takes one more point on either side, so that the line runs to the edges.
    DownsampledCurve downsampled(double firstStep, double lastStep, int columns) const;

private:
    static constexpr size_t kFanOut = 32;

    std::vector<DownsampledCurve::Point> points_;
    /// A bucket of level n merges kFanOut buckets of the level below, and so covers kFanOut^(n + 1) points.
    std::vector<std::vector<DownsampledCurve::Bucket>> levels_;
};

}  // namespace mantissa
