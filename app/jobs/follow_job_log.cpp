#include "app/jobs/follow_job_log.h"

#include <algorithm>
#include <thread>

#include "engine/runs/store/store.h"
#include "engine/runs/watched/job_log.h"
#include "engine/runs/watched/watched_run.h"
#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

constexpr std::chrono::milliseconds kPollInterval{250};

/// Writes one job's records to its run, and leaves out those that an earlier reading has stored.
class WatchedRunWriter {
public:
    WatchedRunWriter(Store& store, const JobHeader& header, std::vector<std::string> files,
                     const FollowRequest& request)
        : store_(store), request_(request), run_(header), lock_(store.path()) {
        RunInfo info = run_.info();
        const std::vector<RunLog> all = store.list();
        const auto found =
            std::ranges::find(all, info.fingerprint, [](const RunLog& run) { return run.info.fingerprint; });
        if (found == all.end()) {
            const LaunchSettings launch{.twin = false, .inputs = std::move(files)};
            store.begin(info, run_.projectJson(), run_.machineJson(), Store::Resumable{launch, lock_});
            id_ = info.id;
            return;
        }
        id_ = found->info.id;
        isOurs_ = found->totals.status == RunStatus::Interrupted && lock_.tryLock(id_);
        if (isOurs_) stored_ = store.loadFrom(id_, store.summary(id_).totals.steps);
    }

    int64_t id() const { return id_; }

    void add(const LogEntry& entry) {
        if (!isOurs_) return;
        const auto queue = [&](const Record& record) {
            if (!isStored(record)) waiting_.push_back(record);
        };
        std::visit(Overloaded{[&](const LoggedStep& step) { std::ranges::for_each(run_.add(step), queue); },
                              [&](const ValidationRecord& validation) { queue(run_.add(validation)); },
                              [&](const JobNotice& notice) { queue(run_.add(notice)); },
                              [&](const JobEnd& end) { write(end); }, [](const JobHeader&) {}},
                   entry);
        constexpr size_t kRecordsPerWrite = 4096;
        const bool hasProbe = std::holds_alternative<LoggedStep>(entry) && std::get<LoggedStep>(entry).probe;
        if (hasProbe || waiting_.size() >= kRecordsPerWrite) flush();
    }

    void flush() {
        if (!waiting_.empty()) write({RunStatus::Running});
    }

private:
    /// Steps are stored whole, but a validation or a notice may have come after the last step was.
    bool isStored(const Record& record) const {
        const int64_t last = stored_.totals.steps;
        if (const auto* const step = std::get_if<StepRecord>(&record.body)) return step->step <= last;
        if (const auto* const probe = std::get_if<ProbeRecord>(&record.body)) return probe->step <= last;
        if (const auto* const validation = std::get_if<ValidationRecord>(&record.body))
            return validation->step < last || (validation->step == last && !stored_.validations.empty());
        const auto& event = std::get<EventRecord>(record.body);
        return event.step < last ||
               (event.step == last && std::ranges::count(stored_.events, event.message, &EventRecord::message) > 0);
    }

    void write(const JobEnd& end) {
        // A copy of the log that is shorter than what the store has must not set the run back.
        if (run_.steps() < stored_.totals.steps) return;
        waiting_.emplace_back().body = run_.totals(end);
        const std::vector<Record> records = std::exchange(waiting_, {});
        store_.append({id_}, records);
        for (const Record& record : records) {
            if (const auto* const event = std::get_if<EventRecord>(&record.body); event != nullptr && request_.onEvent)
                request_.onEvent(*event);
        }
    }

    Store& store_;
    const FollowRequest& request_;
    WatchedRun run_;
    RunLock lock_;
    int64_t id_ = 0;
    /// False if the run has ended, or another process is following it.
    bool isOurs_ = true;
    RunLog stored_{};  // What an earlier reading stored at its last step.
    std::vector<Record> waiting_;
};

}  // namespace

std::vector<int64_t> followJobLog(const FollowRequest& request) {
    JobLog log(request.log, request.job);
    Store store(request.store, Store::Access::CreateIfMissing);
    std::vector<int64_t> runs;
    std::optional<WatchedRunWriter> writer;
    for (bool isComplete = !request.mayGrow;;) {
        std::optional<LogEntry> entry;
        try {
            entry = log.next(isComplete);
        } catch (const InputError&) {
            if (writer) writer->add(JobEnd{});
            throw;
        }
        if (!entry) {
            if (isComplete || (!writer && !runs.empty())) return runs;
            if (writer) writer->flush();
            isComplete = !request.mayGrow();
            if (!isComplete) std::this_thread::sleep_for(kPollInterval);
        } else if (const auto* const header = std::get_if<JobHeader>(&*entry)) {
            runs.push_back(writer.emplace(store, *header, log.files(), request).id());
            if (request.onRun) request.onRun(runs.back());
        } else if (writer) {
            writer->add(*entry);
            if (std::holds_alternative<JobEnd>(*entry)) writer.reset();
        }
    }
}

}  // namespace mantissa
