#pragma once

#include "engine/runs/exports/csv_and_jsonl_logs.h"

namespace mantissa {

enum class ExportFormat { Csv, JsonLines, TensorBoard, Html, Pdf };

inline constexpr Names<ExportFormat, 5> kExportFormats{"format",
                                                       {{{ExportFormat::Csv, "csv"},
                                                         {ExportFormat::JsonLines, "jsonl"},
                                                         {ExportFormat::TensorBoard, "tensorboard"},
                                                         {ExportFormat::Html, "html"},
                                                         {ExportFormat::Pdf, "pdf"}}}};

/// Returns the format that the file's extension stands for, if any.
std::optional<ExportFormat> exportFormatOf(const Path& out);

/// Writes stored runs to `out`. `table` applies only to CSV and JSON Lines. A PDF needs a QGuiApplication, for its
/// fonts. Neither the runs' input files nor those in `alsoRead` may be overwritten. Throws InputError.
void exportRuns(const ExportSource& source, ExportFormat format, LogTable table, const Path& out,
                std::vector<Path> alsoRead = {});

}  // namespace mantissa
