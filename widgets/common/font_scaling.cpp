#include "widgets/common/font_scaling.h"

#include <QEvent>
#include <QTimer>

#include "widgets/theme.h"

namespace mantissa {
namespace {

/// A zero-interval timer that fires once after a run of changes to its widget's font.
class FontChangeTimer final : public QTimer {
public:
    static constexpr const char* kName = "fontChangeTimer";

    explicit FontChangeTimer(QWidget* widget) : QTimer(widget) {
        setObjectName(kName);
        setSingleShot(true);
        widget->installEventFilter(this);
    }

    bool eventFilter(QObject*, QEvent* event) override {
        if (event->type() == QEvent::FontChange) start();
        return false;
    }
};

}  // namespace

void followFontSize(QWidget* widget, std::function<void()> callback) {
    callback();
    auto* timer = widget->findChild<QTimer*>(FontChangeTimer::kName, Qt::FindDirectChildrenOnly);
    if (timer == nullptr) timer = new FontChangeTimer(widget);
    QObject::connect(timer, &QTimer::timeout, widget, std::move(callback));
}

void fixWidthInLines(QWidget* widget, double lines) {
    followFontSize(widget, [=] { widget->setFixedWidth(widthOfLines(lines)); });
}

}  // namespace mantissa
