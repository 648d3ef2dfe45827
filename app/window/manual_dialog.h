#pragma once

#include <QWidget>

namespace mantissa {

/// Opens the user manual in a modeless dialog, or raises that dialog if it is already open.
void showManual(QWidget* window);

}  // namespace mantissa
