#include "engine/data/data_digest.h"

#include <QCryptographicHash>
#include <QFile>
#include <algorithm>

#include "engine/data/images/image_folder.h"
#include "engine/data/tables/csv_records.h"
#include "engine/data/text_file.h"
#include "engine/io/file_formats.h"
#include "engine/io/zip_archive.h"

namespace mantissa {
namespace {

// Stores hold these digests, so the way in which they are made is part of their format.
constexpr auto kDataHash = QCryptographicHash::Blake2b_160;

std::string digestOfBytes(const std::string& bytes) {
    return QCryptographicHash::hash(QByteArray::fromRawData(bytes.data(), std::ssize(bytes)), kDataHash)
        .toHex()
        .toStdString();
}

std::string digestOfFile(const Path& path) {
    within(path.string(), [&] { requireReadableFile(path); });
    QFile file(QFile::decodeName(path.c_str()));
    QCryptographicHash hash(kDataHash);
    if (!file.open(QIODevice::ReadOnly) || !hash.addData(&file))
        refuse("{}: cannot read it: {}.", path.string(), file.errorString().toStdString());
    return hash.result().toHex().toStdString();
}

/// Returns a string with the set, the class and the hash of each image, in row order.
std::vector<std::string> partsOfImages(const DataSpec& spec, const Cancelled& cancelled) {
    const bool readsValidation = spec.validationSplit == 0;
    const ImageFolder folder = listImages(
        {.path = spec.path, .validationPath = readsValidation ? spec.validationPath : Path(), .classes = spec.classes},
        cancelled, ImageCheck::HeaderOnly);
    std::vector<std::string> parts(folder.training.size() + folder.validation.size());
    forEachInParallel(parts.size(), [&](size_t i) {
        if (cancelled && cancelled()) refuse("reading was stopped.");
        const bool trains = i < folder.training.size();
        const ImageEntry& image = trains ? folder.training[i] : folder.validation[i - folder.training.size()];
        parts[i] = fmt::format("{}{}/{}", trains, folder.classes.empty() ? "" : folder.classes[image.label],
                               digestOfFile(image.path));
    });
    return parts;
}

std::vector<std::string> partsOfFile(const Path& path, DataKind kind) {
    if (kind != DataKind::ArrayFiles)
        return {digestOfBytes(
            within(path.string(), [&] { return readText(path, kMaxTableBytes, "Save it with that encoding."); }))};
    std::vector<std::string> parts;
    if (hasExtensionOf(FileKind::Npz, path)) {
        // The entries' CRCs stand for their content. Loading an array checks its CRC, and unused arrays are never read.
        parts = within(path.string(), [&] { return ZipReader(path, "a NumPy .npz file").signatures(); });
        std::ranges::sort(parts);
    } else {
        std::ranges::transform(arrayFilesAt(path), std::back_inserter(parts), digestOfFile);
    }
    return parts;
}

}  // namespace

std::string digestOfData(const DataSpec& spec, const Cancelled& cancelled) {
    const DataKind kind = dataKindOf(spec);
    if (kind == DataKind::Images) return digestOfBytes(joined(partsOfImages(spec, cancelled), "\n"));
    std::string all = spec.generator ? spec.source() : joined(partsOfFile(spec.path, kind), "\n");
    if (spec.validationSplit == 0 && !spec.validationPath.empty())
        all += "\n\n" + joined(partsOfFile(spec.validationPath, kind), "\n");
    return digestOfBytes(all);
}

}  // namespace mantissa
