#include "widgets/predict/confusion_matrix.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>
#include <QtMath>
#include <cmath>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

ConfusionMatrix::ConfusionMatrix(const PredictionsRecord& record, const std::vector<float>& predicted,
                                 SeriesStyle style)
    : style_(std::move(style)) {
    setWidgetNames(this, "confusion", tr("Confusion matrix of %1").arg(style_.name));
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
    std::map<float, int64_t> frequencies;
    for (size_t i = 0; i < predicted.size(); ++i) {
        if (std::isfinite(record.targets[i])) ++frequencies[record.targets[i]];
        if (std::isfinite(predicted[i])) frequencies.try_emplace(predicted[i]);
    }
    std::vector<float> classes;
    classes.reserve(allClasses_ = frequencies.size());
    for (const auto& entry : frequencies) classes.push_back(entry.first);
    std::ranges::stable_sort(classes, std::greater{}, [&](float each) { return frequencies[each]; });
    classes.resize(std::min(classes.size(), kMaxClasses));
    std::ranges::sort(classes);
    for (const float each : classes) {
        const bool isNamed = each >= 0 && each < static_cast<float>(record.classes.size());
        names_ << (isNamed ? qs(record.classes[static_cast<size_t>(each)]) : QString::number(each));
        totals_.push_back(frequencies[each]);
    }
    counts_.resize(classes.size() * classes.size());
    for (size_t i = 0; i < predicted.size(); ++i) {
        const auto actual = std::ranges::find(classes, record.targets[i]),
                   given = std::ranges::find(classes, predicted[i]);
        if (actual != classes.end() && given != classes.end())
            ++counts_[(actual - classes.begin()) * classes.size() + (given - classes.begin())];
    }
}

QRectF ConfusionMatrix::gridArea() const {
    int namesWidth = fontMetrics().horizontalAdvance(tr("Actual"));
    for (const QString& name : names_) namesWidth = std::max(namesWidth, fontMetrics().horizontalAdvance(name));
    const int line = fontMetrics().height();
    return QRectF(rect()).adjusted(std::min(namesWidth + 8, width() / 3), line + 2, 0, -2 * line - 4);
}

QRectF ConfusionMatrix::cellRect(int actual, int predicted) const {
    const QRectF grid = gridArea();
    const QSizeF size = grid.size() / static_cast<double>(names_.size());
    return {grid.topLeft() + QPointF(predicted * size.width(), actual * size.height()), size};
}

void ConfusionMatrix::drawLabels(QPainter& painter) const {
    const QRectF grid = gridArea();
    const int line = fontMetrics().height();
    const auto draw = [&](const QRectF& area, Qt::Alignment alignment, const QString& text) {
        painter.drawText(area, static_cast<int>(alignment | Qt::AlignVCenter) | Qt::TextDontClip,
                         fontMetrics().elidedText(text, Qt::ElideRight, qRound(area.width())));
    };
    painter.setPen(theme().faint);
    draw({0, 0, grid.left() - 6, grid.top()}, Qt::AlignRight, tr("Actual"));
    draw({grid.left(), grid.bottom() + line + 3, grid.width(), static_cast<double>(line)}, Qt::AlignHCenter,
         allClasses_ > kMaxClasses
             ? tr("Predicted, for the %1 commonest of %L2 classes").arg(kMaxClasses).arg(allClasses_)
             : tr("Predicted"));
    painter.setPen(theme().text);
    const int stride = static_cast<int>(std::ceil((line - 3) / std::max(1.0, cellRect(0, 0).height())));
    for (int i = 0; i < names_.size(); i += stride) {
        const QRectF cell = cellRect(i, i);
        draw({0, cell.top(), grid.left() - 6, cell.height()}, Qt::AlignRight, names_[i]);
        draw({cell.left(), grid.bottom() + 2, cell.width(), static_cast<double>(line)}, Qt::AlignHCenter, names_[i]);
    }
}

void ConfusionMatrix::paintEvent(QPaintEvent*) {
    if (names_.empty()) return;
    QPainter painter(this);
    drawLabels(painter);
    const QColor color = style_.isTwin ? theme().faint : style_.color();
    const QRectF first = cellRect(0, 0);
    for (int actual = 0; actual < names_.size(); ++actual) {
        for (int predicted = 0; predicted < names_.size(); ++predicted) {
            const int64_t count = countAt(actual, predicted);
            const QRectF cell = first.translated(predicted * first.width(), actual * first.height());
            // The square root keeps a few mistakes visible beside a full diagonal.
            const double share =
                static_cast<double>(count) / static_cast<double>(std::max<int64_t>(totals_[actual], 1));
            const QColor fill = blend(theme().window, color, std::sqrt(share));
            painter.fillRect(cell.adjusted(0, 0, -1, -1), fill);
            const QString text = locale().toString(qlonglong{count});
            if (count == 0 || fontMetrics().horizontalAdvance(text) > cell.width() - 2 ||
                fontMetrics().ascent() > cell.height())
                continue;
            painter.setPen(textColorOn(fill));
            painter.drawText(cell, Qt::AlignCenter | Qt::TextDontClip, text);
        }
    }
}

bool ConfusionMatrix::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip || names_.empty()) return QWidget::event(event);
    const auto* const help = static_cast<QHelpEvent*>(event);
    const QRectF first = cellRect(0, 0);
    const int actual = qFloor((help->y() - first.top()) / first.height()),
              predicted = qFloor((help->x() - first.left()) / first.width());
    if (std::min(actual, predicted) < 0 || std::max(actual, predicted) >= names_.size()) return QWidget::event(event);
    QToolTip::showText(
        help->globalPos(),
        plainToolTip(tr("Of %1 that are “%2”, %3 were predicted to be “%4”.")
                         .arg(locale().toString(qlonglong{totals_[actual]}), names_[actual],
                              locale().toString(qlonglong{countAt(actual, predicted)}), names_[predicted])),
        this);
    return true;
}

std::string ConfusionMatrix::csv() const {
    std::string table = "actual,predicted,count\n";
    for (int actual = 0; actual < names_.size(); ++actual) {
        for (int predicted = 0; predicted < names_.size(); ++predicted)
            table += fmt::format("{},{},{}\n", csvCell(names_[actual].toStdString()),
                                 csvCell(names_[predicted].toStdString()), countAt(actual, predicted));
    }
    return table;
}

}  // namespace mantissa
