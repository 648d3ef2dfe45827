#include "app/window/live_runs.h"

namespace mantissa {

void LiveRuns::addJob() {
    const size_t index = jobs_.size();
    RunSession* const session = jobs_.emplace_back(Job{std::make_unique<RunSession>()}).session.get();
    session->setThrottled(isThrottled_);
    connect(session, &RunSession::started, this, [this, index](const LoadedRuns& runs) {
        jobs_[index].firstRun = index == 0 ? 0 : page_.runs().size();
        jobs_[index].runs = runs->size();
        Q_EMIT started(*runs);
        index == 0 ? page_.showRuns(std::move(*runs)) : page_.addRuns(std::move(*runs));
        Q_EMIT advanced();
    });
    connect(session, &RunSession::recorded, this, [this, index](const std::vector<Record>& records) {
        page_.append(records, jobs_[index].firstRun);
        Q_EMIT advanced();
    });
    if (index == 0) connect(session, &RunSession::textModelTrained, this, &LiveRuns::textModelTrained);
    connect(session, &RunSession::failed, this, &LiveRuns::failed);
    connect(session, &RunSession::stateChanged, this, &LiveRuns::updateState);
}

void LiveRuns::start(TrainingRequest request, bool singleStep) {
    size_t index = state_ == RunState::Idle ? 0 : 1;
    while (index < jobs_.size() && jobs_[index].session->state() != RunState::Idle) ++index;
    if (index == jobs_.size()) addJob();
    if (index > 0) {
        // A second team of threads would fight the experiment's for the cores.
        request.waitsItsTurn = false;
        request.backend.threads = 1;
    }
    jobs_[index].runs = 0;
    jobs_[index].session->start(std::move(request), singleStep);
}

void LiveRuns::forEachSession(void (RunSession::*command)()) {
    for (const Job& job : jobs_) {
        const RunState state = job.session->state();
        if (state == RunState::Running || state == RunState::Paused) std::invoke(command, job.session);
    }
}

void LiveRuns::setThrottled(bool throttled) {
    isThrottled_ = throttled;
    for (const Job& job : jobs_) job.session->setThrottled(throttled);
}

bool LiveRuns::fixInPlace(size_t run, const std::string& layer) {
    const auto job = std::ranges::find_if(jobs_, [run](const Job& each) {
        return each.session->state() != RunState::Idle && run >= each.firstRun && run < each.firstRun + each.runs;
    });
    if (job == jobs_.end()) return false;
    job->session->change({.layersToFix = {{run - job->firstRun, layer}}});
    resume();
    return true;
}

void LiveRuns::updateState() {
    RunState state = RunState::Idle;
    for (const RunState each : {RunState::Stopping, RunState::Paused, RunState::Running}) {
        if (std::ranges::any_of(jobs_, [each](const Job& job) { return job.session->state() == each; })) state = each;
    }
    if (std::exchange(state_, state) != state) Q_EMIT stateChanged(state);
}

}  // namespace mantissa
