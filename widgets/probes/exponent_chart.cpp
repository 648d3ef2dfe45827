#include "widgets/probes/exponent_chart.h"

#include <QApplication>
#include <QPainter>

#include "widgets/common/chart_axes.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

/// Returns the format's lowest exponent that does not round to zero, its lowest normal one, and the lowest that
/// overflows.
std::array<int, 3> rangeBoundaries(const ExponentChart::Histogram& histogram) {
    const Format format = histogram.format;
    return {format.minExponent() - (histogram.flushesSubnormals ? 0 : format.mantissaBits + 1), format.minExponent(),
            format.maxExponent() + 1};
}

}  // namespace

ExponentChart::ExponentChart() {
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
    setMinimumSize(200, 40);
    setAccessibleName(tr("Histogram of exponents"));
}

void ExponentChart::showExponents(Histogram histogram) {
    constexpr int kMargin = 3, kLabelSpan = 9, kMaxFormatSpan = 64, kMaxTailSpan = 24;
    const auto [firstNonzero, firstNormal, firstOverflow] = rangeBoundaries(histogram);
    const ExponentCounts& extent = histogram.extent;
    const int top = extent.lowest + static_cast<int>(extent.counts.size());
    axisFirst_ = extent.lowest - kMargin;
    axisEnd_ = top + kMargin;
    if (firstOverflow - firstNonzero <= kMaxFormatSpan) {
        axisFirst_ = std::clamp(axisFirst_, std::min(firstNonzero, top) - kMaxTailSpan, firstNonzero - kLabelSpan);
        axisEnd_ = std::max(axisEnd_, firstOverflow + kLabelSpan);
    } else {
        axisFirst_ = std::max(axisFirst_, axisEnd_ - kMaxFormatSpan);
    }
    histogram_ = std::move(histogram);
    update();
}

void ExponentChart::showNothing(const QString& placeholderText) {
    histogram_.reset();
    placeholderText_ = placeholderText;
    update();
}

QRectF ExponentChart::plotArea() const {
    return QRectF(rect()).adjusted(0, 0, 0, -fontMetrics().height() - 4);
}

double ExponentChart::xForExponent(double exponent) const {
    return plotArea().left() +
           std::clamp((exponent - axisFirst_) / (axisEnd_ - axisFirst_), 0.0, 1.0) * plotArea().width();
}

void ExponentChart::drawRanges(QPainter& painter, const Histogram& histogram) const {
    const Theme& t = theme();
    const auto [firstNonzero, firstNormal, firstOverflow] = rangeBoundaries(histogram);
    struct Region {
        int first, end;
        QString name;
        QColor color;
    };
    for (const auto& [first, end, name, color] :
         {Region{axisFirst_, firstNonzero, tr("zero"), t.danger},
          Region{firstNonzero, firstNormal, tr("subnormal"), t.warning},
          Region{firstNormal, firstOverflow, tr("normal in %1").arg(qs(histogram.format.name())), t.faint},
          Region{firstOverflow, axisEnd_, tr("overflow"), t.danger}}) {
        const QRectF region(QPointF(xForExponent(first), plotArea().top()),
                            QPointF(xForExponent(end), plotArea().bottom()));
        if (region.width() <= 0) continue;
        painter.fillRect(region, blend(t.card, color, color == t.faint ? 0.04 : 0.13));
        painter.setPen(color);
        painter.drawText(region.adjusted(0, 2, 0, 0), Qt::AlignHCenter | Qt::AlignTop,
                         fontMetrics().elidedText(name, Qt::ElideRight, static_cast<int>(region.width())));
    }
}

// A bar's height is the square root of its count, with a visible minimum, because a single overflow skips a step.
void ExponentChart::drawBars(QPainter& painter, const Histogram& histogram) const {
    const ExponentCounts& exponents = histogram.exponents;
    std::vector<int64_t> counts(axisEnd_ - axisFirst_);
    for (int i = 0; i < std::ssize(exponents.counts); ++i)
        counts[std::clamp(exponents.lowest + i, axisFirst_, axisEnd_ - 1) - axisFirst_] += exponents.counts[i];
    const auto tallest = static_cast<double>(std::ranges::max(counts));
    const double maxHeight = plotArea().height() - fontMetrics().height() - 6;
    const auto [firstNonzero, firstNormal, firstOverflow] = rangeBoundaries(histogram);
    for (int exponent = axisFirst_; exponent < axisEnd_; ++exponent) {
        const auto count = static_cast<double>(counts[exponent - axisFirst_]);
        if (count == 0) continue;
        const double height = std::max(3.0, maxHeight * std::sqrt(count / tallest)),
                     width = xForExponent(exponent + 1) - xForExponent(exponent);
        const bool isLost = exponent < firstNonzero || exponent >= firstOverflow;
        painter.fillRect(
            QRectF(xForExponent(exponent) + width * 0.08, plotArea().bottom() - height, width * 0.84, height),
            isLost ? theme().danger : theme().colorOf(histogram.format));
    }
}

void ExponentChart::drawAxis(QPainter& painter) const {
    painter.setPen(theme().border);
    painter.drawLine(plotArea().bottomLeft(), plotArea().bottomRight());
    painter.setPen(theme().faint);
    const auto tickStep =
        static_cast<int>(wholeTickStep((axisEnd_ - axisFirst_) / std::max(2.0, plotArea().width() / 55)));
    for (int exponent = axisFirst_; exponent <= axisEnd_; ++exponent) {
        const QRectF labelRect(xForExponent(exponent) - 16, plotArea().bottom() + 3, 32, fontMetrics().height());
        if (exponent % tickStep == 0 && labelRect.left() >= 0 && labelRect.right() <= width())
            painter.drawText(labelRect, Qt::AlignHCenter | Qt::TextDontClip, "2" + superscript(exponent));
    }
}

void ExponentChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    if (!histogram_) {
        painter.setPen(theme().faint);
        painter.setFont(QApplication::font());
        return painter.drawText(rect().adjusted(24, 0, -24, 0), Qt::AlignCenter | Qt::TextWordWrap, placeholderText_);
    }
    drawRanges(painter, *histogram_);
    drawAxis(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    drawBars(painter, *histogram_);
}

std::string ExponentChart::csv() const {
    std::string table = "exponent,count\n";
    const ExponentCounts exponents = histogram_ ? histogram_->exponents : ExponentCounts{};
    for (int exponent = exponents.lowest; const int64_t count : exponents.counts)
        table += fmt::format("{},{}\n", exponent++, count);
    return table;
}

}  // namespace mantissa
