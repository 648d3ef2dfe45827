#include "engine/io/file_formats.h"

#include <QRegularExpression>
#include <algorithm>

#include "engine/support/error.h"

namespace mantissa {
namespace {

template <class Predicate>
const FileFormat* firstFormatWhere(const Predicate& matches) {
    const std::vector<FileFormat>& table = fileFormatTable();
    const auto found = std::ranges::find_if(table, matches);
    return found == table.end() ? nullptr : &*found;
}

FileFormats formatsWhere(bool (*matches)(const FileFormat&)) {
    FileFormats formats;
    for (const FileFormat& format : fileFormatTable()) {
        if (matches(format)) formats.push_back(&format);
    }
    return formats;
}

FileFormats formatsOfKinds(std::initializer_list<FileKind> kinds) {
    FileFormats formats;
    for (const FileKind kind : kinds) formats.push_back(&fileFormat(kind));
    return formats;
}

bool isImportFormat(const FileFormat& format) {
    return format.reader.read != nullptr && !format.isNative;
}

/// Returns the file's first MiB, or an empty string if it cannot be read.
std::string readFileHead(const Path& path) {
    std::string head(size_t{1} << 20U, '\0');  // Enough for the header of the widest table.
    return whyRefused([&] { head.resize(streamFile(path)(head)); }) ? "" : head;
}

/// Searches either the foreign formats or the rest. All signatures are tried before any function, which may have to
/// read the whole file.
const FileFormat* recogniseFormat(const Path& path, const std::string& head, bool amongForeign) {
    const QString latin1 = QString::fromLatin1(QByteArrayView(head));
    const FileFormat* const bySignature = firstFormatWhere([&](const FileFormat& format) {
        return format.isForeign == amongForeign && format.signature != nullptr &&
               QRegularExpression(format.signature).match(latin1).hasMatch();
    });
    if (bySignature != nullptr) return bySignature;
    return firstFormatWhere([&](const FileFormat& format) {
        bool matches = false;
        if (format.isForeign == amongForeign && format.recognises != nullptr)
            whyRefused([&] { matches = format.recognises(path, head); });
        return matches;
    });
}

}  // namespace

bool FileFormat::hasExtension(const std::string& extension) const {
    return std::ranges::count(extensions, extension) > 0;
}

const FileFormat& fileFormat(FileKind kind) {
    const FileFormat* const found = firstFormatWhere([&](const FileFormat& format) { return format.kind == kind; });
    if (found == nullptr) throw std::logic_error("a kind of file has no row in the table of formats");
    return *found;
}

bool hasExtensionOf(FileKind kind, const Path& path) {
    return fileFormat(kind).hasExtension(extensionOf(path));
}

const FileFormat* formatByExtension(const Path& path) {
    return firstFormatWhere([extension = extensionOf(path)](const FileFormat& format) {
        return format.ownsExtensions && format.hasExtension(extension);
    });
}

Path withoutGzipExtension(const Path& path) {
    return hasExtensionOf(FileKind::Gzip, path) ? path.parent_path() / path.stem() : path;
}

void requireExtensionFor(const FileFormat& format, const Path& path) {
    const FileFormat* const named = formatByExtension(path);
    const std::string extension = extensionOf(path);
    if (named == nullptr || format.hasExtension(extension)) return;
    if (format.alsoWrittenAs != nullptr && extension == format.alsoWrittenAs) return;
    refuse("that is the name of {}, but this is {}. Give it a name that ends in {}.", named->name, format.name,
           format.extensions.front());
}

char separatorFor(const Path& path) {
    return hasExtensionOf(FileKind::TabSeparated, path) ? '\t' : ',';
}

const FileFormat* formatByContent(const Path& path) {
    return recogniseFormat(path, readFileHead(path), false);
}

std::string describeFile(const Path& path) {
    const std::string head = readFileHead(path);
    const FileFormat* format = recogniseFormat(path, head, false);
    if (format == nullptr) format = recogniseFormat(path, head, true);
    if (format == nullptr) format = formatByExtension(path);
    return format == nullptr ? "" : format->name;
}

void refuseIfForeign(const Path& path, const std::string& advice) {
    const std::string head = readFileHead(path);
    if (head.empty()) return;
    const FileFormat* format = recogniseFormat(path, head, true);
    if (format == nullptr) format = formatByExtension(path);
    if (format != nullptr && format->isForeign)
        refuse("this is {}, which Mantissa does not read. {}", format->name, advice);
}

FileKind kindOfArrays(const std::vector<std::string>& names, const std::string& comment) {
    if (comment == kPredictionsComment) return FileKind::ComputedArrays;
    const auto isWeightName = [](const std::string& name) { return name.find('/') != std::string::npos; };
    return std::ranges::all_of(names, isWeightName) ? FileKind::WeightArrays : FileKind::ComputedArrays;
}

FileFormats readableModelFormats() {
    return formatsWhere([](const FileFormat& format) { return format.reader.read != nullptr; });
}

FileFormats importFormats() {
    return formatsWhere(isImportFormat);
}

FileFormats exportFormats() {
    return formatsWhere([](const FileFormat& format) { return format.writer.write != nullptr && !format.isNative; });
}

const FileFormat* importFormatOf(const Path& path) {
    if (const FileFormat* const named = formatByExtension(path); named != nullptr && isImportFormat(*named))
        return named;
    return firstFormatWhere([&](const FileFormat& format) {
        return isImportFormat(format) && format.reader.accepts != nullptr && format.reader.accepts(path);
    });
}

bool isModelFile(const Path& path) {
    return hasExtensionOf(FileKind::Project, path) || importFormatOf(path) != nullptr;
}

const FileFormat* writableModelFormatOf(const Path& path) {
    return firstFormatWhere([extension = extensionOf(path)](const FileFormat& format) {
        return format.writer.write != nullptr && format.hasExtension(extension);
    });
}

std::string globsOf(const FileFormats& formats) {
    std::vector<std::string> globs;
    for (const FileFormat* const format : formats) {
        const size_t listed = std::min(format->extensions.size(), format->extensionsInDialogs);
        for (const std::string& extension : std::span(format->extensions).first(listed))
            globs.push_back('*' + extension);
    }
    return joined(globs, " ");
}

std::string globsOf(std::initializer_list<FileKind> kinds) {
    return globsOf(formatsOfKinds(kinds));
}

std::string labelsOf(const FileFormats& formats) {
    std::vector<std::string> labels;
    for (const FileFormat* const format : formats) {
        if (format->label != nullptr) labels.emplace_back(format->label);
    }
    return joined(labels);
}

std::string nameFiltersOf(const FileFormats& formats) {
    std::vector<std::string> filters(formats.size());
    std::ranges::transform(formats, filters.begin(), [](const FileFormat* format) {
        return fmt::format("{} ({})", labelsOf({format}), globsOf(FileFormats{format}));
    });
    return joined(filters, ";;");
}

std::string nameFiltersOf(std::initializer_list<FileKind> kinds) {
    return nameFiltersOf(formatsOfKinds(kinds));
}

}  // namespace mantissa
