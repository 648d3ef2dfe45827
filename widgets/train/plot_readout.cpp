#include "widgets/train/plot_readout.h"

#include <QTextDocumentFragment>
#include <QtMath>
#include <utility>

namespace mantissa {
namespace {

constexpr const char* kGapBetweenValues = "&nbsp;&nbsp;&nbsp;";

/// Joins the parts into as few lines as fit the width.
QStringList wrapParts(const QStringList& parts, const QFontMetrics& metrics, int width) {
    const auto fits = [&](const QString& line) {
        return metrics.horizontalAdvance(QTextDocumentFragment::fromHtml(line).toPlainText()) < width;
    };
    QStringList lines;
    for (const QString& part : parts) {
        if (!lines.empty() && fits(lines.back() + kGapBetweenValues + part)) {
            lines.back() += kGapBetweenValues + part;
        } else {
            lines << (fits(part) ? QStringList{part} : part.split('\n'));
        }
    }
    return lines;
}

}  // namespace

PlotReadout::PlotReadout(Card& card) {
    for (QLabel* label : {beside_, below_}) {
        label->setObjectName("readout");
        label->setTextFormat(Qt::RichText);
        label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    }
    beside_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    below_->setAlignment(Qt::AlignLeft | Qt::AlignTop);
    below_->setProperty("role", "chart");
    card.header()->addWidget(beside_, 1);
    card.body()->addWidget(below_);
    shrink();
}

void PlotReadout::show(const QStringList& parts) {
    if (below_->isHidden()) {
        beside_->setText(parts.join(kGapBetweenValues));
        if (!beside_->isVisible() || beside_->sizeHint().width() <= beside_->width()) return;
        beside_->clear();
    }
    below_->ensurePolished();
    // The layout's own rectangle is empty from any change until it is laid out again.
    const QWidget* const card = below_->parentWidget();
    const int width = card->contentsRect().marginsRemoved(card->layout()->contentsMargins()).width();
    if (std::exchange(width_, width) != width) lineCount_ = 0;
    const QStringList lines = wrapParts(parts, below_->fontMetrics(), width);
    // One spare line stays, so that the plot does not jump as the values change in length.
    lineCount_ = std::clamp(lineCount_, lines.size(), lines.size() + 1);
    below_->setText(lines.join("<br>"));
    below_->setFixedHeight(static_cast<int>(lineCount_) * qCeil(QFontMetricsF(below_->font()).lineSpacing()));
    below_->show();
}

void PlotReadout::shrink() {
    below_->hide();
    below_->clear();
    lineCount_ = 0;
}

}  // namespace mantissa
