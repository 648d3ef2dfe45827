#pragma once

// Event filters that keep unwanted mouse and key events from a control.

#include <QAbstractButton>

namespace mantissa {

/// Makes an editor ignore the mouse wheel unless it has the focus, so that scrolling a form changes none of its values.
void ignoreWheelUnlessFocused(QWidget* editor);

/// Makes a double click count as one click. Use it where a second click would undo the first, or would act on the item
/// that has replaced the first one, as with a Delete button.
void ignoreSecondClick(QAbstractButton* button);

/// Sends the Undo and Redo shortcuts to the document's undo stack, and not to the editor's own text history.
void leaveUndoToDocument(QWidget* editor);

}  // namespace mantissa
