#pragma once

// The file formats that Mantissa knows, and lookups by a file's name or content. The rows are in file_format_table.cpp.
// Opening, saving, exporting, drag and drop, and the filters of file dialogs all derive from them.

#include <optional>
#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

class OutputFile;
struct Project;
struct Variant;

/// The key of a row that code refers to by name. A new model format needs none.
enum class FileKind {
    Project,
    Lesson,
    KerasModel,
    Hdf5,
    PyTorchProgram,
    Safetensors,
    Npz,
    Npy,
    Table,
    Json,
    WebPage,
    Pdf,
    Image,
    Gzip,
    Workbook,
    // The rest are uses of the formats above, and share their extensions.
    TabularData,
    TabSeparated,
    PlainText,
    PreviewImage,
    WeightArrays,
    /// An .npz of predictions, or of rounded arrays.
    ComputedArrays,
    PredictionTable,
    /// A run's log, as a table or as JSON Lines.
    Log,
    /// The points of a plot, as a table.
    PlotTable,
    Png,
    Store,
    /// The tokenizer.json of a Hugging Face model.
    Tokenizer,
    TensorBoardEvents,
};

/// How a model format is read. The functions leave naming the file in an InputError to the caller.
struct ModelReader {
    Project (*read)(const Path& path) = nullptr;
    /// Optional. Claims a file under any name, even a damaged one, so that `read` can say what is wrong with it.
    bool (*accepts)(const Path& path) = nullptr;
};

/// How a model format is written. The two checks are optional. They run before training starts, and throw InputError.
struct ModelWriter {
    /// Writes the project's first variant through `file`, and returns notes for the user.
    std::vector<std::string> (*write)(const Project& project, const OutputFile& file) = nullptr;
    /// Refuses a model that the format cannot express.
    void (*checkModel)(const Project& project, const Variant& variant) = nullptr;
    /// Refuses a destination for a reason beyond those that OutputFile checks.
    void (*checkFile)(const OutputFile& file) = nullptr;
};

/// One row of the table of formats.
struct FileFormat {
    std::optional<FileKind> kind{};
    /// The name of one such file in messages, such as "a Keras model".
    const char* name = "";
    /// The format's name in file dialogs, such as "Keras models". Every format with a writer needs one.
    const char* label = nullptr;
    /// The extensions, in lower case and with the dot. The first is the default.
    std::vector<std::string> extensions{};
    /// An extension of another format that this one may also be written under.
    const char* alsoWrittenAs = nullptr;
    /// How many of `extensions`, from the first, a file dialog lists.
    size_t extensionsInDialogs = SIZE_MAX;
    /// False where the extension alone does not imply this format, as .npz does not imply weights.
    bool ownsExtensions = true;

    /// Recognition by content: a regular expression over the file's first bytes as Latin-1, or else a function, which
    /// is given those bytes and may throw InputError for "no". A format that is written needs one of the two, because
    /// OutputFile replaces only a file that it recognises as the same format.
    const char* signature = nullptr;
    bool (*recognises)(const Path& path, std::string_view head) = nullptr;

    ModelReader reader{};
    ModelWriter writer{};
    /// Whether this is one of Mantissa's own model formats. Any other format is imported if it has a reader, and
    /// exported if it has a writer.
    bool isNative = false;
    /// Mantissa neither reads nor writes the format, and knows it only to name it in an error.
    bool isForeign = false;

    bool hasExtension(const std::string& extension) const;
};

using FileFormats = std::vector<const FileFormat*>;

const std::vector<FileFormat>& fileFormatTable();
const FileFormat& fileFormat(FileKind kind);

// Lookups by a file's name.

bool hasExtensionOf(FileKind kind, const Path& path);
/// The format that owns the path's extension, or null.
const FileFormat* formatByExtension(const Path& path);
/// Returns "a.csv" for "a.csv.gz", and any other path as it is.
Path withoutGzipExtension(const Path& path);
/// Throws an InputError if the path's extension is a known one that `format` is not written under.
void requireExtensionFor(const FileFormat& format, const Path& path);
/// The column separator for a table written under this name.
char separatorFor(const Path& path);

// Lookups by a file's content.

/// The format of a file that Mantissa writes, or null. Models and weights are recognised whoever wrote them, but a
/// user's own table, archive, image or document is not.
const FileFormat* formatByContent(const Path& path);
/// Returns a phrase such as "a PyTorch file", from the content or else the extension. It is empty if neither is known.
std::string describeFile(const Path& path);
/// For a file that could not be read: throws an InputError that names its format, if that is a foreign one. `advice`
/// says what to give instead.
void refuseIfForeign(const Path& path, const std::string& advice);

/// The zip comment of an .npz file of predictions. Names alone would not tell it from weights, because a nested
/// model's outputs have slashes in their names too.
inline constexpr const char* kPredictionsComment = "Mantissa predictions";
/// Returns WeightArrays or ComputedArrays, for an .npz file with these array names and this zip comment.
FileKind kindOfArrays(const std::vector<std::string>& names, const std::string& comment);

// Lists of model formats, each in the table's order.

FileFormats readableModelFormats();
FileFormats importFormats();
FileFormats exportFormats();
/// The import format that claims the file, by extension or by content. Null for a project, and for any other file.
const FileFormat* importFormatOf(const Path& path);
/// Whether the file is meant as a project, or as a model to import.
bool isModelFile(const Path& path);
/// The format in which a model is saved under this name, or null.
const FileFormat* writableModelFormatOf(const Path& path);

// Text for the name filters of file dialogs.

/// Returns the formats' patterns, such as "*.keras *.h5 *.hdf5".
std::string globsOf(const FileFormats& formats);
std::string globsOf(std::initializer_list<FileKind> kinds);
/// Returns the formats' labels, such as "Projects, Keras models".
std::string labelsOf(const FileFormats& formats);
/// Returns one QFileDialog filter for each format, such as "PNG (*.png);;PDF (*.pdf)".
std::string nameFiltersOf(const FileFormats& formats);
std::string nameFiltersOf(std::initializer_list<FileKind> kinds);

}  // namespace mantissa
