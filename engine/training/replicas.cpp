#include "engine/training/replicas.h"

namespace mantissa {
namespace {

double lossOf(const Runner::Result& result, const std::vector<Objective>& objectives) {
    double loss = result.penalty();
    for (size_t i = 0; i < objectives.size(); ++i) loss += objectives[i].weight * result.score(i).loss;
    return loss;
}

}  // namespace

Replicas::Replicas(const Task& task, const Policies& policies, const Weights& weights, Arena& arena)
    : means_(arena.backend()) {
    for (int64_t i = 0; i < task.replicas; ++i)
        runners_.emplace_back(task, policies, weights, i == 0 ? arena : arenas_.emplace_back(arena.backend()));
}

// Earlier replicas take the rows that are left over. One with no row of its own still has to commit, so it runs the
// first row, and that counts for nothing.
Replicas::Share Replicas::shareOf(size_t replica, int64_t rows) const {
    const auto index = static_cast<int64_t>(replica);
    const int64_t each = rows / std::ssize(runners_), spare = rows % std::ssize(runners_);
    const int64_t own = each + (index < spare ? 1 : 0);
    if (own == 0) return {0, 1, 0};
    return {index * each + std::min(index, spare), own, static_cast<double>(own) / static_cast<double>(rows)};
}

void Replicas::prepare(Mode mode, const Batch& batch) {
    runners_.front().prepare(mode, sliceRows(batch, 0, shareOf(0, batch.rows).rows));
}

template <class Use>
void Replicas::withShare(size_t replica, const Batch& batch, Controls controls, const Use& use) const {
    const Share share = shareOf(replica, batch.rows);
    controls.firstRow = static_cast<double>(share.firstRow);
    share.rows == batch.rows ? use(batch, controls) : use(sliceRows(batch, share.firstRow, share.rows), controls);
}

Replicas::Outcome Replicas::step(Mode mode, const Batch& batch, const Controls& controls) {
    Outcome outcome;
    std::vector<Runner::Result> results;
    for (size_t i = 0; i < runners_.size(); ++i) {
        withShare(i, batch, controls, [&](const Batch& own, const Controls& now) {
            const Runner::Result& result = results.emplace_back(runners_[i].run(mode, own, now));
            const double weight = shareOf(i, batch.rows).weight;
            if (weight == 0) return;
            outcome.loss += weight * lossOf(result, first().task().objectives);
            if (!outcome.cause && !result.isFinite(now.lossScale)) outcome.cause = findCause(runners_[i], own, now);
        });
    }
    if (outcome.cause) return outcome;
    average(results, batch.rows);
    for (const Runner::Result& result : results) {
        if (const Draft* const overflowed = result.rehearse())
            return {outcome.loss, causeOf(*overflowed, result.plan()), std::nullopt, true};
    }
    for (const Runner::Result& result : results) result.commit();
    outcome.tally = results.front().tally();
    return outcome;
}

Probed Replicas::probe(const Batch& batch, const Controls& controls) {
    Probed probed;
    withShare(0, batch, controls,
              [&](const Batch& own, const Controls& now) { probed = probeStep(runners_.front(), own, now); });
    return probed;
}

Replicas::Queued Replicas::enqueue(Mode mode, const Batch& batch, const Controls& controls, Buffer& latch) {
    if (runners_.size() == 1) return {{runners_[0].runWholeStep(mode, batch, controls, latch).summary()}, batch.rows};
    std::vector<Runner::Result> results;
    for (size_t i = 0; i < runners_.size(); ++i) {
        withShare(i, batch, controls,
                  [&](const Batch& own, const Controls& now) { results.push_back(runners_[i].run(mode, own, now)); });
    }
    average(results, batch.rows);
    for (const Runner::Result& result : results) result.judge(latch);
    Queued queued{{}, batch.rows};
    for (const Runner::Result& result : results) {
        result.commitUnless(latch);
        queued.summaries.push_back(result.summary());
    }
    return queued;
}

Replicas::Outcome Replicas::outcomeOf(const Queued& queued) const {
    Outcome outcome{.tally = queued.summaries.front().tally()};
    for (size_t i = 0; i < runners_.size() && shareOf(i, queued.rows).weight > 0; ++i)
        outcome.loss += shareOf(i, queued.rows).weight * lossOf(queued.summaries[i], first().task().objectives);
    return outcome;
}

void Replicas::average(const std::vector<Runner::Result>& results, int64_t rows) {
    const Plan& plan = results.front().plan();
    if (plan.shared.empty()) return;
    for (const TensorId id : plan.shared) means_.reserve(plan.stored[id].bytes());
    std::vector<TensorType> tensors;
    std::vector<std::byte*> addresses;
    std::vector<Operation> operations;
    for (size_t t = 0; t < plan.shared.size(); ++t) {
        Combine mean{Combine::Kind::Sum, {}, tensors.size()};
        tensors.insert(tensors.end(), 1 + results.size(), plan.stored[plan.shared[t]]);
        addresses.push_back(means_.buffer().address());
        for (size_t i = 0; i < results.size(); ++i) {
            addresses.push_back(results[i].address(results[i].plan().shared[t]));
            if (shareOf(i, rows).weight == 0) continue;
            mean.terms.push_back(mean.y + 1 + i);
            mean.weights.push_back(shareOf(i, rows).weight);
        }
        operations.emplace_back(mean);
        for (size_t i = 0; i < results.size(); ++i) operations.emplace_back(Map{{}, mean.y, mean.y + 1 + i});
    }
    Executable& averager = averagers_[{&plan, rows}];
    if (!averager) averager = means_.backend().compile(tensors, operations);
    averager(addresses);
}

}  // namespace mantissa
