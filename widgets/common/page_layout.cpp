#include "widgets/common/page_layout.h"

#include <QVariant>
#include <QWidget>

namespace mantissa {

QVBoxLayout* makePageLayout(QWidget* page) {
    page->setProperty("isPage", true);
    auto* layout = new QVBoxLayout(page);
    layout->setContentsMargins(16, 12, 16, 12);
    layout->setSpacing(10);
    return layout;
}

QWidget* pageOf(const QWidget* part) {
    QWidget* page = part->parentWidget();
    while (!page->isWindow() && !page->property("isPage").toBool()) page = page->parentWidget();
    return page;
}

}  // namespace mantissa
