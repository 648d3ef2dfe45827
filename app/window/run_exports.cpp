#include "app/window/run_exports.h"

#include <QFileDialog>

#include "app/window/disk_worker.h"
#include "engine/io/project/project_file.h"
#include "widgets/parts.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

struct Choice {
    const char* title;
    const char* suffix;
    ExportFormat format;
    LogTable table = LogTable::Steps;

    QString filter() const { return QString("%1 (*.%2)").arg(RunExports::tr(title), suffix); }
};

constexpr auto kChoices = std::to_array<Choice>({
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

const Choice& choiceOf(const QString& filter) {
    const auto* const found = std::ranges::find(kChoices, filter, &Choice::filter);
    return found == kChoices.end() ? kChoices.front() : *found;
}

/// A suffix that is typed beats the list's.
Choice choiceFor(const Path& path, const Choice& listed) {
    const auto fits = [&](const Choice& choice) { return extensionOf(path) == fmt::format(".{}", choice.suffix); };
    const auto* const found = std::ranges::find_if(kChoices, fits);
    return fits(listed) || found == kChoices.end() ? listed : *found;
}

}  // namespace

RunExports::RunExports(QWidget* window) : window_(window) {
    connect(&job_, &BackgroundJob::failed, this, [this](const std::string& why) {
        progress_->reset();
        Q_EMIT failed(asSentence(why));
    });
}

void RunExports::start(const Path& store, const std::vector<int64_t>& ids, const std::vector<Path>& inUse,
                       ExportFormat suggested) {
    constexpr int kSteps = 100;
    if (ids.empty()) return;
    if (job_.isBusy()) return Q_EMIT failed(tr("Another export is still being written."));
    QStringList filters;
    for (const Choice& choice : kChoices) filters << choice.filter();
    QFileDialog dialog(window_, tr("Export"), {}, filters.join(";;"));
    const Choice& first = *std::ranges::find(kChoices, suggested, &Choice::format);
    dialog.selectNameFilter(first.filter());
    dialog.setDefaultSuffix(first.suffix);
    connect(&dialog, &QFileDialog::filterSelected, &dialog,
            [&](const QString& filter) { dialog.setDefaultSuffix(choiceOf(filter).suffix); });
    dialog.selectFile(QString("run-%1").arg(ids.front()));
    const Path out = toPath(askForFileName(dialog));
    if (out.empty()) return;
    const Choice choice = choiceFor(out, choiceOf(dialog.selectedNameFilter()));

    progress_ = std::make_unique<QProgressDialog>(tr("Exporting…"), tr("Cancel"), 0, kSteps, window_);
    progress_->setMinimumDuration(500);
    progress_->setValue(0);
    connect(progress_.get(), &QProgressDialog::canceled, &job_, &BackgroundJob::cancel);
    job_.start([=, this](const Cancelled& cancelled) {
        Store opened(store, Store::Access::Existing);
        const auto report = [&](double share) {
            if (cancelled()) refuse("the export was cancelled.");
            job_.post(cancelled, [this, share] { progress_->setValue(static_cast<int>(kSteps * share)); });
        };
        exportRuns({opened, ids, report}, choice.format, choice.table, out, inUse);
        return [this, out] {
            progress_->reset();
            Q_EMIT exported(toString(out));
        };
    });
}

}  // namespace mantissa
