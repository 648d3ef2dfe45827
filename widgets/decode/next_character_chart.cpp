#include "widgets/decode/next_character_chart.h"

#include <QLocale>
#include <QPainter>
#include <algorithm>
#include <numeric>

#include "engine/io/unicode.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

void NextCharacterChart::showStep(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles,
                                  size_t step) {
    constexpr size_t kMaxCandidates = 5;
    std::vector<std::pair<SeriesStyle, const std::vector<float>*>> distributions;
    std::vector<float> highest(decodeResult.alphabet.size());
    for (size_t i = 0; i < styles.size(); ++i) {
        const GeneratedText& decoded =
            (i < decodeResult.variants.size() ? decodeResult.variants[i] : decodeResult.twin).decoded;
        if (step >= decoded.probabilities.size()) continue;
        distributions.emplace_back(styles[i], &decoded.probabilities[step]);
        std::ranges::transform(highest, decoded.probabilities[step], highest.begin(), std::ranges::max);
    }
    std::vector<size_t> ids(distributions.empty() ? 0 : highest.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::sort(ids, std::greater{}, [&](size_t id) { return highest[id]; });
    ids.resize(std::min(ids.size(), kMaxCandidates));

    candidates_.clear();
    QStringList descriptions;
    for (const size_t id : ids) {
        Candidate& candidate = candidates_.emplace_back(Candidate{qs(visibleForm(decodeResult.alphabet[id])), {}});
        for (const auto& [style, probabilities] : distributions) {
            candidate.bars.push_back({style, (*probabilities)[id]});
            descriptions << tr("%1 under %2: %3")
                                .arg(candidate.character, style.name, locale().toString((*probabilities)[id], 'g', 4));
        }
    }
    setAccessibleDescription(descriptions.join("; "));
    update();
}

void NextCharacterChart::clear() {
    candidates_.clear();
    setAccessibleDescription({});
    update();
}

void NextCharacterChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    QFont large = font(), small = font();
    large.setPointSizeF(large.pointSizeF() + 5);
    small.setPointSizeF(small.pointSizeF() - 1.5);
    const double line = QFontMetricsF(small).height(), left = 3 * line, barSpace = width() - left - 6.5 * line;
    double top = 2;
    for (const auto& [character, bars] : candidates_) {
        const double rowHeight = std::max(line * static_cast<double>(bars.size()), 2 * line);
        if (top > 2 && top + rowHeight > height()) break;
        painter.setFont(large);
        painter.setPen(theme().text);
        painter.drawText(QRectF(0, top, left - 6, rowHeight), Qt::AlignCenter, character);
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
