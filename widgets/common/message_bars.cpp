#include "widgets/common/message_bars.h"

#include <QHBoxLayout>
#include <QPushButton>
#include <QToolButton>

namespace mantissa {

OfferBar::OfferBar(const Button& yes, const Button& no) {
    setProperty("role", "notice");
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 6, 8, 6);
    layout->addWidget(label_, 1);
    for (const auto& [spec, signal] : {std::pair{yes, &OfferBar::accepted}, {no, &OfferBar::declined}}) {
        auto* button = new QPushButton(spec.text);
        button->setObjectName(spec.objectName);
        layout->addWidget(button);
        connect(button, &QPushButton::clicked, this, signal);
    }
    hide();
}

void OfferBar::setOffer(const QString& offer) {
    label_->setText(offer);
    setHidden(offer.isEmpty());
}

ProblemBar::ProblemBar(bool dismissible) {
    setProperty("role", "problem");
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 8, 8, 8);
    layout->addWidget(label_, 1);
    label_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    if (dismissible) {
        auto* dismiss = new QToolButton;
        dismiss->setText(tr("Dismiss"));
        layout->addWidget(dismiss);
        connect(dismiss, &QToolButton::clicked, this, [this] { setMessage({}); });
    }
    hide();
}

void ProblemBar::setMessage(const QString& message) {
    label_->setText(message);
    setHidden(message.isEmpty());
}

}  // namespace mantissa
