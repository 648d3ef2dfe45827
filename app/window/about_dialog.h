#pragma once

#include <QWidget>

#include "engine/io/disk.h"

namespace mantissa {

/// Shows the About dialog: the version, the licences, and the locations of the store and the manual.
void showAbout(QWidget* window, const Path& store);

}  // namespace mantissa
