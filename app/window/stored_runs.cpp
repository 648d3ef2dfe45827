#include "app/window/stored_runs.h"

#include "app/jobs/follow_job_log.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/runs/store/run_inputs.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

std::vector<RunLog> listRunsIfAny(const Path& store) {
    std::error_code ignored;
    const bool exists = std::filesystem::file_size(store, ignored) > 0 && !ignored;
    return exists ? Store(store, Store::Access::Existing).list() : std::vector<RunLog>{};
}

/// A string that changes whenever the list of runs needs redrawing.
std::string listSignature(const std::vector<RunLog>& runs) {
    std::string signature;
    for (const RunLog& run : runs)
        signature += fmt::format("{} {} {} {} {} {}\n", run.info.id, kRunStatuses.of(run.totals.status),
                                 run.totals.steps, run.info.label(), run.checkpointStep.value_or(-1), run.info.note);
    return signature;
}

}  // namespace

bool isStoreFile(const Path& path) {
    return hasExtensionOf(FileKind::Store, path);
}

StoredRuns::StoredRuns(Path store, DiskWorker& disk) : path_(std::move(store)), disk_(disk) {
    connect(&logJob_, &BackgroundJob::failed, this, &StoredRuns::logFailed);
}

void StoredRuns::followLog(const Path& log) {
    logJob_.start([this, log, path = path_](const Cancelled& cancelled) {
        int64_t latest = 0, shown = 0;
        const auto showLatest = [&] {
            if (std::exchange(shown, latest) != latest) logJob_.post(cancelled, [this, id = latest] { load({id}); });
            return !cancelled();
        };
        followJobLog({.log = log, .store = path, .mayGrow = showLatest, .onRun = [&](int64_t id) { latest = id; }});
        showLatest();
        return [this] { list(); };
    });
}

void StoredRuns::open(const Path& store) {
    disk_.run([this, store] {
        return [this, store, runs = Store(store, Store::Access::Existing).list()] {
            pollJob_.cancel();
            logJob_.cancel();
            path_ = store;
            Q_EMIT opened();
            emitListed(runs);
        };
    });
}

void StoredRuns::list() {
    pollJob_.cancel();
    disk_.run([this, path = path_] {
        return [this, path, runs = listRunsIfAny(path)] {
            if (path == path_) emitListed(runs);
        };
    });
}

void StoredRuns::poll() {
    if (pollJob_.isBusy()) return;
    pollJob_.start([this, path = path_](const Cancelled&) {
        return [this, runs = listRunsIfAny(path)] {
            if (listSignature(runs) != lastSignature_) emitListed(runs);
        };
    });
}

void StoredRuns::emitListed(const std::vector<RunLog>& runs) {
    lastSignature_ = listSignature(runs);
    Q_EMIT listed(runs);
}

void StoredRuns::load(const std::vector<int64_t>& ids) {
    disk_.run([this, path = path_, ids] {
        Store store(path, Store::Access::Existing);
        const auto runs = std::make_shared<std::vector<RunLog>>();
        runs->reserve(ids.size());
        for (const int64_t id : ids) runs->push_back(store.load(id));
        return [this, runs] { Q_EMIT loaded(runs); };
    });
}

void StoredRuns::setNameAndNote(const RunInfo& run) {
    disk_.run([this, path = path_, run] {
        Store store(path, Store::Access::Existing);
        store.rename(run.id, run.name);
        store.annotate(run.id, run.note);
        return [this] { list(); };
    });
}

void StoredRuns::remove(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    disk_.run([this, path = path_, ids, onlyCheckpoints] {
        Store(path, Store::Access::Existing).remove(ids, onlyCheckpoints);
        return [this, ids, onlyCheckpoints] {
            Q_EMIT removed(ids, onlyCheckpoints);
            list();
        };
    });
}

std::function<Project()> StoredRuns::projectLoader(int64_t id) const {
    return [path = path_, id] {
        Store store(path, Store::Access::Existing);
        store.summary(id).info.requireModel();
        Project project = parseProject(store.readProjectJson(id), {});
        project.openedFrom = inputFilesOf(store, id);
        loadWeights(project);
        // This also drops the preprocessing that the run fitted to its data.
        if (project.weights->empty()) project.dropAllWeights();
        return project;
    };
}

}  // namespace mantissa
