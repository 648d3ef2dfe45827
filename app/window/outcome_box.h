#pragma once

#include <QWidget>

namespace mantissa {

/// Says what was written, with what the user should know about it, and does not wait to be closed.
void showOutcome(QWidget* window, const QString& title, const QString& done, const QStringList& notes);

}  // namespace mantissa
