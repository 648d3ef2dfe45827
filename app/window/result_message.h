#pragma once

#include <QWidget>

namespace mantissa {

/// Opens a message box that says what was written, followed by any notes on it. Returns without waiting for the user.
void showResultMessage(QWidget* window, const QString& title, const QString& summary, const QStringList& notes);

}  // namespace mantissa
