#pragma once

#include "app/reports/export_runs.h"
#include "app/window/progress_dialog_job.h"
#include "engine/io/disk.h"

namespace mantissa {

/// Asks for a file and a format, and exports stored runs to it in the background, with a progress dialog.
class RunExporter : public QObject {
    Q_OBJECT

public:
    explicit RunExporter(QWidget* window);

    /// `inUse` lists the open project's files, which the export must not overwrite.
    void start(const Path& store, const std::vector<int64_t>& ids, const std::vector<Path>& inUse,
               ExportFormat suggested = ExportFormat::Csv);

Q_SIGNALS:
    void exported(const QString& path);
    void failed(const QString& message);

private:
    QWidget* window_;
    ProgressDialogJob job_{window_};
};

}  // namespace mantissa
