// The table of file formats. To add a model format, write its reader and writer in a header and source file of their
// own, and add one row to modelRows(). The command line, drag and drop and the file dialogs all read this table.

#include <algorithm>

#include "engine/io/file_formats.h"
#include "engine/io/json.h"
#include "engine/io/keras/export/save_model.h"
#include "engine/io/keras/import/load_model.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/io/pytorch/load_model.h"
#include "engine/io/pytorch/pt2_archive.h"
#include "engine/io/pytorch/state_dict.h"
#include "engine/io/zip_archive.h"

namespace mantissa {
namespace {

bool isProjectFile(const Path& path, std::string_view head) {
    constexpr size_t kMaxJsonOffset = 256;
    return !head.starts_with("PK") && head.find('{') < kMaxJsonOffset &&
           isProjectJson(readAll(streamFile(path), kMaxJsonBytes));
}

bool isKerasArchive(const Path& path, std::string_view head) {
    if (!head.starts_with("PK")) return false;
    const ZipReader archive(path, "an archive");
    return archive.contains("config.json") && archive.contains("model.weights.h5");
}

/// Recognises an .npz file of the given kind. Weights count whichever program saved them, but other arrays only if
/// Mantissa did.
template <FileKind kKind>
bool isNpzOfKind(const Path& path, std::string_view head) {
    if (!head.starts_with("PK")) return false;
    const ZipReader archive(path, "an archive");
    const std::vector<std::string> names = archive.names();
    return std::ranges::all_of(names, [](const std::string& name) { return name.ends_with(".npy"); }) &&
           kindOfArrays(names, archive.comment()) == kKind &&
           (kKind == FileKind::WeightArrays || archive.wasSavedByMantissa());
}

bool isPyTorchArchive(const Path& path, std::string_view) {
    return std::ranges::any_of(ZipReader(path, "an archive").names(),
                               [](const std::string& name) { return name.ends_with("/data.pkl"); });
}

/// The file starts with the length of its header, as 64 bits, and then the header, which is JSON.
bool isSafetensorsFile(const Path&, std::string_view head) {
    return head.size() > 8 && head.substr(4).starts_with(std::string_view("\0\0\0\0{", 5));
}

std::vector<std::string> writeKerasFile(const Project& project, const OutputFile& file) {
    return saveKerasModel(project, project.variants.front(), file.path());
}

std::vector<FileFormat> modelRows() {
    return {
        {.kind = FileKind::Project,
         .name = "a project",
         .label = "Projects",
         .extensions = {".mantissa"},
         .alsoWrittenAs = ".json",
         .recognises = isProjectFile,
         .reader = {.read = readProjectFile},
         .writer = {.write = writeProjectFile, .checkFile = checkProjectDestination},
         .isNative = true},
        {.kind = FileKind::WeightArrays,
         .name = "an archive of weights",
         .label = "Weights",
         .extensions = {".npz"},
         .ownsExtensions = false,
         .recognises = isNpzOfKind<FileKind::WeightArrays>,
         .writer = {.write = writeWeightsFile, .checkFile = checkWeightsDestination},
         .isNative = true},
        {.kind = FileKind::KerasModel,
         .name = "a Keras model",
         .label = "Keras models",
         .extensions = {".keras"},
         .recognises = isKerasArchive,
         .reader = {.read = loadKerasModel, .accepts = isKerasFile},
         .writer = {.write = writeKerasFile, .checkModel = requireExportable}},
        {.kind = FileKind::Hdf5,
         .name = "an HDF5 file",
         .extensions = {".h5", ".hdf5"},
         .reader = {.read = loadKerasModel}},
        {.kind = FileKind::PyTorchProgram,
         .name = "a PyTorch program",
         .label = "PyTorch programs",
         .extensions = {".pt2"},
         .recognises = [](const Path& path,
                          std::string_view head) { return head.starts_with("PK") && isExportedProgram(path); },
         .reader = {.read = loadPyTorchModel, .accepts = isExportedProgram}},
        // The same extension serves for data, so only a file that Mantissa wrote is replaced.
        {.name = "a state_dict",
         .label = "PyTorch weights",
         .extensions = {".safetensors"},
         .ownsExtensions = false,
         .signature = R"((?s)^.{8}\{"__metadata__": \{"format":"pt","written_by":"Mantissa")",
         .writer = {.write = writeStateDict, .checkModel = requireStateDict}},
    };
}

/// Returns the rows for data, and for other files that Mantissa reads or knows by their extension.
std::vector<FileFormat> inputRows() {
    return {
        {.kind = FileKind::Lesson, .name = "a lesson", .extensions = {".lesson"}},
        {.kind = FileKind::Npz, .name = "an archive of arrays", .extensions = {".npz"}},
        {.kind = FileKind::Npy, .name = "one array", .extensions = {".npy"}},
        {.kind = FileKind::Safetensors,
         .name = "a safetensors file",
         .extensions = {".safetensors"},
         .recognises = isSafetensorsFile},
        {.kind = FileKind::Table, .name = "a table", .extensions = {".csv", ".tsv", ".tab"}},
        {.name = "a text file", .extensions = {".txt", ".md", ".py"}},
        {.kind = FileKind::Json, .name = "a JSON file", .extensions = {".json", ".jsonl"}},
        {.kind = FileKind::Image,
         .name = "a picture",
         .extensions = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".svg", ".ppm", ".pgm"}},
        {.name = "a database", .extensions = {".sqlite", ".sqlite3", ".db"}},
        {.kind = FileKind::Gzip, .name = "a compressed file", .extensions = {".gz"}},
        {.kind = FileKind::TabularData,
         .name = "a table of data",
         .extensions = {".csv", ".tsv", ".tab", ".txt", ".data"},
         .ownsExtensions = false},
        {.kind = FileKind::TabSeparated,
         .name = "a tab-separated table",
         .extensions = {".tsv", ".tab"},
         .ownsExtensions = false},
        {.kind = FileKind::PlainText, .name = "plain text", .extensions = {".txt"}, .ownsExtensions = false},
        {.kind = FileKind::Tokenizer,
         .name = "a tokenizer",
         .extensions = {".json"},
         .ownsExtensions = false,
         .signature = R"(^\{\s*"version":\s*"[\d.]+",\s*"truncation":)"},
        {.kind = FileKind::PreviewImage,
         .name = "a picture to preview",
         .label = "Pictures",
         .extensions = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".jfif", ".pbm", ".pgm", ".ppm", ".tif", ".tiff",
                        ".webp"},
         .extensionsInDialogs = 5,
         .ownsExtensions = false},
    };
}

