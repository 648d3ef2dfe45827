// The commands that manage stored runs: runs, rename, note and delete.

#include <algorithm>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/print_text.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

struct RunsOptions {
    StoreOptions store;
    bool json = false;
    std::optional<std::string> copyTo;

    void declare(ArgumentParser& parser) {
        store.declare(parser);
        declareJson(parser, json);
        parser.option("--copy-to", "PATH", &copyTo, "Write the store as one whole file instead, to take elsewhere");
    }
};

Row runTableRow(const RunLog& run) {
    std::string result = "-";
    if (!run.validations.empty()) {
        const Metric& metric = headlineMetric(run.validations.back());
        result = fmt::format("{} {:.4g}", metric.name(), metric.value);
    }
    return {std::to_string(run.info.id),
            run.info.started,
            run.info.title,
            run.info.name.empty() ? run.info.variant : fmt::format("{} ({})", run.info.name, run.info.variant),
            run.info.describePolicy(),
            kFrameworks.of(run.info.policy.framework),
            kRunStatuses.of(run.totals.status),
            std::to_string(run.totals.steps),
            std::to_string(run.totals.skippedSteps),
            result,
            kSafeties.of(verdictOn(run).safety)};
}

int listRuns(const RunsOptions& options) {
    const Path path = options.store.path();
    if (options.copyTo) {
        Store(path, Store::Access::Existing).copyTo(*options.copyTo);
        return 0;
    }
    std::error_code ignored;
    const bool neverUsed = !options.store.given && !std::filesystem::exists(path, ignored);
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
        std::vector<Row> rows{{"Run", "Started", "Project", "Variant", "Policy", "Framework", "Status", "Steps",
                               "Skipped", "Result", "Safety"}};
        std::ranges::transform(runs, std::back_inserter(rows), runTableRow);
        printTable(rows);
    }
    return 0;
}

struct RenameOptions {
    RunOptions run;
    std::string name;

    void declare(ArgumentParser& parser) {
        run.declare(parser);
        parser.positional("NAME", &name, "An empty one takes its name away").required();
    }
};

int renameRun(const RenameOptions& options) {
    Store store = options.run.store.openExisting();
    store.rename(store.find(options.run.reference), options.name);
    return 0;
}

struct NoteOptions {
    RunOptions run;
    std::optional<std::string> text;

    void declare(ArgumentParser& parser) {
        run.declare(parser);
        parser.positional("TEXT", &text, "It replaces any earlier note");
    }
};

int annotateRun(const NoteOptions& options) {
    Store store = options.run.store.openExisting();
    const RunInfo run = store.summary(store.find(options.run.reference)).info;
    if (options.text) store.annotate(run.id, *options.text);
    if (!options.text && !run.note.empty()) std::cout << run.note << '\n';
    return 0;
}

struct DeleteOptions {
    RunListOptions runs;
    bool onlyCheckpoints = false;

    void declare(ArgumentParser& parser) {
        runs.declare(parser);
        parser.flag("--backups", &onlyCheckpoints, "Delete only their backups and checkpoints, and keep their logs");
    }
};

int deleteRuns(const DeleteOptions& options) {
    const Path path = options.runs.store.path();
    std::vector<int64_t> ids;
    bool hasShrunk = false;
    {
        Store store(path, Store::Access::Existing);
        ids = options.runs.idsIn(store);
        hasShrunk = store.remove(ids, options.onlyCheckpoints);
    }  // Closing the store merges its write-ahead log into the file, whose size is then final.
    std::cout << "Deleted " << (options.onlyCheckpoints ? "the backups of " : "") << counted(std::ssize(ids), "run")
              << ". The store now takes " << describeBytes(static_cast<double>(std::filesystem::file_size(path)))
              << ".\n";
    if (!hasShrunk)
        std::cerr << "mantissa: the disk is too full to shrink the store. New runs reuse the space in it, and the next "
                     "delete tries again.\n";
    return 0;
}

}  // namespace

Command runsCommand() {
    return makeCommand("runs", "List the store's runs", listRuns);
}

Command renameCommand() {
    return makeCommand("rename", "Give a run a name", renameRun);
}

Command noteCommand() {
    return makeCommand("note", "Write a note on a run, or print it", annotateRun);
}

Command deleteCommand() {
    return makeCommand("delete", "Delete runs, and give their space back to the disk", deleteRuns);
}

}  // namespace mantissa::cli
