#include "app/jobs/fingerprints.h"

#include <QCryptographicHash>
#include <QDateTime>
#include <QDir>

#include "engine/files/project_json.h"

namespace mantissa {
namespace {

/// A folder's own entries are enough: adding or removing a file changes the folder that holds it.
std::string stampOf(const Path& path) {
    const auto stamp = [](const QFileInfo& file) {
        return text(file.size(), ' ', file.lastModified().toMSecsSinceEpoch(), ';');
    };
    const QFileInfo file(QFile::decodeName(path.c_str()));
    std::string stamps = file.exists() ? stamp(file) : "";
    if (!file.isDir()) return stamps;
    for (const QFileInfo& entry :
         QDir(file.filePath()).entryInfoList(QDir::AllEntries | QDir::NoDotAndDotDot, QDir::Name))
        stamps += stamp(entry);
    return stamps;
}

std::string hashOf(const std::string& words, const std::map<std::string, Array>& arrays) {
    QCryptographicHash hash(QCryptographicHash::Sha1);
    hash.addData(QByteArray::fromStdString(words));
    for (const auto& entry : arrays) {
        const auto bytes =
            std::visit([](const auto& values) { return std::as_bytes(std::span(values)); }, entry.second.values);
        hash.addData(QByteArray::fromRawData(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
    }
    return hash.result().toHex().toStdString();
}

}  // namespace

std::string fingerprintOf(Project project, const Variant& variant) {
    project.variants = {variant};
    project.offsets.clear();
    project.description.clear();
    const OptimizerState* const optimizer = project.optimizerState.get();
    return hashOf((optimizer == nullptr ? "" : hashOf(text(optimizer->iterations), optimizer->slots)) +
                      MANTISSA_VERSION + projectJson(project, {}) + stampOf(project.data.path) +
                      stampOf(project.data.validationPath),
                  *project.weights);
}

std::string digestOf(const BatchSource& source, const Batch& first) {
    return hashOf(hashOf(text(source.stepsPerEpoch(), ' ', source.validationBatches()), first.inputs), first.targets);
}

std::string digestOf(const Weights& weights) {
    return hashOf("", weights);
}

std::string digestOfSettings(Project project) {
    for (Path* path : {&project.weightsPath, &project.data.path, &project.data.validationPath}) path->clear();
    return hashOf(MANTISSA_VERSION + projectJson(project, {}), *project.weights);
}

}  // namespace mantissa
