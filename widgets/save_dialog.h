#pragma once

#include <QFileDialog>

namespace mantissa {

/// Asks for a name, and adds the default suffix unless it ends as one of the filters does. Empty if cancelled.
QString askForFileName(QFileDialog& dialog);

}  // namespace mantissa
