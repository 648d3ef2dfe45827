#pragma once

#include <QWidget>

#include "engine/diagnostics/probes/probe_record.h"

namespace mantissa {

/// A histogram of exponents, laid over what its format makes of each: zero, subnormal, normal or overflow.
class ExponentChart : public QWidget {
    Q_OBJECT

public:
    struct Shown {
        Exponents exponents;
        Format format;
        bool flushes;
        /// Of every probe of the run, so that the axis keeps still while the bars move.
        Exponents extent;
    };

    ExponentChart();

    void showExponents(Shown shown);
    void showNothing(const QString& why);

    const std::optional<Shown>& shown() const { return shown_; }
    std::string csv() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF area() const;
    double xOf(double exponent) const;
    void drawRanges(QPainter& painter, const Shown& shown) const;
    void drawBars(QPainter& painter, const Shown& shown) const;
    void drawAxis(QPainter& painter) const;

    std::optional<Shown> shown_;
    QString whyEmpty_;
    int first_ = 0, end_ = 1;  // The exponents on the axis.
};

}  // namespace mantissa
