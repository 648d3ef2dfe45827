#pragma once

#include <QWidget>

#include "engine/diagnostics/advisor/advisor.h"

namespace mantissa {

/// Plots harm against the share of a recipe's arithmetic that stays narrow. A click or an arrow key picks a plan.
class TradeOffChart : public QWidget {
    Q_OBJECT

public:
    TradeOffChart();

    /// Starts with the advised plan picked.
    void showCurve(const Advice& advice);
    std::string csv() const;

Q_SIGNALS:
    /// `index` is into the advice's curve.
    void planPicked(size_t index);

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    struct Point {
        double narrowShare;
        std::optional<double> estimated, measured;
        std::optional<Safety> safety;
    };

    QRectF plotArea() const;
    QPointF positionOf(double narrowShare, double harm) const;
    void paintAxes(QPainter& painter) const;
    void paintPoint(QPainter& painter, const Point& point) const;
    void pick(size_t index);

    std::vector<Point> points_;  // The narrowest comes first.
    size_t picked_ = 0;
    double lowest_ = 0, highest_ = 1;
};

}  // namespace mantissa
