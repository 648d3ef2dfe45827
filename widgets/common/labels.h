#pragma once

// Plain-text labels. Rich text is off because a label may show what a user wrote. `role` is a selector in style.qss.

#include <QLabel>

namespace mantissa {

QLabel* makeLabel(const QString& text, const char* role = "");
/// Makes a one-line label that has an ellipsis when it has too little room.
QLabel* makeElidedLabel(const QString& text, const char* role, Qt::TextElideMode elision = Qt::ElideRight);
/// Makes a label that wraps its text, and never forces the window to be wider.
QLabel* makeParagraph(const QString& text, const char* role = "faint");

}  // namespace mantissa
