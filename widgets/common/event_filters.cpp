#include "widgets/common/event_filters.h"

#include <QKeyEvent>

namespace mantissa {
namespace {

class WheelFilter final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject* watched, QEvent* event) override {
        if (event->type() != QEvent::Wheel || static_cast<QWidget*>(watched)->hasFocus()) return false;
        event->ignore();
        return true;
    }
};

class DoubleClickFilter final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject*, QEvent* event) override { return event->type() == QEvent::MouseButtonDblClick; }
};

class UndoShortcutFilter final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject*, QEvent* event) override {
        const auto* key = event->type() == QEvent::ShortcutOverride ? static_cast<QKeyEvent*>(event) : nullptr;
        return key != nullptr && (key->matches(QKeySequence::Undo) || key->matches(QKeySequence::Redo));
    }
};

}  // namespace

void ignoreWheelUnlessFocused(QWidget* editor) {
    editor->setFocusPolicy(Qt::StrongFocus);
    editor->installEventFilter(new WheelFilter(editor));
}

void ignoreSecondClick(QAbstractButton* button) {
    button->installEventFilter(new DoubleClickFilter(button));
}

void leaveUndoToDocument(QWidget* editor) {
    editor->installEventFilter(new UndoShortcutFilter(editor));
}

}  // namespace mantissa
