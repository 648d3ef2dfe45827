#include "widgets/probes/exponent_chart.h"

#include <QApplication>
#include <QPainter>

#include "widgets/common/chart_axes.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

/// The first exponent that is not zero in the format, that is normal, and that overflows.
std::array<int, 3> edgesOf(const ExponentChart::Shown& shown) {
    const Format format = shown.format;
    return {format.minExponent() - (shown.flushes ? 0 : format.mantissaBits + 1), format.minExponent(),
            format.maxExponent() + 1};
}

}  // namespace

ExponentChart::ExponentChart() {
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
    setMinimumSize(200, 60);
    setAccessibleName(tr("Histogram of exponents"));
}

void ExponentChart::showExponents(Shown shown) {
    constexpr int kMargin = 3, kRoomForWords = 9, kWidestShownWhole = 64, kFurthestTail = 24;
    const auto [survives, normal, overflows] = edgesOf(shown);
    const Exponents& extent = shown.extent;
    const int top = extent.lowest + static_cast<int>(extent.counts.size());
    first_ = extent.lowest - kMargin;
    end_ = top + kMargin;
    if (overflows - survives <= kWidestShownWhole) {
        first_ = std::clamp(first_, std::min(survives, top) - kFurthestTail, survives - kRoomForWords);
        end_ = std::max(end_, overflows + kRoomForWords);
    } else {
        first_ = std::max(first_, end_ - kWidestShownWhole);
    }
    shown_ = std::move(shown);
    update();
}

void ExponentChart::showNothing(const QString& why) {
    shown_.reset();
    whyEmpty_ = why;
    update();
}

QRectF ExponentChart::area() const {
    return QRectF(rect()).adjusted(0, 0, 0, -fontMetrics().height() - 4);
}

double ExponentChart::xOf(double exponent) const {
    return area().left() + std::clamp((exponent - first_) / (end_ - first_), 0.0, 1.0) * area().width();
}

void ExponentChart::drawRanges(QPainter& painter, const Shown& shown) const {
    const Theme& t = theme();
    const auto [survives, normal, overflows] = edgesOf(shown);
    struct Stretch {
        int first, end;
        QString name;
        QColor color;
    };
    for (const auto& [first, end, name, color] :
         {Stretch{first_, survives, tr("zero"), t.danger}, Stretch{survives, normal, tr("subnormal"), t.warning},
          Stretch{normal, overflows, tr("normal in %1").arg(qs(shown.format.name())), t.faint},
          Stretch{overflows, end_, tr("overflow"), t.danger}}) {
        const QRectF stretch(QPointF(xOf(first), area().top()), QPointF(xOf(end), area().bottom()));
        if (stretch.width() <= 0) continue;
        painter.fillRect(stretch, blend(t.card, color, color == t.faint ? 0.04 : 0.13));
        painter.setPen(color);
        painter.drawText(stretch.adjusted(0, 2, 0, 0), Qt::AlignHCenter | Qt::AlignTop,
                         fontMetrics().elidedText(name, Qt::ElideRight, static_cast<int>(stretch.width())));
    }
}

// Heights go by the root of the count, and none is too low to see: a single overflow is what skips a step.
void ExponentChart::drawBars(QPainter& painter, const Shown& shown) const {
    const Exponents& exponents = shown.exponents;
    std::vector<int64_t> counts(end_ - first_);
    for (int i = 0; i < std::ssize(exponents.counts); ++i)
        counts[std::clamp(exponents.lowest + i, first_, end_ - 1) - first_] += exponents.counts[i];
    const auto tallest = static_cast<double>(std::ranges::max(counts));
    const double room = area().height() - fontMetrics().height() - 6;
    const auto [survives, normal, overflows] = edgesOf(shown);
    for (int exponent = first_; exponent < end_; ++exponent) {
        const auto count = static_cast<double>(counts[exponent - first_]);
        if (count == 0) continue;
        const double height = std::max(3.0, room * std::sqrt(count / tallest)),
                     width = xOf(exponent + 1) - xOf(exponent);
        const bool isLost = exponent < survives || exponent >= overflows;
        painter.fillRect(QRectF(xOf(exponent) + width * 0.08, area().bottom() - height, width * 0.84, height),
                         isLost ? theme().danger : theme().colorOf(shown.format));
    }
}

void ExponentChart::drawAxis(QPainter& painter) const {
    painter.setPen(theme().border);
    painter.drawLine(area().bottomLeft(), area().bottomRight());
    painter.setPen(theme().faint);
    const auto apart = static_cast<int>(wholeTickStep((end_ - first_) / std::max(2.0, area().width() / 55)));
    for (int exponent = first_; exponent <= end_; ++exponent) {
        const QRectF place(xOf(exponent) - 16, area().bottom() + 3, 32, fontMetrics().height());
        if (exponent % apart == 0 && place.left() >= 0 && place.right() <= width())
            painter.drawText(place, Qt::AlignHCenter | Qt::TextDontClip, "2" + superscript(exponent));
    }
}

void ExponentChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    if (!shown_) {
        painter.setPen(theme().faint);
        painter.setFont(QApplication::font());
        return painter.drawText(rect().adjusted(24, 0, -24, 0), Qt::AlignCenter | Qt::TextWordWrap, whyEmpty_);
    }
    drawRanges(painter, *shown_);
    drawAxis(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    drawBars(painter, *shown_);
}

std::string ExponentChart::csv() const {
    std::string table = "exponent,count\n";
    const Exponents exponents = shown_ ? shown_->exponents : Exponents{};
    for (int exponent = exponents.lowest; const int64_t count : exponents.counts)
        table += fmt::format("{},{}\n", exponent++, count);
    return table;
}

}  // namespace mantissa
