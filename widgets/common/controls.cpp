#include "widgets/common/controls.h"

namespace mantissa {

QPushButton* makeLink(const QString& text, const char* objectName) {
    auto* link = new QPushButton(text);
    link->setObjectName(objectName);
    link->setProperty("role", "link");
    return link;
}

void setWidgetNames(QWidget* widget, const char* objectName, const QString& accessibleName) {
    widget->setObjectName(objectName);
    widget->setAccessibleName(accessibleName);
}

void setItems(QComboBox* box, const QStringList& items) {
    QStringList current;
    for (int i = 0; i < box->count(); ++i) current << box->itemText(i);
    if (current == items) return;
    box->clear();
    box->addItems(items);
}

}  // namespace mantissa
