#include "app/window/stored_runs.h"

#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/runs/store/run_inputs.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

std::vector<RunLog> runsIn(const Path& store) {
    std::error_code ignored;
    const bool exists = std::filesystem::file_size(store, ignored) > 0 && !ignored;
    return exists ? Store(store, Store::Access::Existing).list() : std::vector<RunLog>{};
}

std::string stateOf(const std::vector<RunLog>& runs) {
    std::string state;
    for (const RunLog& run : runs)
        state += fmt::format("{}{}{}{}{}{}\n", run.info.id, kRunStatuses.of(run.tally.status), run.tally.steps,
                             run.info.label(), run.checkpointStep.value_or(-1), run.info.note);
    return state;
}

}  // namespace

bool isStoreFile(const Path& path) {
    const std::string extension = extensionOf(path);
    return extension == ".sqlite" || extension == ".sqlite3" || extension == ".db";
}

void StoredRuns::open(const Path& store) {
    disk_.run([this, store] {
        return [this, store, runs = Store(store, Store::Access::Existing).list()] {
            listing_.cancel();
            store_ = store;
            Q_EMIT opened();
            announce(runs);
        };
    });
}

void StoredRuns::list() {
    listing_.cancel();
    disk_.run([this, path = store_] {
        return [this, path, runs = runsIn(path)] {
            if (path == store_) announce(runs);
        };
    });
}

void StoredRuns::listQuietly() {
    if (listing_.isBusy()) return;
    listing_.start([this, path = store_](const Cancelled&) {
        return [this, runs = runsIn(path)] {
            if (stateOf(runs) != lastListed_) announce(runs);
        };
    });
}

void StoredRuns::announce(const std::vector<RunLog>& runs) {
    lastListed_ = stateOf(runs);
    Q_EMIT listed(runs);
}

void StoredRuns::load(const std::vector<int64_t>& ids) {
    disk_.run([this, path = store_, ids] {
        Store store(path, Store::Access::Existing);
        const auto runs = std::make_shared<std::vector<RunLog>>();
        runs->reserve(ids.size());
        for (const int64_t id : ids) runs->push_back(store.load(id));
        return [this, runs] { Q_EMIT loaded(runs); };
    });
}

void StoredRuns::edit(const RunInfo& run) {
    disk_.run([this, path = store_, run] {
        Store store(path, Store::Access::Existing);
        store.rename(run.id, run.name);
        store.annotate(run.id, run.note);
        return [this] { list(); };
    });
}

void StoredRuns::remove(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    disk_.run([this, path = store_, ids, onlyCheckpoints] {
        Store(path, Store::Access::Existing).remove(ids, onlyCheckpoints);
        return [this, ids, onlyCheckpoints] {
            Q_EMIT removed(ids, onlyCheckpoints);
            list();
        };
    });
}

std::function<Project()> StoredRuns::projectLoader(int64_t id) const {
    return [path = store_, id] {
        Store store(path, Store::Access::Existing);
        Project project = parseProject(store.projectOf(id), {});
        project.openedFrom = inputFilesOf(store, id);
        loadWeights(project);
        if (project.weights->empty()) project.dropAllWeights();  // And with them the coding that the run settled.
        return project;
    };
}

}  // namespace mantissa
