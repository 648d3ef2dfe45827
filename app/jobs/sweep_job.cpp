#include "app/jobs/sweep_job.h"

#include <future>
#include <mutex>
#include <ranges>

#include "app/jobs/run_fingerprint.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/data/data_digest.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/runs/run_verdict.h"

namespace mantissa {
namespace {

/// Whether a stored run can be reused. A run that failed by overflowing would fail again, so it counts. One that ran
/// out of memory or was stopped does not.
bool isReusable(const RunLog& run) {
    return run.totals.status == RunStatus::Finished ||
           (run.totals.status == RunStatus::Failed && !evidenceOf(run).failure.empty());
}

/// Returns the id of a reusable stored run for each [experiment][variant], or 0 where there is none.
std::vector<std::vector<int64_t>> findReusableRuns(const std::vector<Project>& experiments,
                                                   const TrainingRequest& base) {
    Store store(base.store, Store::Access::CreateIfMissing);
    const std::vector<RunLog> stored = store.list();
    const std::string backend = makeUncheckedBackend(base.backend)->info().name;
    std::vector<std::vector<int64_t>> ids;
    std::vector<std::pair<DataSpec, std::string>> digests;
    for (const Project& experiment : experiments) {
        auto digest = std::ranges::find(digests, experiment.data, &std::pair<DataSpec, std::string>::first);
        if (digest == digests.end())
            digest = digests.emplace(digest, experiment.data, digestOfData(experiment.data, base.cancelled));
        ids.emplace_back();
        for (const Variant& variant : experiment.variants) {
            const std::string fingerprint = runFingerprint(experiment, variant, digest->second);
            const auto found = std::ranges::find_if(stored, [&](const RunLog& run) {
                return run.info.fingerprint == fingerprint && run.info.backend == backend && isReusable(run) &&
                       (run.info.hasTwin || !base.twin) && !store.load(run.info.id).wasChanged();
            });
            ids.back().push_back(found == stored.end() ? 0 : found->info.id);
        }
    }
    return ids;
}

/// Returns how many experiments may train side by side. A small model leaves cores idle between its operations.
int countLanes(const std::vector<Project>& experiments, const TrainingRequest& base) {
    constexpr double kSmallBytes = 64 << 20;
    const BackendInfo backend = makeUncheckedBackend(base.backend)->info();
    const auto isSmall = [](const Project& project) {
        const TrainingConfig& training = project.training;
        return training.replicas == 1 &&
               memoryUse(lower(project.graph, {}, {.training = true}), makeTask(project.graph, training).optimizer,
                         UpdateMode::Nearest, training.batchSize)
                       .total() <= kSmallBytes;
    };
    bool areSmall = false;
    // A model that has a mistake is refused by its job, in better words.
    whyRefused([&] { areSmall = std::ranges::all_of(experiments, isSmall); });
    return backend.name == "cpu" && areSmall ? std::stoi(backend.details.at("threads")) : 1;
}

/// Trains the experiments in order, on threads that each take the next one as they finish their last.
class Sweep {
public:
    Sweep(const std::vector<Project>& experiments, const TrainingRequest& base)
        : experiments_(experiments), base_(base), ids_(findReusableRuns(experiments, base)) {
        for (const int64_t id : std::views::join(ids_)) {
            ++progress_.runs;
            progress_.reused += id == 0 ? 0 : 1;
        }
    }

    std::vector<int64_t> run(const std::function<void(const SweepProgress&)>& report) {
        constexpr std::chrono::milliseconds kReportInterval{50};
        report(progress_);
        const std::unique_lock jobLock = acquireJobLock(base_.cancelled);
        std::vector<std::future<void>> lanes(std::min<size_t>(countLanes(experiments_, base_), experiments_.size()));
        for (std::future<void>& lane : lanes) lane = std::async(std::launch::async, &Sweep::runLane, this);
        for (std::future<void>& lane : lanes) {
            while (lane.wait_for(kReportInterval) != std::future_status::ready)
                std::ranges::for_each(takeReports(), std::cref(report));
        }
        std::ranges::for_each(takeReports(), std::cref(report));
        for (std::future<void>& lane : lanes) lane.get();
        std::vector<int64_t> all;
        std::ranges::copy_if(std::views::join(ids_), std::back_inserter(all), [](int64_t id) { return id != 0; });
        return all;
    }

private:
    bool mustStop() const { return hasFailed_ || (base_.cancelled && base_.cancelled()); }

