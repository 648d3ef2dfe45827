#include "app/window/lessons/spotlight.h"

#include <QEvent>
#include <QPainter>

#include "widgets/theme.h"

namespace mantissa {
namespace {

QWidget* enclosingCard(QWidget* target) {
    for (QWidget* ancestor = target; ancestor != nullptr; ancestor = ancestor->parentWidget()) {
        if (ancestor->property("role") == "card") return ancestor;
    }
    return target;
}

}  // namespace

Spotlight::Spotlight(QWidget* target) : QWidget(enclosingCard(target)) {
    setObjectName("spotlight");
    setAttribute(Qt::WA_TransparentForMouseEvents);
    parentWidget()->installEventFilter(this);
    setGeometry(parentWidget()->rect());
    show();
}

bool Spotlight::eventFilter(QObject*, QEvent* event) {
    if (event->type() == QEvent::Resize) setGeometry(parentWidget()->rect());
    return false;
}

void Spotlight::paintEvent(QPaintEvent*) {
    constexpr double kWidth = 3, kRadius = 9;
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().accent, kWidth));
    painter.drawRoundedRect(QRectF(rect()).adjusted(kWidth / 2, kWidth / 2, -kWidth / 2, -kWidth / 2), kRadius,
                            kRadius);
}

}  // namespace mantissa
