#include "app/window/run_follower.h"

#include "engine/runs/store/store.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// How much of a run the page already has. More validations, probes and events may still arrive for the last step, so
/// that step is read again, and the counts here say how many of its records to skip.
struct ReadPosition {
    int64_t id, step;
    size_t validations, probes, events;

    explicit ReadPosition(const RunLog& run)
        : id(run.info.id),
          step(run.totals.steps),
          validations(countAtLastStep(run.validations)),
          probes(countAtLastStep(run.probes)),
          events(countAtLastStep(run.events)) {}

    template <class Records>
    size_t countAtLastStep(const Records& records) const {
        return records.end() - std::ranges::lower_bound(records, step, {}, &Records::value_type::step);
    }

    void dropRecordsAlreadyRead(RunLog& run) const {
        const auto drop = [](auto& records, size_t count) {
            records.erase(records.begin(), records.begin() + std::min(count, records.size()));
        };
        drop(run.steps, step > 0 ? 1 : 0);
        drop(run.validations, validations);
        drop(run.probes, probes);
        drop(run.events, events);
    }
};

}  // namespace

RunFollower::RunFollower(TrainPage& page) : page_(page) {
    timer_.setInterval(400);
    connect(&timer_, &QTimer::timeout, this, &RunFollower::poll);
    connect(&readJob_, &BackgroundJob::failed, this, [this](const std::string& error) {
        stop();
        Q_EMIT page_.failed(asSentence(error));
    });
}

void RunFollower::follow(const Path& store) {
    stop();
    store_ = store;
    timer_.start();
}

void RunFollower::stop() {
    timer_.stop();
    readJob_.cancel();
}

void RunFollower::poll() {
    const auto mayContinue = [](const RunLog& run) {
        return run.totals.status != RunStatus::Finished && run.totals.status != RunStatus::Failed;
    };
    if (std::ranges::none_of(page_.runs(), mayContinue)) return stop();
    if (readJob_.isBusy()) return;
    const std::vector<ReadPosition> positions(page_.runs().begin(), page_.runs().end());
    readJob_.start([this, path = store_, positions](const Cancelled&) -> BackgroundJob::Callback {
        Store store(path, Store::Access::Existing);
        const auto runs = std::make_shared<std::vector<RunLog>>();
        bool wasRewound = false;  // A resumed run goes back to its last checkpoint.
        for (const ReadPosition& position : positions) {
            position.dropRecordsAlreadyRead(runs->emplace_back(store.loadFrom(position.id, position.step)));
            wasRewound |= runs->back().totals.steps < position.step;
        }
        for (size_t i = 0; wasRewound && i < positions.size(); ++i) (*runs)[i] = store.load(positions[i].id);
        return [this, runs, wasRewound] {
            for (size_t i = 0; !wasRewound && i < runs->size(); ++i) {
                const RunLog& added = (*runs)[i];
                if (!added.records(i).empty() || added.totals.status != page_.runs()[i].totals.status)
                    page_.extend(i, added);
            }
            if (wasRewound) page_.showRuns(std::move(*runs));
            Q_EMIT advanced();
        };
    });
}

}  // namespace mantissa
