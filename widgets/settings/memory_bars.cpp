#include "widgets/settings/memory_bars.h"

#include <QPainter>
#include <algorithm>

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

struct Part {
    const char* title;
    double MemoryUse::* bytes;
    double opacity;  // The opacity of its colour.
};

constexpr std::array kParts{Part{QT_TR_NOOP("Weights"), &MemoryUse::variables, 1},
                            Part{QT_TR_NOOP("Gradients"), &MemoryUse::gradients, 0.7},
                            Part{QT_TR_NOOP("Optimizer"), &MemoryUse::slots, 0.45},
                            Part{QT_TR_NOOP("Activations"), &MemoryUse::activations, 0.22}};

}  // namespace

void MemoryBars::setAnalysis(const ProjectAnalysis& analysis) {
    bars_.clear();
    QStringList lines;
    for (size_t i = 0; i < analysis.variants.size(); ++i) {
        const Variant& variant = analysis.project.variants[i];
        const Bar& bar = bars_.emplace_back(
            Bar{qs(variant.name), variant.policies.global.displayFormat(), analysis.variants[i].memory});
        QStringList parts;
        for (const Part& part : kParts)
            parts << tr(part.title).toLower() + ' ' + qs(describeBytes(bar.use.*part.bytes));
        lines << tr("%1: %2.").arg(bar.name, parts.join(", "));
    }
    setAccessibleDescription(lines.join(' '));
    setToolTip(plainToolTip(lines.join('\n')).replace('\n', "<br>"));
    updateGeometry();
    update();
}

QSize MemoryBars::sizeHint() const {
    return {1, barPitch() * static_cast<int>(bars_.size()) + fontMetrics().height() * 2 + 2};
}

void MemoryBars::paintEvent(QPaintEvent*) {
    constexpr double kThickness = 9;
    QPainter painter(this);
    const int line = fontMetrics().height();
    double largestTotal = 1;
    for (const Bar& bar : bars_) largestTotal = std::max(largestTotal, bar.use.total());
    int top = 0;
    for (const Bar& bar : bars_) {
        const QRect labelRect(0, top, width(), line);
        painter.setPen(theme().text);
        painter.drawText(labelRect, Qt::AlignLeft,
                         fontMetrics().elidedText(bar.name, Qt::ElideMiddle, width() * 2 / 3));
        painter.drawText(labelRect, Qt::AlignRight, qs(describeBytes(bar.use.total())));
        for (double left = 0; const Part& part : kParts) {
            const double length = width() * (bar.use.*part.bytes) / largestTotal;
            painter.fillRect(QRectF(left, top + line + 1, std::max(0.0, length - 1), kThickness),
                             blend(theme().card, theme().colorOf(bar.format), part.opacity));
            left += length;
        }
        top += barPitch();
    }
    painter.setPen(theme().faint);
    for (int i = 0; const Part& part : kParts) {
        const QRect cell(i % 2 * width() / 2, top + i / 2 * line, width() / 2, line);
        painter.fillRect(QRectF(cell.left(), cell.center().y() - 3, kThickness, kThickness),
                         blend(theme().card, theme().faint, part.opacity));
        painter.drawText(cell.adjusted(15, 0, 0, 0), Qt::AlignVCenter, tr(part.title));
        ++i;
    }
}

}  // namespace mantissa