    /// Returns a report for each experiment that has begun since the last call, or else one of how far it has come.
    std::vector<SweepProgress> takeReports() {
        const std::lock_guard lock(progressMutex_);
        return reports_.empty() ? std::vector{progress_} : std::exchange(reports_, {});
    }

    void runLane() try {
        shareCpuCores(running_);
        while (trainNext()) {
        }
    } catch (...) {
        hasFailed_ = true;
        throw;
    }

    /// Returns false if this lane has no more to do.
    bool trainNext() {
        // This is held until the runs have their ids, which keeps those in order.
        std::unique_lock starting(startMutex_);
        // Each job has its own copy of the data.
        if (next_ == experiments_.size() || mustStop() || (running_ > 0 && freeBytesOnHost() < freeAtStart_ / 2))
            return false;
        const size_t index = next_++;
        TrainingRequest request = requestFor(index);
        if (request.project.variants.empty()) return true;
        const double fraction = announce(request.project);
        TrainingJob job(std::move(request));
        ++running_;
        starting.unlock();

        double done = 0;
        const auto advanceTo = [&](double now) {
            const std::lock_guard lock(progressMutex_);
            progress_.fractionDone =
                std::min(1.0, progress_.fractionDone + fraction * (now - std::exchange(done, now)));
        };
        RunControl control([this] { return mustStop(); });
        job.run(control, [&](const Record& record) {
            if (const auto* const step = std::get_if<StepRecord>(&record.body))
                advanceTo(static_cast<double>(step->step) / static_cast<double>(job.runs().front().info.plannedSteps));
        });
        --running_;
        job.finish();
        advanceTo(1);
        if (mustStop()) return false;
        for (const RunLog& run : job.runs()) *std::ranges::find(ids_[index], 0) = run.info.id;
        return true;
    }

    /// It has only the variants that the store lacks.
    TrainingRequest requestFor(size_t index) const {
        TrainingRequest request = base_;
        request.project = experiments_[index];
        request.checkpoints.whenEnded = false;  // Hundreds of final checkpoints would fill the disk.
        request.waitsItsTurn = false;
        request.project.variants.clear();
        for (size_t variant = 0; variant < ids_[index].size(); ++variant) {
            if (ids_[index][variant] == 0) request.project.variants.push_back(experiments_[index].variants[variant]);
        }
        return request;
    }

    /// Returns the project's fraction of the runs that are to be trained.
    double announce(const Project& project) {
        std::vector<std::string> names(project.variants.size());
        std::ranges::transform(project.variants, names.begin(), &Variant::name);
        const std::lock_guard lock(progressMutex_);
        progress_.activity = fmt::format("Seed {}: {}", project.training.seed, joined(names, "; "));
        reports_.push_back(progress_);
        return static_cast<double>(names.size()) / static_cast<double>(progress_.runs - progress_.reused);
    }

    const std::vector<Project>& experiments_;
    const TrainingRequest& base_;
    std::vector<std::vector<int64_t>> ids_;
    size_t freeAtStart_ = freeBytesOnHost();
    std::atomic<int> running_ = 0;
    std::atomic<bool> hasFailed_ = false;
    std::mutex startMutex_;  // It guards next_.
    size_t next_ = 0;
    std::mutex progressMutex_;  // It guards these two.
    SweepProgress progress_;
    std::vector<SweepProgress> reports_;
};

}  // namespace

std::vector<int64_t> runSweep(const std::vector<Project>& experiments, const TrainingRequest& base,
                              const std::function<void(const SweepProgress&)>& report) {
    return Sweep(experiments, base).run(report);
}

}  // namespace mantissa
