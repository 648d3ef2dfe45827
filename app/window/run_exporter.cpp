#include "app/window/run_exporter.h"

#include <QFileDialog>

#include "app/window/qt_paths.h"
#include "engine/io/project/project_file.h"
#include "widgets/common/qt_strings.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

/// An entry in the save dialog's list of file types.
struct ExportType {
    const char* title;
    const char* suffix;
    ExportFormat format;
    LogTable table = LogTable::Steps;

    QString filter() const { return QString("%1 (*.%2)").arg(RunExporter::tr(title), suffix); }
};

constexpr auto kExportTypes = std::to_array<ExportType>({
    {"Steps as CSV", "csv", ExportFormat::Csv},
    {"Report as a web page", "html", ExportFormat::Html},
    {"Plots as PDF", "pdf", ExportFormat::Pdf},
    {"Folder for TensorBoard", "tensorboard", ExportFormat::TensorBoard},
    {"Steps as JSON Lines", "jsonl", ExportFormat::JsonLines},
    {"Per-layer probes as CSV", "csv", ExportFormat::Csv, LogTable::Probes},
    {"Per-layer probes as JSON Lines", "jsonl", ExportFormat::JsonLines, LogTable::Probes},
    {"Events as CSV", "csv", ExportFormat::Csv, LogTable::Events},
    {"Events as JSON Lines", "jsonl", ExportFormat::JsonLines, LogTable::Events},
});

const ExportType& typeForFilter(const QString& filter) {
    const auto* const found = std::ranges::find(kExportTypes, filter, &ExportType::filter);
    return found == kExportTypes.end() ? kExportTypes.front() : *found;
}

/// A suffix typed in the file name overrides the file type selected in the list.
ExportType typeForPath(const Path& path, const ExportType& selected) {
    const auto matches = [&](const ExportType& type) { return extensionOf(path) == fmt::format(".{}", type.suffix); };
    const auto* const found = std::ranges::find_if(kExportTypes, matches);
    return matches(selected) || found == kExportTypes.end() ? selected : *found;
}

}  // namespace

RunExporter::RunExporter(QWidget* window) : window_(window) {
    connect(&job_, &ProgressDialogJob::failed, this, &RunExporter::failed);
}

void RunExporter::start(const Path& store, const std::vector<int64_t>& ids, const std::vector<Path>& inUse,
                        ExportFormat suggested) {
    if (ids.empty()) return;
    if (job_.isBusy()) return Q_EMIT failed(tr("Another export is still being written."));
    QStringList filters;
    for (const ExportType& type : kExportTypes) filters << type.filter();
    QFileDialog dialog(window_, tr("Export"), {}, filters.join(";;"));
    const ExportType& first = *std::ranges::find(kExportTypes, suggested, &ExportType::format);
    dialog.selectNameFilter(first.filter());
    dialog.setDefaultSuffix(first.suffix);
    connect(&dialog, &QFileDialog::filterSelected, &dialog,
            [&](const QString& filter) { dialog.setDefaultSuffix(typeForFilter(filter).suffix); });
    dialog.selectFile(QString("run-%1").arg(ids.front()));
    const Path out = toPath(askForFileName(dialog));
    if (out.empty()) return;
    const ExportType type = typeForPath(out, typeForFilter(dialog.selectedNameFilter()));

    job_.start(tr("Exporting…"),
               [=, this](const Cancelled& cancelled, const ProgressDialogJob::ReportProgress& reportProgress) {
                   Store opened(store, Store::Access::Existing);
                   const auto report = [&](double fraction) {
                       if (cancelled()) refuse("the export was cancelled.");
                       reportProgress(fraction);
                   };
                   exportRuns({opened, ids, report}, type.format, type.table, out, inUse);
                   return [this, out] { Q_EMIT exported(toString(out)); };
               });
}

}  // namespace mantissa
