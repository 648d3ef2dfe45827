#include "engine/io/keras/import/model_file.h"

#include <QVersionNumber>
#include <algorithm>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/import/weights.h"
#include "engine/io/zip_archive.h"

namespace mantissa {
namespace {

constexpr size_t kMaxWeightBytes = size_t{8} << 30U;

KerasVersion parseKerasVersion(const std::string& name) {
    const QVersionNumber number = QVersionNumber::fromString(QString::fromStdString(name));
    if (number.majorVersion() < 2) refuse("keras_version is '{}', but must be 2 or later.", name);
    return {number.majorVersion(), number.minorVersion()};
}

/// Returns the most bytes that the weights may take once decompressed, which guards against a zip bomb.
size_t maxDecompressedBytes(const Path& path) {
    std::error_code ignored;
    return std::min(kMaxWeightBytes, kMaxJsonBytes + 64 * std::filesystem::file_size(path, ignored));
}

std::map<std::string, std::string> readVocabularies(const ZipReader& archive) {
    constexpr std::string_view kFolder = "assets", kFile = "/vocabulary.txt";
    std::map<std::string, std::string> vocabularies;
    size_t bytesLeft = kMaxJsonBytes;
    for (const std::string& name : archive.names()) {
        if (!name.starts_with(kFolder) || !name.ends_with(kFile)) continue;
        std::string& text = vocabularies[name.substr(kFolder.size(), name.size() - kFolder.size() - kFile.size())];
        text = within(name, [&] { return archive.read(name, bytesLeft); });
        bytesLeft -= text.size();
    }
    return vocabularies;
}

KerasFile readArchive(const Path& path) {
    const ZipReader archive(path, "a Keras model in HDF5, nor a .keras file");
    const auto withEntry = [&](const std::string& name, size_t limit, const auto& use) {
        if (!archive.contains(name)) refuse("this is not a Keras model: the archive has no {}.", name);
        return within(name, [&] { return use(archive.read(name, limit)); });
    };
    Value model = withEntry("config.json", kMaxJsonBytes, parseKerasJson);
    Value compiled = within("config.json", [&] { return JsonCursor(model)["compile_config"].value(); });
    Value metadata = withEntry("metadata.json", kMaxJsonBytes, parseJson);
    const KerasVersion version =
        within("metadata.json", [&] { return parseKerasVersion(JsonCursor(metadata)["keras_version"].string()); });
    return {version,
            std::move(model),
            std::move(compiled),
            withCurrentPaths(withEntry("model.weights.h5", maxDecompressedBytes(path), readHdf5)),
            true,
            std::move(metadata),
            readVocabularies(archive)};
}

KerasFile readLegacyHdf5(const Path& path) {
    Hdf5Contents file = readHdf5(readAll(streamFile(path), maxDecompressedBytes(path)));
    const auto jsonAt = [&](const std::string& name) {
        if (!file.attributes.contains('@' + name)) return Value();
        const std::string& json = file.attributes['@' + name].front();
        if (json.size() > kMaxJsonBytes) refuse("{} is past the limit of {} MiB.", name, kMaxJsonBytes >> 20U);
        return within(name, [&] { return parseKerasJson(json); });
    };
    Value model = jsonAt("model_config"), compiled = jsonAt("training_config");
    if (model.isNull())
        refuse(
            "this HDF5 file has no model_config, so it holds only weights or other data. Save the whole model, with "
            "model.save().");
    const auto version = file.attributes.find(
        file.attributes.contains("@keras_version") ? "@keras_version" : "/model_weights@keras_version");
    if (version == file.attributes.end()) refuse("it does not say which Keras saved it: it has no keras_version.");
    return {parseKerasVersion(version->second.front()), std::move(model), std::move(compiled), std::move(file), false};
}

}  // namespace

bool startsAsHdf5(const Path& path) {
    std::string start(size_t{1} << 13U, '\0');
    start.resize(streamFile(path)(start));
    return isHdf5(start);
}

KerasFile readKerasFile(const Path& path) {
    return startsAsHdf5(path) ? readLegacyHdf5(path) : readArchive(path);
}

}  // namespace mantissa
