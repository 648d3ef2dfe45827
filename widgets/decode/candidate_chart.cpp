#include "widgets/decode/candidate_chart.h"

#include <QLocale>
#include <QPainter>
#include <algorithm>

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

void CandidateChart::showStep(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles, size_t step) {
    if (step >= decodeResult.candidates.size()) return clear();
    candidates_.clear();
    QStringList descriptions;
    for (const auto& [label, probabilities] : decodeResult.candidates[step]) {
        Candidate& candidate = candidates_.emplace_back(Candidate{qs(label), {}});
        for (size_t i = 0; i < styles.size(); ++i) {
            const std::optional<double>& probability = probabilities[i];
            if (!probability) continue;
            candidate.bars.push_back({styles[i], *probability});
            descriptions
                << tr("%1 under %2: %3").arg(candidate.label, styles[i].name, locale().toString(*probability, 'g', 4));
        }
    }
    setAccessibleDescription(descriptions.join("; "));
    update();
}

void CandidateChart::clear() {
    candidates_.clear();
    setAccessibleDescription({});
    update();
}

void CandidateChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    QFont large = font(), small = font();
    large.setPointSizeF(large.pointSizeF() + 5);
    small.setPointSizeF(small.pointSizeF() - 1.5);
    const QFontMetricsF metrics(large);
    const double line = QFontMetricsF(small).height();
    double left = 3 * line;
    for (const Candidate& candidate : candidates_)
        left = std::max(left, std::min(metrics.horizontalAdvance(candidate.label) + 12, 0.4 * width()));
    const double barSpace = width() - left - 6.5 * line;
    double top = 2;
    for (const auto& [label, bars] : candidates_) {
        const double rowHeight = std::max(line * static_cast<double>(bars.size()), 2 * line);
        if (top > 2 && top + rowHeight > height()) break;
        painter.setFont(large);
        painter.setPen(theme().text);
        painter.drawText(QRectF(0, top, left - 6, rowHeight), Qt::AlignCenter,
                         metrics.elidedText(label, Qt::ElideRight, left - 6));
        painter.setFont(small);
        for (double y = top; const auto& [style, probability] : bars) {
            const QRectF bar(left, y + 2, std::max(1.0, barSpace * probability), line - 4);
            painter.setPen(Qt::NoPen);
            painter.setBrush(style.color());
            painter.drawRoundedRect(bar, 2, 2);
            painter.setPen(style.color());
            painter.drawText(QRectF(bar.right() + 5, y, line, line), Qt::AlignVCenter, style.symbol());
            painter.setPen(theme().faint);
            painter.drawText(QRectF(bar.right() + 5 + line, y, 6 * line, line), Qt::AlignVCenter,
                             locale().toString(probability, 'g', 4));
            y += line;
        }
        top += rowHeight + 0.7 * line;
    }
}

}  // namespace mantissa
