#include "engine/data/data_kind.h"

#include "engine/data/array_loader.h"
#include "engine/data/text/corpus.h"
#include "engine/io/file_formats.h"

namespace mantissa {

DataKind dataKindOf(const DataSpec& spec) {
    if (!spec.empty() && isForText(textTaskOf(spec))) return DataKind::Text;
    const Path& path = spec.path;
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
        return isIdxFolder(path) ? DataKind::ArrayFiles : DataKind::Images;
    return hasExtensionOf(FileKind::TabularData, withoutGzipExtension(path)) ? DataKind::Table : DataKind::ArrayFiles;
}

}  // namespace mantissa
