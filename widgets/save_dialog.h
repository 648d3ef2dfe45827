#pragma once

#include <QFileDialog>

#include "engine/io/disk.h"

namespace mantissa {

/// Runs a Save dialog, and adds the default suffix unless the name has the suffix of one of the filters. Returns an
/// empty string if the user cancels.
QString askForFileName(QFileDialog& dialog);

/// Makes the default suffix follow the filter that the user chooses: "npz" for "Arrays (*.npz)".
void followFilterWithSuffix(QFileDialog& dialog);

/// An interface for a window that has input files open. Nothing saved from inside the window may overwrite them.
class InputFileUser {
public:
    virtual ~InputFileUser() = default;
    virtual std::vector<Path> filesInUse() const = 0;
};

/// Returns the files in use by the window that holds `widget`.
std::vector<Path> filesInUse(const QWidget* widget);

}  // namespace mantissa
