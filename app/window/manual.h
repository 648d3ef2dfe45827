#pragma once

#include <QWidget>

namespace mantissa {

/// Opens it beside the window, or raises it if it is open.
void showManual(QWidget* window);

}  // namespace mantissa
