#include <algorithm>
#include <iomanip>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "engine/store/run_export.h"
#include "engine/store/store.h"

namespace mantissa::cli {
namespace {

Row rowOf(const RunLog& run) {
    std::string result = "-";
    if (!run.validations.empty()) {
        const Metric& metric = headlineMetric(run.validations.back());
        result = text(metric.name, ' ', std::setprecision(4), metric.value);
    }
    return {text(run.info.id),
            run.info.started,
            run.info.title,
            run.info.variant,
            run.info.policy,
            kRunStatuses.of(run.tally.status),
            text(run.tally.steps),
            text(run.tally.skippedSteps),
            result};
}

}  // namespace

int listRuns(const Options& options) {
    const Path path = requestedStore(options);
    std::error_code ignored;
    const bool neverUsed = !options.store && !std::filesystem::exists(path, ignored);
    const std::vector<RunLog> runs = neverUsed ? std::vector<RunLog>{} : Store(path, Store::Access::Existing).list();
    if (options.json) {
        for (const RunLog& run : runs) {
            JsonFields fields = summaryFields(run);
            fields.insert(fields.end(), {{"title", run.info.title}, {"started", run.info.started}});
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

int exportRuns(const Options& options) {
    if (options.format != "csv" && options.format != "jsonl")
        refuse("--format is '", options.format, "', but must be csv or jsonl.");
    const Path path = requestedStore(options);
    Store store(path, Store::Access::Existing);
    requireOutput(options.out, {path});
    std::vector<RunLog> runs;
    for (const int64_t id : requestedRuns(store, options)) runs.push_back(store.load(id));
    within(options.out,
           [&] { saveFile(options.out, options.format == "csv" ? runsAsCsv(runs) : runsAsJsonLines(runs)); });
    return 0;
}

}  // namespace mantissa::cli
