#include "app/jobs/sweep_job.h"

#include <ranges>

#include "app/jobs/run_fingerprint.h"
#include "engine/data/data_digest.h"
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

}  // namespace

std::vector<int64_t> runSweep(const std::vector<Project>& experiments, const TrainingRequest& base,
                              const std::function<void(const SweepProgress&)>& report) {
    std::vector<std::vector<int64_t>> ids = findReusableRuns(experiments, base);
    SweepProgress progress;
    for (const int64_t id : std::views::join(ids)) {
        ++progress.runs;
        progress.reused += id == 0 ? 0 : 1;
    }
    report(progress);
    const auto isCancelled = [&] { return base.cancelled && base.cancelled(); };
    for (size_t i = 0; i < experiments.size() && !isCancelled(); ++i) {
        TrainingRequest request = base;
        request.project = experiments[i];
        request.checkpoints.whenEnded = false;  // Hundreds of final checkpoints would fill the disk.
        request.project.variants.clear();
        std::vector<std::string> names;
        for (size_t variant = 0; variant < ids[i].size(); ++variant) {
            if (ids[i][variant] == 0)
                names.push_back(request.project.variants.emplace_back(experiments[i].variants[variant]).name);
        }
        if (names.empty()) continue;
        progress.activity = fmt::format("Seed {}: {}", experiments[i].training.seed, joined(names, "; "));
        report(progress);
        const double before = progress.fractionDone, fraction = static_cast<double>(names.size()) /
                                                                static_cast<double>(progress.runs - progress.reused);
        TrainingJob job(std::move(request));
        RunControl control(base.cancelled);
        job.run(control, [&](const Record& record) {
            const auto* const step = std::get_if<StepRecord>(&record.body);
            if (step == nullptr) return;
            progress.fractionDone = before + fraction * static_cast<double>(step->step) /
                                                 static_cast<double>(job.runs().front().info.plannedSteps);
            report(progress);
        });
        job.finish();
        progress.fractionDone = before + fraction;
        if (isCancelled()) break;
        for (const RunLog& run : job.runs()) *std::ranges::find(ids[i], 0) = run.info.id;
    }
    std::vector<int64_t> all;
    std::ranges::copy_if(std::views::join(ids), std::back_inserter(all), [](int64_t id) { return id != 0; });
    return all;
}

}  // namespace mantissa
