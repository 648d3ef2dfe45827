#pragma once

#include <QWidget>

#include "engine/diagnostics/probes/probe_record.h"

namespace mantissa {

/// A histogram of a tensor's base-2 exponents. Its background shows where the format rounds a value to zero, to a
/// subnormal, to a normal number, or overflows.
class ExponentChart : public QWidget {
    Q_OBJECT

public:
    struct Histogram {
        ExponentCounts exponents;
        Format format;
        bool flushesSubnormals;
        /// The sum over every probe of the run. It sets the axis, so that the axis is the same for every probe.
        ExponentCounts extent;
    };

    ExponentChart();

    void showExponents(Histogram histogram);
    void showNothing(const QString& placeholderText);

    const std::optional<Histogram>& histogram() const { return histogram_; }
    std::string csv() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF plotArea() const;
    double xForExponent(double exponent) const;
    void drawRanges(QPainter& painter, const Histogram& histogram) const;
    void drawBars(QPainter& painter, const Histogram& histogram) const;
    void drawAxis(QPainter& painter) const;

    std::optional<Histogram> histogram_;
    QString placeholderText_;
    /// The half-open range of exponents on the axis.
    int axisFirst_ = 0, axisEnd_ = 1;
};

}  // namespace mantissa
