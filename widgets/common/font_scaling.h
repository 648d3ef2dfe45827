#pragma once

// Keeps widgets' sizes in step with the font, which grows in presentation mode.

#include <QWidget>
#include <functional>

namespace mantissa {

/// Calls `callback` now, and again whenever the widget's font changes. A widget's callbacks run in the order in which
/// they were added.
void followFontSize(QWidget* widget, std::function<void()> callback);

/// Fixes a widget's width at `lines` times the height of a line of text. See widthOfLines().
void fixWidthInLines(QWidget* widget, double lines);

}  // namespace mantissa
