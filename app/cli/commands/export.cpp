#include "app/cli/commands/commands.h"
#include "app/cli/offscreen_qt.h"
#include "app/cli/options/store_options.h"
#include "app/cli/save_model.h"
#include "app/cli/signals.h"
#include "app/jobs/model_saver.h"
#include "app/reports/export_runs.h"

namespace mantissa::cli {
namespace {

struct ExportOptions {
    RunListOptions runs;
    std::string format;
    std::string table = "steps";
    std::string out;

    void declare(ArgumentParser& parser) {
        runs.declare(parser);
        parser.option("--format", "FORMAT", &format,
                      "csv, jsonl, tensorboard, html or pdf. Default: as --out is named, else csv");
        parser.option("--table", "NAME", &table, "For csv and jsonl: steps, probes or events. Default: steps");
        parser
            .option("--out", "PATH", &out,
                    "The file to write, or for tensorboard the folder. A .mantissa, .keras or .npz file gets the run's "
                    "model")
            .required();
    }
};

int runExport(const ExportOptions& options) {
    if (options.format.empty() && ModelSaver::hasModelExtension(options.out)) {
        if (options.runs.references.size() > 1) refuse("a model is one run's. Name one RUN.");
        Store store = options.runs.store.openExisting();
        return saveStoredModel(store, store.find(options.runs.references.front()), options.out) ? 0 : 1;
    }
    if (!options.format.empty() && !kExportFormats.find(options.format))
        refuse("--format is '{}', but must be one of: {}.", options.format, joined(kExportFormats.all()));
    const ExportFormat format = options.format.empty() ? exportFormatOf(options.out).value_or(ExportFormat::Csv)
                                                       : kExportFormats.parse(options.format);
    const LogTable table = within("--table", [&] { return kLogTables.parse(options.table); });
    if (table != LogTable::Steps && format != ExportFormat::Csv && format != ExportFormat::JsonLines)
        refuse("--table is for --format csv and jsonl.");
    const auto application = format == ExportFormat::Pdf ? makeHeadlessApplication() : nullptr;
    Store store = options.runs.store.openExisting();
    const auto throwIfCancelled = [cancelled = cancelOnSignals()](double) {
        if (cancelled()) throw std::runtime_error("the export was stopped.");
    };
    exportRuns({store, options.runs.idsIn(store), throwIfCancelled}, format, table, options.out);
    return 0;
}

}  // namespace

Command exportCommand() {
    return makeCommand("export", "Write runs' logs, their plots, a report or a trained model", runExport);
}

}  // namespace mantissa::cli
