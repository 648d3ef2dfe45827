#pragma once

#include <QWidget>

#include "widgets/train/series_style.h"

namespace mantissa {

/// Plots a regression's predictions against the actual values, in the target's own units. Both axes span the actual
/// values, so that variants can be compared, and a prediction beyond them lies on the edge.
class PredictionScatter : public QWidget {
    Q_OBJECT

public:
    PredictionScatter(std::vector<float> actual, std::vector<float> predicted, SeriesStyle style);

    std::string csv() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF plotArea() const;
    QPointF positionOf(double actual, double predicted) const;
    void drawAxes(QPainter& painter) const;

    std::vector<float> actual_, predicted_;
    SeriesStyle style_;
    double lowest_ = 0, highest_ = 1;
};

}  // namespace mantissa
