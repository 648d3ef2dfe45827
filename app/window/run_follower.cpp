#include "app/window/run_follower.h"

#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

/// Validations, probes and events may still come for the last step, so it is read again, and those are counted.
struct Place {
    int64_t id, step;
    size_t validations, probes, events;

    explicit Place(const RunLog& run)
        : id(run.info.id),
          step(run.tally.steps),
          validations(atLastStep(run.validations)),
          probes(atLastStep(run.probes)),
          events(atLastStep(run.events)) {}

    template <class Records>
    size_t atLastStep(const Records& records) const {
        return records.end() - std::ranges::lower_bound(records, step, {}, &Records::value_type::step);
    }

    void dropWhatIsKnown(RunLog& run) const {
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
    connect(&reading_, &BackgroundJob::failed, this, [this](const std::string& why) {
        stop();
        Q_EMIT page_.failed(asSentence(why));
    });
}

void RunFollower::follow(const Path& store) {
    stop();
    store_ = store;
    timer_.start();
}

void RunFollower::stop() {
    timer_.stop();
    reading_.cancel();
}

void RunFollower::poll() {
    const auto mayGoOn = [](const RunLog& run) {
        return run.tally.status != RunStatus::Finished && run.tally.status != RunStatus::Failed;
    };
    if (std::ranges::none_of(page_.runs(), mayGoOn)) return stop();
    if (reading_.isBusy()) return;
    const std::vector<Place> places(page_.runs().begin(), page_.runs().end());
    reading_.start([this, path = store_, places](const Cancelled&) -> BackgroundJob::Then {
        Store store(path, Store::Access::Existing);
        const auto runs = std::make_shared<std::vector<RunLog>>();
        bool wentBack = false;  // As a run does that is resumed.
        for (const Place& place : places) {
            place.dropWhatIsKnown(runs->emplace_back(store.loadFrom(place.id, place.step)));
            wentBack |= runs->back().tally.steps < place.step;
        }
        for (size_t i = 0; wentBack && i < places.size(); ++i) (*runs)[i] = store.load(places[i].id);
        return [this, runs, wentBack] {
            for (size_t i = 0; !wentBack && i < runs->size(); ++i) {
                const RunLog& added = (*runs)[i];
                if (!added.records(i).empty() || added.tally.status != page_.runs()[i].tally.status)
                    page_.extend(i, added);
            }
            if (wentBack) page_.showRuns(std::move(*runs));
            Q_EMIT advanced();
        };
    });
}

}  // namespace mantissa
