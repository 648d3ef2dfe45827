#include "app/window/compare_controller.h"

#include "app/jobs/advise_and_profile.h"
#include "app/jobs/sweep_job.h"
#include "engine/io/project/project_json.h"
#include "engine/support/timing.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// The first run's project, with the variants of all the runs of that model. It has no weights: profiling needs none.
Project projectToProfile(const Path& path, const std::vector<int64_t>& ids) {
    Store store(path, Store::Access::Existing);
    store.summary(ids.front()).info.requireModel();
    Project project = parseProject(store.readProjectJson(ids.front()), {});
    project.weightsPath.clear();
    for (const int64_t id : ids) {
        const Project other = parseProject(store.readProjectJson(id), {});
        const bool isNew =
            std::ranges::count(project.variants, other.variants.front().policies, &Variant::policies) == 0;
        if (isNew && other.graph == project.graph && project.variants.size() < kMaxVariants)
            project.variants.push_back(other.variants.front());
    }
    return project;
}

/// The first group's project, with a variant for each group of that model. A changed run has its last policies.
Project projectOfGroups(Store& store, const Comparison& comparison) {
    Project project;
    for (const SeedGroup& group : comparison.groups) {
        if (group.isTwin || project.variants.size() == kMaxVariants) break;
        const RunLog& run = comparison.firstRunOf(group);
        Project own = parseProject(store.readProjectJson(run.info.id), {});
        Variant variant{group.name, own.variants.front().policies};
        for (const EventRecord& event : run.events) {
            if (event.change && event.change->policies) variant.policies = *event.change->policies;
        }
        if (project.variants.empty()) project = {.graph = own.graph, .training = own.training, .offsets = own.offsets};
        if (own.graph == project.graph) project.variants.push_back(std::move(variant));
    }
    return project;
}

}  // namespace

CompareController::CompareController(ComparePage& page, Path store, std::function<TrainingRequest()> request,
                                     std::function<BackendChoice()> backend)
    : page_(page), store_(std::move(store)), request_(std::move(request)), backend_(std::move(backend)) {
    JobBar &sweepBar = page.picker().sweepBar(), &profileBar = page.profileBar();
    const auto reload = [this] {
        isStale_ = true;
        load();
    };
    connect(&page.picker(), &RunPicker::chosenChanged, this, reload);
    connect(&page, &ComparePage::toleranceChanged, this, reload);
    connect(&page, &ComparePage::shown, this, &CompareController::load);
    connect(&loadJob_, &BackgroundJob::failed, this,
            [this](const std::string& error) { Q_EMIT failed(asSentence(error)); });
    connect(&sweepBar, &JobBar::startRequested, this, &CompareController::sweep);
    connect(&profileBar, &JobBar::startRequested, this, &CompareController::profile);
    sweepJob_.connectTo(sweepBar, tr("Stopped. Sweep again for the rest."));
    profileJob_.connectTo(profileBar, {});
    connect(&sweepBar, &JobBar::cancelRequested, this, &CompareController::storeChanged);
    connect(&sweepBar, &JobBar::cancelRequested, this, [this] { Q_EMIT sweepEnded({}); });
    connect(&sweepJob_, &BackgroundJob::failed, this, [this] { Q_EMIT sweepEnded({}); });
}

void CompareController::load() {
    if (!page_.isVisible() || !std::exchange(isStale_, false)) return;
    profileJob_.cancel();
    loadJob_.cancel();
    if (page_.picker().chosen().empty()) return page_.showComparison(nullptr);
    loadJob_.start([this, path = store_, ids = page_.picker().chosen(),
                    tolerance = page_.tolerance()](const Cancelled& cancelled) {
        Store store(path, Store::Access::Existing);
        std::vector<ComparedRun> runs;
        for (size_t i = 0; i < ids.size() && !cancelled(); ++i) runs.push_back(ComparedRun::load(store, ids[i]));
        const auto comparison = std::make_shared<const Comparison>(std::move(runs), tolerance);
        return [this, comparison, model = projectOfGroups(store, *comparison)] {
            page_.showComparison(comparison, model);
        };
    });
}

void CompareController::sweep() {
    constexpr double kMillisecondsBetweenReports = 100;
    JobBar& bar = page_.picker().sweepBar();
    TrainingRequest baseRequest;
    std::vector<SweepParameter> variations;
    const std::optional<std::string> error = whyRefused([&] {
        baseRequest = request_();
        if (const std::string text = page_.picker().variation(); !text.empty())
            variations.push_back(SweepParameter::parse(text));
    });
    if (error) return bar.showIdle(asSentence(*error), true);
    bar.showProgress(tr("Starting…"));
    sweepJob_.start([this, &bar, baseRequest, variations, seeds = page_.picker().seeds()](const Cancelled& cancelled) {
        TrainingRequest request = baseRequest;
        request.cancelled = cancelled;
        SweepProgress last;
        double reportedAt = 0;
        const std::vector<int64_t> ids =
            runSweep(planSweep(baseRequest.project, variations, seeds), request, [&](const SweepProgress& now) {
                const bool isNew = std::exchange(last, now).activity != now.activity;
                if (!isNew && nowInMilliseconds() < reportedAt + kMillisecondsBetweenReports) return;
                reportedAt = nowInMilliseconds();
                sweepJob_.post(cancelled, [&bar, now] { bar.showProgress(qs(now.activity), now.fractionDone); });
            });
        return [this, &bar, ids, last] {
            const QString reused = last.reused == 0 ? "" : tr(", %1 of them from the store").arg(last.reused);
            bar.showIdle(tr("Done: %1%2.").arg(qs(counted(last.runs, "run")), reused));
            Q_EMIT storeChanged();
            page_.picker().choose(ids);
            Q_EMIT sweepEnded(ids);
        };
    });
}

void CompareController::profile() {
    if (page_.picker().chosen().empty()) return page_.profileBar().showIdle(tr("Tick a run first."), true);
    page_.profileBar().showProgress(tr("Measuring, once no run is using the processor…"));
    profileJob_.start(
        [this, path = store_, ids = page_.picker().chosen(), backend = backend_()](const Cancelled& cancelled) {
            return [this, profiles = profileProject(projectToProfile(path, ids), backend, cancelled)] {
                page_.showProfiles(profiles);
            };
        });
}

}  // namespace mantissa
