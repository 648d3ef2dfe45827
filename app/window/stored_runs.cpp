#include "app/window/stored_runs.h"

#include "app/window/project_files.h"
#include "engine/files/project_file.h"
#include "engine/files/project_json.h"
#include "engine/store/run_export.h"
#include "engine/store/store.h"

namespace mantissa {
namespace {

std::vector<RunLog> readRuns(const Path& path, const std::vector<int64_t>& ids) {
    Store store(path, Store::Access::Existing);
    std::vector<RunLog> runs;
    runs.reserve(ids.size());
    for (const int64_t id : ids) runs.push_back(store.load(id));
    return runs;
}

}  // namespace

void StoredRuns::list() {
    disk_.run([this, path = store_] {
        std::error_code ignored;
        const bool exists = std::filesystem::file_size(path, ignored) > 0 && !ignored;
        return [this, runs = exists ? Store(path, Store::Access::Existing).list() : std::vector<RunLog>{}] {
            Q_EMIT listed(runs);
        };
    });
}

void StoredRuns::load(const std::vector<int64_t>& ids) {
    disk_.run([this, path = store_, ids] { return [this, runs = readRuns(path, ids)] { Q_EMIT loaded(runs); }; });
}

void StoredRuns::exportCsv(const std::vector<int64_t>& ids) {
    if (!ids.empty()) exportCsv(ids.front(), [path = store_, ids] { return readRuns(path, ids); });
}

void StoredRuns::exportCsv(const std::vector<RunLog>& runs) {
    if (!runs.empty()) exportCsv(runs.front().info.id, [runs] { return runs; });
}

void StoredRuns::exportCsv(int64_t firstId, const std::function<std::vector<RunLog>()>& read) {
    const Path out =
        askWhereToSave(window_, tr("Export CSV"), tr("CSV (*.csv)"), QString("run-%1").arg(firstId), "csv");
    if (out.empty()) return;
    disk_.run([this, out, read] {
        const std::string table = runsAsCsv(read());
        within(out.string(), [&] { saveFile(out, table); });
        return [this, out] { Q_EMIT exported(toString(out)); };
    });
}

std::function<Project()> StoredRuns::projectLoader(int64_t id) const {
    return [path = store_, id] {
        Project project = parseProject(Store(path, Store::Access::Existing).projectOf(id), {});
        loadWeights(project);
        return project;
    };
}

}  // namespace mantissa
