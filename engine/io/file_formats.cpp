#include "engine/io/file_formats.h"

#include <QRegularExpression>
#include <algorithm>

#include "engine/io/json.h"
#include "engine/io/project/project_json.h"
#include "engine/io/zip_archive.h"

namespace mantissa {
namespace {

struct KindTraits {
    const char* description;
    std::vector<std::string> extensions;
};

KindTraits traitsOf(FileKind kind) {
    switch (kind) {
        case FileKind::Project: return {"a project", {".mantissa", ".json"}};
        case FileKind::KerasModel: return {"a Keras model", {".keras"}};
        case FileKind::WeightArrays: return {"an archive of weights", {".npz"}};
        case FileKind::ComputedArrays: return {"an archive of results", {".npz"}};
        case FileKind::PredictionTable: return {"a table of predictions", {".csv", ".tsv", ".tab", ".txt"}};
        case FileKind::Log: return {"a run's log", {".csv", ".tsv", ".tab", ".txt", ".jsonl", ".json"}};
        case FileKind::PlotTable: return {"a plot's table", {".csv"}};
        case FileKind::WebPage: return {"a web page", {".html", ".htm"}};
        case FileKind::Pdf: return {"a PDF document", {".pdf"}};
        case FileKind::Png: return {"a PNG picture", {".png"}};
        case FileKind::TensorBoardEvents: return {"a TensorBoard log", {".mantissa"}};
        case FileKind::Store: return {"a store of runs", {".sqlite", ".sqlite3", ".db"}};
    }
    return {};
}

struct KnownFormat {
    const char* description;
    std::vector<std::string> extensions;
    bool isForeign = false;  // Whether Mantissa reads nothing of this format.
};

constexpr const char *kPyTorchFile = "a PyTorch file", *kSafetensorsFile = "a safetensors file";

const KnownFormat* formatNamedBy(const Path& path) {
    static const std::vector<KnownFormat> formats{
        {"a project", {".mantissa"}},
        {"a lesson", {".lesson"}},
        {"a Keras model", {".keras"}},
        {"an HDF5 file", {".h5", ".hdf5"}},
        {"an archive of arrays", {".npz"}},
        {"one array", {".npy"}},
        {"a table", {".csv", ".tsv", ".tab"}},
        {"a text file", {".txt", ".md", ".py"}},
        {"a JSON file", {".json", ".jsonl"}},
        {"a web page", {".html", ".htm"}},
        {"a PDF document", {".pdf"}},
        {"a picture", {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".svg", ".ppm", ".pgm"}},
        {"a database", {".sqlite", ".sqlite3", ".db"}},
        {"a compressed file", {".gz"}},
        {"a packed archive", {".zip", ".tar", ".tgz", ".7z", ".xz", ".bz2"}, true},
        {"a workbook", {".xlsx", ".xls", ".ods"}, true},
        {"a Parquet or Arrow table", {".parquet", ".arrow", ".feather"}, true},
        {kPyTorchFile, {".pt", ".pth", ".pt2"}, true},
        {"another framework's checkpoint", {".ckpt", ".msgpack"}, true},
        {kSafetensorsFile, {".safetensors"}, true},
        {"an ONNX model", {".onnx"}, true},
        {"a GGUF model", {".gguf"}, true},
        {"a TensorFlow model", {".pb", ".tflite"}, true},
        {"a Python pickle", {".pkl", ".pickle", ".joblib"}, true}};
    const std::string extension = extensionOf(path);
    const auto found = std::ranges::find_if(
        formats, [&](const KnownFormat& format) { return std::ranges::count(format.extensions, extension) > 0; });
    return found == formats.end() ? nullptr : &*found;
}

/// Empty if the file cannot be read.
std::string headOf(const Path& path) {
    std::string head(size_t{1} << 20U, '\0');  // Room for the widest table's header.
    return whyRefused([&] { head.resize(streamFile(path)(head)); }) ? "" : head;
}

std::optional<FileKind> kindOfArchive(const Path& path) {
    const ZipReader archive(path, "an archive");
    if (archive.contains("config.json") && archive.contains("model.weights.h5")) return FileKind::KerasModel;
    const std::vector<std::string> names = archive.names();
    if (!std::ranges::all_of(names, [](const std::string& name) { return name.ends_with(".npy"); }))
        return std::nullopt;
    const FileKind kind = kindOfArrays(names, archive.comment());
    return kind == FileKind::WeightArrays || archive.wasSavedByMantissa() ? std::optional(kind) : std::nullopt;
}

/// Empty if its content is that of no other framework's file.
std::string foreignContentOf(const Path& path) {
    const std::string head = headOf(path);
    // Its header's length as 64 bits, and then JSON.
    if (head.size() > 8 && std::string_view(head).substr(4).starts_with(std::string_view("\0\0\0\0{", 5)))
        return kSafetensorsFile;
    std::vector<std::string> names;
    whyRefused([&] { names = ZipReader(path, "an archive").names(); });
    const auto isPyTorchs = [](const std::string& name) {
        return name.ends_with("/data.pkl") || name.ends_with("/archive_format");
    };
    return std::ranges::any_of(names, isPyTorchs) ? kPyTorchFile : "";
}

}  // namespace

std::string describe(FileKind kind) {
    return traitsOf(kind).description;
}

FileKind kindOfArrays(const std::vector<std::string>& names, const std::string& comment) {
    if (comment == kPredictionsComment) return FileKind::ComputedArrays;
    const auto isOfALayer = [](const std::string& name) { return name.find('/') != std::string::npos; };
    return std::ranges::all_of(names, isOfALayer) ? FileKind::WeightArrays : FileKind::ComputedArrays;
}

std::optional<FileKind> kindOfFile(const Path& path) {
    static const std::vector<std::pair<QRegularExpression, FileKind>> signatures{
        {QRegularExpression("^SQLite format 3"), FileKind::Store},
        // Qt writes a PDF's producer in UTF-16, and a PNG's texts ahead of its pixels.
        {QRegularExpression(R"((?s)^%PDF-.{0,4000}/Producer \(\xFE\xFF\0Q\0t\0 )"), FileKind::Pdf},
        {QRegularExpression(R"((?s)^\x89PNG.{0,4000}Software\0Mantissa)"), FileKind::Png},
        {QRegularExpression("^<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'><meta name='viewport'"),
         FileKind::WebPage},
        // A table that has gained a column, or has been through a spreadsheet, is its user's.
        {QRegularExpression(
             R"(^run[,\t]variant[,\t]step[,\t][^\n]*[,\t](event|lost_updates|name|advice|updates_not_finite)\n)"),
         FileKind::Log},
        {QRegularExpression(R"(^\{"run": \d+, "variant": )"), FileKind::Log},
        {QRegularExpression(
             R"re(^(line|row|file)([,\t]("(predicted|probability)_([^"]|"")*+"|(predicted|probability)_[^,\t\r\n]*+))++\n)re"),
         FileKind::PredictionTable},
        {QRegularExpression(R"(^(series,step,value|layer,step,\w+|exponent,count)\n)"), FileKind::PlotTable},
        {QRegularExpression(R"((?s)^.{20,30}brain\.Event:2)"), FileKind::TensorBoardEvents}};
    constexpr size_t kLatestStartOfJson = 256;
    const std::string head = headOf(path);
    const QString letters = QString::fromLatin1(QByteArrayView(head));
    for (const auto& [signature, kind] : signatures) {
        if (signature.match(letters).hasMatch()) return kind;
    }
    std::optional<FileKind> kind;
    whyRefused([&] {
        if (head.starts_with("PK")) {
            kind = kindOfArchive(path);
        } else if (head.find('{') < kLatestStartOfJson && isProjectJson(readAll(streamFile(path), kMaxJsonBytes))) {
            kind = FileKind::Project;
        }
    });
    return kind;
}

std::string describeFile(const Path& path) {
    if (const std::optional<FileKind> kind = kindOfFile(path)) return describe(*kind);
    if (std::string foreign = foreignContentOf(path); !foreign.empty()) return foreign;
    const KnownFormat* const format = formatNamedBy(path);
    return format == nullptr ? "" : format->description;
}

bool isNamedAsPicture(const Path& path) {
    return formatNamedBy(path) == formatNamedBy("a.png");
}

bool hasKnownExtension(const Path& path) {
    return formatNamedBy(path) != nullptr;
}

void requireExtensionFor(FileKind kind, const Path& path) {
    const KindTraits traits = traitsOf(kind);
    const KnownFormat* const format = formatNamedBy(path);
    if (format == nullptr || std::ranges::count(traits.extensions, extensionOf(path)) > 0) return;
    refuse("that is the name of {}, but this is {}. Give it a name that ends in {}.", format->description,
           traits.description, traits.extensions.front());
}

char separatorFor(const Path& path) {
    return extensionOf(path) == ".tsv" || extensionOf(path) == ".tab" ? '\t' : ',';
}

void refuseIfForeign(const Path& path, const std::string& advice) {
    if (headOf(path).empty()) return;
    std::string description = foreignContentOf(path);
    if (const KnownFormat* const format = formatNamedBy(path);
        description.empty() && format != nullptr && format->isForeign)
        description = format->description;
    if (!description.empty()) refuse("this is {}, which Mantissa does not read. {}", description, advice);
}

}  // namespace mantissa
