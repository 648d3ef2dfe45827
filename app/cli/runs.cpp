#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/headless.h"
#include "app/cli/table.h"
#include "app/reports/export_runs.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/runs/exports/json_fields.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {
namespace {

Row rowOf(const RunLog& run) {
    std::string result = "-";
    if (!run.validations.empty()) {
        const Metric& metric = headlineMetric(run.validations.back());
        result = fmt::format("{} {:.4g}", metric.name, metric.value);
    }
    return {std::to_string(run.info.id),
            run.info.started,
            run.info.title,
            run.info.name.empty() ? run.info.variant : fmt::format("{} ({})", run.info.name, run.info.variant),
            run.info.describePolicy(),
            kRunStatuses.of(run.tally.status),
            std::to_string(run.tally.steps),
            std::to_string(run.tally.skippedSteps),
            result};
}

}  // namespace

int listRuns(const Options& options) {
    const Path path = requestedStore(options);
    if (options.save) {
        Store(path, Store::Access::Existing).copyTo(*options.save);
        return 0;
    }
    std::error_code ignored;
    const bool neverUsed = !options.store && !std::filesystem::exists(path, ignored);
    const std::vector<RunLog> runs = neverUsed ? std::vector<RunLog>{} : Store(path, Store::Access::Existing).list();
    if (options.json) {
        for (const RunLog& run : runs) {
            JsonFields fields = summaryFields(run);
            fields.insert(fields.end(), {{"title", run.info.title}, {"started", run.info.started}});
            if (!run.info.note.empty()) fields.emplace_back("note", run.info.note);
            if (run.checkpointStep) fields.emplace_back("backup_step", *run.checkpointStep);
            fields.emplace_back("resumable", run.canResume);
            std::cout << jsonLine(fields) << '\n';
        }
    } else if (runs.empty()) {
        std::cout << "There are no runs in " << path.string() << " yet. `mantissa train` adds one.\n";
    } else {
        std::vector<Row> rows{
            {"Run", "Started", "Project", "Variant", "Policy", "Status", "Steps", "Skipped", "Result"}};
        std::ranges::transform(runs, std::back_inserter(rows), rowOf);
        printTable(rows);
    }
    return 0;
}

int renameRun(const Options& options) {
    Store store(requestedStore(options), Store::Access::Existing);
    store.rename(store.find(options.runs.front()), options.words.value_or(""));
    return 0;
}

int annotateRun(const Options& options) {
    Store store(requestedStore(options), Store::Access::Existing);
    const RunInfo run = store.summary(store.find(options.runs.front())).info;
    if (options.words) store.annotate(run.id, *options.words);
    if (!options.words && !run.note.empty()) std::cout << run.note << '\n';
    return 0;
}

int deleteRuns(const Options& options) {
    const Path path = requestedStore(options);
    std::vector<int64_t> ids;
    bool hasShrunk = false;
    {
        Store store(path, Store::Access::Existing);
        ids = requestedRuns(store, options);
        hasShrunk = store.remove(ids, options.onlyCheckpoints);
    }  // Closing it folds its journal back in.
    std::cout << "Deleted " << (options.onlyCheckpoints ? "the backups of " : "") << counted(std::ssize(ids), "run")
              << ". The store now takes " << describeBytes(static_cast<double>(std::filesystem::file_size(path)))
              << ".\n";
    if (!hasShrunk)
        std::cerr << "mantissa: the disk is too full to shrink the store. New runs reuse the space in it, and the next "
                     "delete tries again.\n";
    return 0;
}

int exportRuns(const Options& options) {
    if (options.format.empty() && ModelOutput::isNameForAModel(options.out)) {
        if (options.runs.size() > 1) refuse("a model is one run's. Name one RUN.");
        Store store(requestedStore(options), Store::Access::Existing);
        return saveStored(store, store.find(options.runs.front()), options.out) ? 0 : 1;
    }
    if (!options.format.empty() && !kExportFormats.find(options.format))
        refuse("--format is '{}', but must be one of: {}.", options.format, joined(kExportFormats.all()));
    const ExportFormat format = options.format.empty() ? exportFormatOf(options.out).value_or(ExportFormat::Csv)
                                                       : kExportFormats.parse(options.format);
    const LogTable table = within("--table", [&] { return kLogTables.parse(options.table); });
    if (table != LogTable::Steps && format != ExportFormat::Csv && format != ExportFormat::JsonLines)
        refuse("--table is for --format csv and jsonl.");
    const auto application = format == ExportFormat::Pdf ? makeHeadlessApplication() : nullptr;
    Store store(requestedStore(options), Store::Access::Existing);
    const auto stopIfAsked = [cancelled = cancelledBySignals()](double) {
        if (cancelled()) throw std::runtime_error("the export was stopped.");
    };
    mantissa::exportRuns({store, requestedRuns(store, options), stopIfAsked}, format, table, options.out);
    return 0;
}

}  // namespace mantissa::cli
