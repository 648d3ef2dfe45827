#pragma once

#include <QWidget>

#include "engine/io/disk.h"

namespace mantissa {

/// The version, the licences, and where runs and the manual are.
void showAbout(QWidget* window, const Path& store);

}  // namespace mantissa
