#include "tests/support/test_files.h"

#include <fstream>
#include <sstream>

namespace mantissa::testing {

Path TempDir::write(const std::string& name, std::string_view bytes) const {
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
}

std::string contentsOf(const Path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
}

Path sampleData() {
    const Path beside = Path(MANTISSA_SOURCE_DIR).parent_path() / "shared/data";
    return qEnvironmentVariable("MANTISSA_SAMPLE_DATA", beside.c_str()).toStdString();
}

Path oracleCase(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR) / "tests/oracle/cases/core" / name;
}

}  // namespace mantissa::testing
