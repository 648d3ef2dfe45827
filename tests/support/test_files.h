#pragma once

// Temporary folders, and the files that tests read.

#include <QTemporaryDir>
#include <string>
#include <string_view>

#include "engine/support/path.h"

namespace mantissa::testing {

/// A temporary folder, which is removed with the object.
class TempDir {
public:
    Path path() const { return folder_.path().toStdString(); }
    Path operator/(const std::string& name) const { return path() / name; }
    /// Writes a file in the folder, and returns its path.
    Path write(const std::string& name, std::string_view bytes) const;

private:
    QTemporaryDir folder_;
};

std::string contentsOf(const Path& path);
/// Returns the folder of a case in tests/oracle/cases/core.
Path oracleCase(const std::string& name);
/// Returns the folder of public tables and photos that are not in the repository: MANTISSA_SAMPLE_DATA, or else
/// ../shared/data.
Path sampleData();

}  // namespace mantissa::testing
