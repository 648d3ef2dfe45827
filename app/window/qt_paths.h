#pragma once

// Converts between Qt's file names and the engine's paths, in the file system's encoding.

#include <QFile>

#include "engine/io/disk.h"

namespace mantissa {

inline Path toPath(const QString& name) {
    return QFile::encodeName(name).toStdString();
}

inline QString toString(const Path& path) {
    return QFile::decodeName(path.c_str());
}

}  // namespace mantissa
