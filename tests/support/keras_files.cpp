#include "tests/support/keras_files.h"

#include <QByteArray>

#include "engine/io/zip_archive.h"

namespace mantissa::testing {

Path kerasFixture(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/keras" / name;
}

std::string readKerasEntry(const Path& archive, const std::string& name) {
    return ZipReader(archive, "a model").read(name, kMaxJsonBytes);
}

Value savedSetting(const Path& archive, const std::string& layer, const std::string& key) {
    const Value config = parseJson(readKerasEntry(archive, "config.json"));
    for (const JsonCursor& entry : JsonCursor(config)["config"]["layers"].items()) {
        if (entry["name"].string() == layer) return entry["config"].config().at(key);
    }
    return "no such layer";
}

Path copyWithEntry(const Path& archive, const std::string& name, const std::string& bytes, const Path& copy) {
    std::vector<ZipEntry> entries;
    const ZipReader reader(archive, "a model");
    for (const std::string& each : reader.names())
        entries.push_back({each, each == name ? bytes : readKerasEntry(archive, each)});
    saveZip(copy, entries);
    return copy;
}

Path copyWithReplacement(const Path& archive, const std::string& name, const char* from, const char* to,
                         const Path& copy) {
    return copyWithEntry(
        archive, name, QByteArray::fromStdString(readKerasEntry(archive, name)).replace(from, to).toStdString(), copy);
}

}  // namespace mantissa::testing
