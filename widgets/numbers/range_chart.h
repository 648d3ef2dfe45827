#pragma once

#include <QWidget>
#include <vector>

#include "engine/numerics/format.h"

namespace mantissa {

/// A chart of each format's dynamic range on one logarithmic axis, with a marker at a given number.
class RangeChart : public QWidget {
    Q_OBJECT

public:
    RangeChart();

    void showNumber(double number, const std::vector<Format>& formats);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF plotArea() const;
    /// Returns the x coordinate of a magnitude, clamped to the ends of the axis.
    double xOf(double magnitude) const;
    void paintAxis(QPainter& painter) const;
    void paintFormat(QPainter& painter, Format format, const QRectF& row) const;

    double number_ = 0;
    std::vector<Format> formats_;
};

}  // namespace mantissa
