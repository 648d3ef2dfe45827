#include "widgets/common/card.h"

#include "widgets/common/labels.h"

namespace mantissa {

Card::Card(const QString& heading) {
    setProperty("role", "card");
    body_->setContentsMargins(12, 9, 12, 6);
    body_->setSpacing(4);
    body_->addLayout(header_);
    if (!heading.isEmpty()) header_->addWidget(makeElidedLabel(heading, "heading"));
}

}  // namespace mantissa
