#include "widgets/common/font_scaling.h"

#include <QEvent>
#include <QTimer>

#include "widgets/theme.h"

namespace mantissa {
namespace {

/// A zero-interval timer that fires once after a run of changes to its widget's font.
class TypeFollower final : public QTimer {
public:
    static constexpr const char* kName = "typeFollower";

    explicit TypeFollower(QWidget* widget) : QTimer(widget) {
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

void followType(QWidget* widget, std::function<void()> fit) {
    fit();
    auto* follower = widget->findChild<QTimer*>(TypeFollower::kName, Qt::FindDirectChildrenOnly);
    if (follower == nullptr) follower = new TypeFollower(widget);
    QObject::connect(follower, &QTimer::timeout, widget, std::move(fit));
}

void fixWidthInLines(QWidget* widget, double lines) {
    followType(widget, [=] { widget->setFixedWidth(widthOfLines(lines)); });
}

}  // namespace mantissa
