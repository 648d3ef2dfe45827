#pragma once

#include "engine/runs/exports/log_tables.h"

namespace mantissa {

enum class ExportFormat { Csv, JsonLines, TensorBoard, Html, Pdf };

inline constexpr Names<ExportFormat, 5> kExportFormats{"format",
                                                       {{{ExportFormat::Csv, "csv"},
                                                         {ExportFormat::JsonLines, "jsonl"},
                                                         {ExportFormat::TensorBoard, "tensorboard"},
                                                         {ExportFormat::Html, "html"},
                                                         {ExportFormat::Pdf, "pdf"}}}};

/// The one that the name's extension stands for, if any does.
std::optional<ExportFormat> exportFormatOf(const Path& out);

/// `table` is for CSV and JSON Lines. A PDF needs a QGuiApplication, for its fonts. `alsoRead` are files beside the
/// runs' own that must not be replaced. Throws InputError.
void exportRuns(const ExportSource& source, ExportFormat format, LogTable table, const Path& out,
                std::vector<Path> alsoRead = {});

}  // namespace mantissa
