#pragma once

#include <QWidget>

#include "engine/runs/comparison/sweep_curves.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// Plots a sweep's final metric against the swept value, beside the float32 twin's. A bar spans the seeds.
class SweepChart : public QWidget {
    Q_OBJECT

public:
    SweepChart();

    /// `styles` has one for each of the comparison's groups.
    void showSweep(const Comparison& comparison, const SweepCurves& sweep, const std::vector<SeriesStyle>& styles);
    /// Returns a phrase such as "Accuracy against mantissa_bits".
    const QString& title() const { return title_; }
    std::string csv() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    struct Point {
        size_t value;                // An index into values_.
        std::vector<double> scores;  // For each seed that has one.
        SeriesStyle style;
    };
    struct Curve {
        SeriesStyle style;
        std::vector<Point> points{};
    };

    QRectF plotArea() const;
    QPointF positionOf(size_t value, double score) const;
    void drawAxes(QPainter& painter) const;
    void drawCurve(QPainter& painter, const Curve& curve) const;

    QString title_;
    std::vector<std::string> values_;
    std::vector<Curve> curves_;  // The twins' come first.
    double lowest_ = 0, highest_ = 1;
};

}  // namespace mantissa
