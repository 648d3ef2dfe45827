#pragma once

#include "engine/exports/log_tables.h"

namespace mantissa {

enum class ExportFormat { Csv, JsonLines, TensorBoard, Html, Pdf };

inline constexpr Names<ExportFormat, 5> kExportFormats{"format",
                                                       {{{ExportFormat::Csv, "csv"},
                                                         {ExportFormat::JsonLines, "jsonl"},
                                                         {ExportFormat::TensorBoard, "tensorboard"},
                                                         {ExportFormat::Html, "html"},
                                                         {ExportFormat::Pdf, "pdf"}}}};

/// `table` is for CSV and JSON Lines. A PDF needs a QGuiApplication, for its fonts. Throws InputError.
void exportRuns(const ExportSource& source, ExportFormat format, LogTable table, const Path& out);

}  // namespace mantissa
