#pragma once

// Where StepPlot's axes have their ticks, and how those are labelled. Only step_plot.cpp includes this.

#include <qcustomplot.h>
#undef slots  // Qt's macro would clash with the optimizer slots of a policy.

#include <QScopedValueRollback>

#include "engine/diagnostics/findings.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/number_text.h"

namespace mantissa {

/// Always gives at least two ticks. A short axis may hold one round number or none, which shows no scale.
class MinTwoTicksTicker : public QCPAxisTicker {
protected:
    QVector<double> createTickVector(double step, const QCPRange& range) override {
        constexpr int kFinerTickCount = 4;
        if (const QVector<double> defaultTicks = ticksWithin(range, step); defaultTicks.size() >= 2)
            return defaultTicks;
        const QScopedValueRollback finer(mTickCount, kFinerTickCount);
        const QVector<double> ticks = ticksWithin(range, getTickStep(range));
        return ticks.size() > 2 ? QVector<double>{ticks.front(), ticks.back()} : ticks;
    }

    QString getTickLabel(double tick, const QLocale&, QChar, int) override {
        return QString::fromStdString(describeQuantity(tick));
    }

    QVector<double> ticksWithin(const QCPRange& range, double step) {
        QVector<double> ticks = QCPAxisTicker::createTickVector(step, range);
        trimTicks(range, ticks, false);
        return ticks;
    }
};

/// Puts ticks on integers only. With `exponents`, the tick at n is labelled as 2 to the power of n.
class IntegerTicker final : public MinTwoTicksTicker {
public:
    explicit IntegerTicker(bool exponents) : exponents_(exponents) {}

protected:
    double getTickStep(const QCPRange& range) override { return wholeTickStep(range.size() / tickCount()); }

    QString getTickLabel(double tick, const QLocale& locale, QChar, int) override {
        return exponents_ ? "2" + superscript(std::llround(tick)) : locale.toString(std::llround(tick));
    }

private:
    bool exponents_;
};

/// For an axis of base-10 logarithms. It has ticks at powers of ten, or at round values if it spans too few of those.
class LogarithmTicker final : public MinTwoTicksTicker {
protected:
    QVector<double> createTickVector(double, const QCPRange& range) override {
        if (std::floor(range.upper) > std::ceil(range.lower)) {
            const double decades = std::floor(range.upper) - std::ceil(range.lower);
            return ticksWithin(range, std::ceil(decades / (tickCount() + 1)));
        }
        const QCPRange values(std::pow(10, range.lower), std::pow(10, range.upper));
        QVector<double> ticks = MinTwoTicksTicker::createTickVector(getTickStep(values), values);
        for (double& tick : ticks) tick = std::log10(tick);
        return ticks;
    }

    QString getTickLabel(double tick, const QLocale& locale, QChar format, int precision) override {
        return MinTwoTicksTicker::getTickLabel(std::pow(10, tick), locale, format, precision);
    }
};

}  // namespace mantissa
