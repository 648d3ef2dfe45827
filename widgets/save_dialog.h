#pragma once

#include <QFileDialog>

#include "engine/io/disk.h"

namespace mantissa {

/// Asks for a name, and adds the default suffix unless it ends as one of the filters does. Empty if cancelled.
QString askForFileName(QFileDialog& dialog);

/// Makes the default suffix follow the filter that the user chooses: "npz" for "Arrays (*.npz)".
void followFilterWithSuffix(QFileDialog& dialog);

/// For a window whose files nothing that is saved from inside it may replace.
class UsesFiles {
public:
    virtual ~UsesFiles() = default;
    virtual std::vector<Path> filesInUse() const = 0;
};

/// Those of the window that the widget is in.
std::vector<Path> filesInUse(const QWidget* widget);

}  // namespace mantissa