/// Returns the rows for what Mantissa writes besides models. Each signature matches only a file that Mantissa wrote: a
/// table that has gained a column, or has been through a spreadsheet, belongs to the user.
std::vector<FileFormat> outputRows() {
    return {
        {.kind = FileKind::Store,
         .name = "a store of runs",
         .extensions = {".sqlite", ".sqlite3", ".db"},
         .ownsExtensions = false,
         .signature = "^SQLite format 3"},  // It matches any SQLite database, none of which may be replaced.
        {.kind = FileKind::Pdf,
         .name = "a PDF document",
         .label = "PDF",
         .extensions = {".pdf"},
         .signature = R"((?s)^%PDF-.{0,4000}/Producer \(\xFE\xFF\0Q\0t\0 )"},  // Qt writes the producer in UTF-16.
        {.kind = FileKind::Png,
         .name = "a PNG picture",
         .label = "PNG",
         .extensions = {".png"},
         .ownsExtensions = false,
         .signature = R"((?s)^\x89PNG.{0,4000}Software\0Mantissa)"},  // Qt writes text chunks before the pixels.
        {.kind = FileKind::WebPage,
         .name = "a web page",
         .label = "Web pages",
         .extensions = {".html", ".htm"},
         .extensionsInDialogs = 1,
         .signature = "^<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'><meta name='viewport'"},
        {.kind = FileKind::Log,
         .name = "a run's log",
         .extensions = {".csv", ".tsv", ".tab", ".txt", ".jsonl", ".json"},
         .ownsExtensions = false,
         .signature =
             R"(^run[,\t]variant[,\t]step[,\t][^\n]*[,\t](event|lost_updates|name|advice|updates_not_finite|framework)\n)"
             R"(|^\{"run": \d+, "variant": )"},
        {.kind = FileKind::PredictionTable,
         .name = "a table of predictions",
         .label = "Table",
         .extensions = {".csv", ".tsv", ".tab", ".txt"},
         .extensionsInDialogs = 2,
         .ownsExtensions = false,
         .signature = R"re(^(line|row|file))re"
                      R"re(([,\t]("(predicted|probability)_([^"]|"")*+"|(predicted|probability)_[^,\t\r\n]*+))++\n)re"},
        {.kind = FileKind::ComputedArrays,
         .name = "an archive of results",
         .label = "Arrays",
         .extensions = {".npz"},
         .ownsExtensions = false,
         .recognises = isNpzOfKind<FileKind::ComputedArrays>},
        {.kind = FileKind::PlotTable,
         .name = "a plot's table",
         .label = "CSV",
         .extensions = {".csv"},
         .ownsExtensions = false,
         .signature = R"(^(series,step,value|layer,step,\w+|exponent,count)\n)"},
        {.kind = FileKind::TensorBoardEvents,
         .name = "a TensorBoard log",
         .extensions = {".mantissa"},
         .ownsExtensions = false,
         .signature = R"((?s)^.{20,30}brain\.Event:2)"},
    };
}

/// Returns the rows for formats that Mantissa knows only so that an error can name them. A format that gains a reader
/// moves to modelRows().
std::vector<FileFormat> foreignRows() {
    std::vector<FileFormat> rows{
        {.name = "a packed archive", .extensions = {".zip", ".tar", ".tgz", ".7z", ".xz", ".bz2"}},
        {.kind = FileKind::Workbook, .name = "a workbook", .extensions = {".xlsx", ".xls", ".ods"}},
        {.name = "a Parquet or Arrow table", .extensions = {".parquet", ".arrow", ".feather"}},
        {.name = "a PyTorch pickle (from torch.save, not torch.export.save)",
         .extensions = {".pt", ".pth"},
         .recognises = isPyTorchArchive},
        {.name = "another framework's checkpoint", .extensions = {".ckpt", ".msgpack"}},
        {.name = "an ONNX model", .extensions = {".onnx"}},
        {.name = "a GGUF model", .extensions = {".gguf"}},
        {.name = "a TensorFlow model", .extensions = {".pb", ".tflite"}},
        {.name = "a Python pickle", .extensions = {".pkl", ".pickle", ".joblib"}},
    };
    for (FileFormat& row : rows) row.isForeign = true;
    return rows;
}

}  // namespace

const std::vector<FileFormat>& fileFormatTable() {
    static const std::vector<FileFormat> table = [] {
        std::vector<FileFormat> all;
        for (const auto rows : {modelRows, inputRows, outputRows, foreignRows})
            std::ranges::move(rows(), std::back_inserter(all));
        return all;
    }();
    return table;
}

}  // namespace mantissa
