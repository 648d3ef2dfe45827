#pragma once

// Telling what a file is, by its name and by its content.

#include <optional>

#include "engine/io/disk.h"

namespace mantissa {

/// What Mantissa writes. Projects, Keras models and weights count whoever wrote them, but a user's own table,
/// archive, picture or document is none of these.
enum class FileKind {
    Project,
    KerasModel,
    WeightArrays,
    /// An .npz of predictions, or of rounded arrays.
    ComputedArrays,
    PredictionTable,
    /// A run's log, as a table or as JSON Lines.
    Log,
    /// The points of a plot, as a table.
    PlotTable,
    WebPage,
    Pdf,
    Png,
    TensorBoardEvents,
    Store,
};

/// "a Keras model"
std::string describe(FileKind kind);

/// By the file's content. Empty for any other file.
std::optional<FileKind> kindOfFile(const Path& path);
/// The comment of an .npz file of predictions. A nested model's outputs have slashes in their names, as weights do.
inline constexpr const char* kPredictionsComment = "Mantissa predictions";
/// That of an .npz archive of these arrays, if Mantissa wrote it.
FileKind kindOfArrays(const std::vector<std::string>& names, const std::string& comment);

/// "a PyTorch file": by its content, or else by its extension. Empty if neither tells.
std::string describeFile(const Path& path);

bool isNamedAsPicture(const Path& path);
/// Whether the name ends in the extension of some well-known format.
bool hasKnownExtension(const Path& path);
/// Throws an InputError if that format is not one that `kind` is written in.
void requireExtensionFor(FileKind kind, const Path& path);

/// That of a table which is written under this name.
char separatorFor(const Path& path);

/// For a file that could not be read: throws an InputError that names its format, if it is another framework's or
/// program's. `advice` says what would do instead.
void refuseIfForeign(const Path& path, const std::string& advice);

}  // namespace mantissa
