#include "widgets/common/controls.h"

namespace mantissa {

QPushButton* makeLink(const QString& words, const char* objectName) {
    auto* link = new QPushButton(words);
    link->setObjectName(objectName);
    link->setProperty("role", "link");
    return link;
}

void name(QWidget* widget, const char* objectName, const QString& accessibleName) {
    widget->setObjectName(objectName);
    widget->setAccessibleName(accessibleName);
}

void setItems(QComboBox* box, const QStringList& items) {
    QStringList held;
    for (int i = 0; i < box->count(); ++i) held << box->itemText(i);
    if (held == items) return;
    box->clear();
    box->addItems(items);
}

}  // namespace mantissa
