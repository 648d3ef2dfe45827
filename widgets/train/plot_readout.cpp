#include "widgets/train/plot_readout.h"

#include "widgets/common/labels.h"

namespace mantissa {

PlotReadout::PlotReadout(Card& card) : below_(makeParagraph({}, "chart")) {
    for (QLabel* label : {beside_, below_}) {
        label->setObjectName("readout");
        label->setTextFormat(Qt::RichText);
    }
    beside_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    beside_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    below_->setAlignment(Qt::AlignLeft | Qt::AlignTop);
    below_->hide();
    card.header()->addWidget(beside_, 1);
    card.body()->addWidget(below_);
}

void PlotReadout::show(const QStringList& parts) {
    QStringList unbroken;
    for (const QString& part : parts) unbroken << "<nobr>" + part + "</nobr>";
    const QString text = unbroken.join(" &nbsp; ");
    if (below_->isHidden()) beside_->setText(text);
    if (below_->isHidden() && (!beside_->isVisible() || beside_->sizeHint().width() <= beside_->width())) return;
    beside_->clear();
    below_->setText(text);
    const int width = below_->parentWidget()->layout()->contentsRect().width();
    below_->setMinimumHeight(std::max(below_->minimumHeight(), below_->heightForWidth(width)));
    below_->show();
}

void PlotReadout::shrink() {
    below_->hide();
    below_->clear();
    below_->setMinimumHeight(0);
}

}  // namespace mantissa
