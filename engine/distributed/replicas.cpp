#include "engine/distributed/replicas.h"

#include <algorithm>
#include <numeric>

#include "engine/distributed/all_reduce.h"

namespace mantissa {
namespace {

Evaluation readEvaluation(const Runner::Result& result) {
    Evaluation means{{}, result.penalty()};
    for (size_t i = 0; i < result.plan().scores.size(); ++i) means.scores.push_back(result.score(i));
    return means;
}

/// Returns the weighted mean of the parts. `weights` are their fractions of the rows. A masked score is weighted by the
/// rows that its mask leaves.
Evaluation weightedMean(const std::vector<Evaluation>& parts, const std::vector<double>& weights) {
    if (parts.size() == 1) return parts.front();
    Evaluation whole{std::vector<math::RowScore>(parts.front().scores.size())};
    for (size_t i = 0; i < whole.scores.size(); ++i) {
        double counted = 0;
        for (size_t p = 0; p < parts.size(); ++p) {
            const double fraction = weights[p] * parts[p].scores[i].counted;
            if (fraction > 0) whole.scores[i] += parts[p].scores[i].times(fraction);
            counted += fraction;
        }
        if (counted > 0) whole.scores[i] = whole.scores[i].over(counted);
        whole.scores[i].counted = counted;
    }
    for (size_t p = 0; p < parts.size(); ++p) whole.penalty += weights[p] > 0 ? weights[p] * parts[p].penalty : 0;
    return whole;
}

void appendRows(Array& whole, const Array& more) {
    if (whole.shape.empty()) {
        whole = more;
        return;
    }
    whole.shape[0] += more.shape[0];
    visitValues(
        [&]<class Values>(Values& values) {
            const auto& added = std::get<Values>(more.values);
            values.insert(values.end(), added.begin(), added.end());
        },
        whole.values);
}

double unmaskedFraction(const Array& mask) {
    int64_t unmasked = 0;
    for (int64_t i = 0, size = mask.size(); i < size; ++i) unmasked += mask.at(i) != 0 ? 1 : 0;
    return static_cast<double>(unmasked) / static_cast<double>(mask.size());
}

}  // namespace

void checkStrategy(const Task& task, const Policies& policies) {
    if (task.strategy != Strategy::CentralStorage) return;
    for (const auto& [layer, policy] : lowerChecked(task.graph, policies).policies) {
        if (policy.variable == policy.compute) continue;
        refuse(
            "central storage does not support the mixed policy '{}', which layer '{}' has. Use the mirrored strategy, "
            "or a plain policy such as {}.",
            policy.name(), layer, policy.compute.name());
    }
}

Replicas::Replicas(const Task& task, const Policies& policies, const Weights& weights, Arena& arena,
                   ReplicaGroup* group)
    : group_(group == nullptr ? singleProcess_ : *group),
      firstReplica_(task.replicas / group_.workerCount() * group_.rank()),
      means_(arena.backend()) {
    checkStrategy(task, policies);
    runners_.emplace_back(task, policies, weights, arena);
    Task otherTask = task;
    otherTask.updatesElsewhere = task.strategy == Strategy::CentralStorage;
    for (size_t i = 1; i < task.replicas / group_.workerCount(); ++i)
        runners_.emplace_back(otherTask, policies, weights, arenas_.emplace_back(group_.backendOf(i, arena.backend())));
}

// The first shards each take one of the rows that are left over.
Replicas::Shard Replicas::Shard::of(size_t part, size_t parts, int64_t rows) {
    const auto index = static_cast<int64_t>(part), count = static_cast<int64_t>(parts);
    const int64_t each = rows / count, spare = rows % count, own = each + (index < spare ? 1 : 0);
    return {index * each + std::min(index, spare), own, static_cast<double>(own) / static_cast<double>(rows)};
}

Replicas::Shard Replicas::shardOf(size_t replica, int64_t rows) const {
    // A row's recurrent state stays with its replica, so a stateful model splits a short batch as it does a full one.
    Shard shard = Shard::of(replica, total(), first().carriedStates().empty() ? rows : std::max(rows, fullRows_));
    shard.rows = std::min(shard.rows, rows - shard.firstRow);
    // A replica with no rows still has to commit, so it runs the first row with a weight of zero.
    if (shard.rows <= 0) return {0, 1, 0};
    return {shard.firstRow, shard.rows, static_cast<double>(shard.rows) / static_cast<double>(rows)};
}

template <class Use>
void Replicas::withShard(size_t local, const Batch& batch, StepScalars scalars, const Use& use) const {
    const Shard shard = shardOf(firstReplica_ + local, batch.rows);
    scalars.firstRow = static_cast<double>(shard.firstRow);
    shard.rows == batch.rows ? use(batch, scalars) : use(sliceRows(batch, shard.firstRow, shard.rows), scalars);
}

void Replicas::prepare(Mode mode, const Batch& batch) {
    fullRows_ = std::max(fullRows_, batch.rows);
    group_.forEach(runners_.size(), [&](size_t i) {
        withShard(i, batch, {}, [&](const Batch& own, const StepScalars&) {
            runners_[i].prepare(mode, own);
            runners_[i].createState(own);
        });
    });
}

Weights Replicas::readState() {
    Weights state = runners_.front().state().readAll();
    for (const std::string& name : first().carriedStates()) {
        if (total() == 1 || !state.contains(name)) continue;
        std::vector<double> own;
        for (size_t i = 0; i < runners_.size(); ++i) {
            if (shardOf(firstReplica_ + i, fullRows_).weight == 0) continue;
            visitValues([&](const auto& values) { own.insert(own.end(), values.begin(), values.end()); },
                        runners_[i].state().read(name).values);
        }
        state[name] = {withBatch(fullRows_, withoutBatch(state[name].shape)), group_.gather(own)};
    }
    return state;
}

void Replicas::restore(const Weights& state) {
    for (size_t i = 0; i < runners_.size(); ++i) {
        Runner& runner = runners_[i];
        runner.restore(state);
        for (const std::string& name : runner.carriedStates()) {
            if (total() == 1 || !state.contains(name)) continue;
            fullRows_ = state.at(name).rows();
            const Shard shard = shardOf(firstReplica_ + i, fullRows_);
            std::vector<int64_t> rows(shard.rows);
            std::iota(rows.begin(), rows.end(), shard.firstRow);
            TensorType type = runner.state().type(name);
            type.shape[0] = shard.rows;
            runner.state().assign(name, type, selectRows(state.at(name), rows));
        }
        if (!runner.task().updatesElsewhere) continue;
        for (const Variable& variable : runner.variables()) {
            for (const SlotSpec& slot : namedSlotsOf(variable, runner.task().optimizer, runner.task().exclusions))
                runner.state().erase(slot.name);
        }
    }
}

Replicas::Results Replicas::runPasses(Mode mode, const Batch& batch, const StepScalars& scalars) {
    fullRows_ = std::max(fullRows_, batch.rows);
    std::vector<std::optional<Runner::Result>> partial(runners_.size());
    group_.forEach(runners_.size(), [&](size_t i) {
        withShard(i, batch, scalars, [&](const Batch& own, const StepScalars& now) {
            partial[i].emplace(runners_[i].runUpToLosses(mode, own, now));
        });
    });
    Results results;
    for (const auto& result : partial) {
        if (result) results.push_back(*result);
    }
    if (!results.front().plan().pausesBeforeLosses()) return results;
    weightMaskedLosses(results, batch.rows);
    exchangeSums(results, batch.rows);
    group_.forEach(runners_.size(), [&](size_t i) {
        StepScalars now = scalars;
        now.firstRow = static_cast<double>(shardOf(firstReplica_ + i, batch.rows).firstRow);
        runners_[i].runFromLosses(results[i], now);
    });
    return results;
}

void Replicas::weightMaskedLosses(const Results& results, int64_t rows) {
    const size_t losses = results.front().plan().maskedLosses.size();
    if (losses == 0) return;
    std::vector<double> own;
    for (const Runner::Result& result : results) {
        for (const MaskedLoss& loss : result.plan().maskedLosses)
            own.push_back(unmaskedFraction(result.read(loss.mask)));
    }
    const std::vector<double> fractions = group_.gather(own);
    std::vector<double> overall(losses);
    for (size_t i = 0; i < fractions.size(); ++i)
        overall[i % losses] += shardOf(i / losses, rows).weight * fractions[i];
    for (size_t i = 0; i < runners_.size(); ++i) {
        std::vector<double> factors(losses);
        for (size_t l = 0; l < losses; ++l) factors[l] = overall[l] > 0 ? own[i * losses + l] / overall[l] : 0;
        runners_[i].setLossWeights(std::move(factors));
    }
}

void Replicas::exchangeSums(const Results& results, int64_t rows) {
    if (results.front().plan().sharedSums.empty()) return;
    std::vector<double> own;
    for (const Runner::Result& result : results) {
        for (const SharedSum& shared : result.plan().sharedSums) {
            visitValues([&](const auto& values) { own.insert(own.end(), values.begin(), values.end()); },
                        result.read(shared.own).values);
        }
    }
    const std::vector<double> parts = group_.gather(own);
    const size_t width = parts.size() / total();
    for (size_t i = 0; i < runners_.size(); ++i) {
        std::vector<double> others(width);
        for (size_t replica = 0; replica < total(); ++replica) {
            if (replica == firstReplica_ + i || shardOf(replica, rows).weight == 0) continue;
            for (size_t k = 0; k < width; ++k) others[k] += parts[replica * width + k];
        }
        std::vector<Array> sums;
        auto next = others.begin();
        for (const SharedSum& shared : results[i].plan().sharedSums) {
            const TensorType type = results[i].plan().program.type(shared.others);
            sums.push_back({type.shape, std::vector<double>(next, next + type.size())});
            next += type.size();
        }
        runners_[i].setSumsOfOthers(std::move(sums));
    }
}

double Replicas::meanLoss(const Results& results, int64_t rows) const {
    const std::vector<Objective>& objectives = first().task().objectives;
    std::vector<double> own;
    for (const Runner::Result& result : results) {
        const Evaluation means = readEvaluation(result);
        own.push_back(means.penalty);
        for (const math::RowScore& score : means.scores) own.insert(own.end(), {score.loss, score.counted});
    }
    const std::vector<double> gathered = group_.gather(own);
    std::vector<Evaluation> parts(total(), {std::vector<math::RowScore>(objectives.size())});
    std::vector<double> weights(total());
    auto next = gathered.begin();
    for (size_t i = 0; i < total(); ++i) {
        weights[i] = shardOf(i, rows).weight;
        parts[i].penalty = *next++;
        for (math::RowScore& score : parts[i].scores) {
            score.loss = *next++;
            score.counted = *next++;
        }
    }
    const Evaluation whole = weightedMean(parts, weights);
    double loss = whole.penalty;
    for (size_t i = 0; i < objectives.size(); ++i) loss += objectives[i].weight * whole.scores[i].loss;
    return loss;
}

Replicas::Statistics Replicas::nextStatistics(const Results& results, int64_t rows) {
    Statistics next(results.size());
    for (size_t s = 0; s < results.front().plan().statistics.size(); ++s) {
        const Statistic& statistic = results.front().plan().statistics[s];
        std::vector<double> weighted;
        for (size_t i = 0; i < results.size(); ++i) {
            const Array& own = next[i][statistic.name] = results[i].read(results[i].plan().statistics[s].next);
            const double weight = shardOf(firstReplica_ + i, rows).weight;
            for (int64_t e = 0; e < own.size(); ++e) weighted.push_back(weight > 0 ? weight * own.at(e) : 0);
        }
        if (statistic.byRow || total() == 1) continue;
        const std::vector<double> all = group_.gather(weighted);
        std::vector<double> mean(all.size() / total());
        for (size_t e = 0; e < all.size(); ++e) mean[e % mean.size()] += all[e];
        for (Weights& own : next) own[statistic.name].values = mean;
    }
    return next;
}

Replicas::Statistics Replicas::exchange(const Statistics& values) {
    Statistics replaced(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
        ModelState& state = runners_[i].state();
        for (const auto& [name, array] : values[i]) {
            const Array& before = replaced[i][name] = state.read(name);
            // After a short batch, the further rows of an RNN's state stay as they are.
            std::vector<double> after(before.size());
            for (int64_t e = 0; e < before.size(); ++e) after[e] = (e < array.size() ? array : before).at(e);
            state.assign(name, TensorType(state.type(name)), {before.shape, std::move(after)});
        }
    }
    return replaced;
}

Replicas::Outcome Replicas::step(Mode mode, const Batch& batch, const StepScalars& scalars) {
    const Results results = runPasses(mode, batch, scalars);
    Outcome outcome{meanLoss(results, batch.rows)};
    size_t failed = 0;
    while (failed < runners_.size() &&
           (shardOf(firstReplica_ + failed, batch.rows).weight == 0 || results[failed].isFinite(scalars.lossScale)))
        ++failed;
    // The search for the cause reuses the arena, so the statistics are read first.
    const bool hasStatistics = !results.front().plan().statistics.empty();
    if (hasStatistics && std::ranges::count(group_.gather({failed < runners_.size() ? 1.0 : 0.0}), 1) > 0)
        outcome.statistics = nextStatistics(results, batch.rows);
    if (failed < runners_.size()) {
        withShard(failed, batch, scalars, [&](const Batch& own, const StepScalars& now) {
            outcome.cause = findCause(runners_[failed], own, now, results[failed].failedGuards(scalars.lossScale));
        });
    }
    if (group_.workers() != nullptr) outcome.cause = gatherFirstCause(*group_.workers(), outcome.cause);
    if (outcome.cause) return outcome;

    average(results, batch.rows, scalars.lossScale);
    std::vector<const StagedUpdate*> overflowed(results.size());
    group_.forEach(results.size(), [&](size_t i) { overflowed[i] = results[i].dryRunUpdate(); });
    // All replicas have the same weights and gradients, so it is enough to check the first.
    if (overflowed.front() != nullptr)
        return {outcome.loss, causeOf(*overflowed.front(), results.front()), std::nullopt, true};
    group_.forEach(results.size(), [&](size_t i) { results[i].commit(); });
    broadcastVariables();
    outcome.tally = results.front().tally();
    return outcome;
}

void Replicas::broadcastVariables() {
    for (Runner& runner : runners_) {
        if (!runner.task().updatesElsewhere) continue;
        for (const Variable& variable : runner.variables())
            runner.state().copyFrom(runners_.front().state(), variable.name);
    }
}

ProbeResult Replicas::probe(const Batch& batch, const StepScalars& scalars, std::span<const Recipe> otherRecipes) {
    ProbeResult probed;
    runners_.front().setLossWeights({});
    runners_.front().setSumsOfOthers({});
    withShard(0, batch, scalars, [&](const Batch& own, const StepScalars& now) {
        probed = probeStep(runners_.front(), own, now, otherRecipes);
    });
    return probed;
}

Evaluation Replicas::evaluate(const Batch& batch, bool withPredictions) {
    // The batch is split, because the first replica has only its part of the cores. A stateful model's is not, because
    // its rows must stay with one replica. Nor is one whose loss may not be the mean of its parts' losses.
    const bool splits = std::ranges::all_of(first().task().objectives, &LossFunction::canBeFused, &Objective::loss) &&
                        group_.runsInParallel() && first().carriedStates().empty() &&
                        batch.rows >= std::ssize(runners_);
    std::vector<Evaluation> parts(splits ? runners_.size() : 1);
    std::vector<double> weights(parts.size());
    const auto evaluatePart = [&](size_t i) {
        const Shard shard = Shard::of(i, parts.size(), batch.rows);
        const Runner::Result result =
            splits ? runners_[i].run(Mode::Evaluate, sliceRows(batch, shard.firstRow, shard.rows))
                   : runners_[i].run(Mode::Evaluate, batch);
        weights[i] = shard.weight;
        parts[i] = readEvaluation(result);
        if (withPredictions) parts[i].predictions = result.read(result.plan().predictions.front());
        for (const TensorId output : result.plan().predictions)
            parts[i].rowShapes.push_back(withoutBatch(result.plan().program.shape(output)));
        for (const TensorId mask : result.plan().predictionMasks)
            parts[i].masks.push_back(mask == kNoTensor ? Array{} : result.read(mask));
        for (const auto& [name, tensor] : result.plan().ownTargets) parts[i].ownTargets[name] = result.read(tensor);
    };
    splits ? group_.forEach(parts.size(), evaluatePart) : evaluatePart(0);
    Evaluation whole = weightedMean(parts, weights);
    if (parts.size() == 1) return whole;
    whole.rowShapes = parts.front().rowShapes;
    whole.masks.resize(whole.rowShapes.size());
    for (const Evaluation& part : parts) {
        appendRows(whole.predictions, part.predictions);
        for (size_t i = 0; i < whole.masks.size(); ++i) appendRows(whole.masks[i], part.masks[i]);
    }
    return whole;
}

Replicas::Queued Replicas::enqueue(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf) {
    if (runners_.size() == 1) return {{runners_[0].runWholeStep(mode, batch, scalars, foundInf).summary()}, batch.rows};
    const Results results = runPasses(mode, batch, scalars);
    average(results, batch.rows, scalars.lossScale);
    for (const Runner::Result& result : results) result.checkFinite(foundInf);
    Queued queued{{}, batch.rows};
    for (const Runner::Result& result : results) {
        result.commitUnless(foundInf);
        queued.summaries.push_back(result.summary());
    }
    broadcastVariables();
    return queued;
}

Replicas::Outcome Replicas::outcomeOf(const Queued& queued) const {
    return {.loss = meanLoss(queued.summaries, queued.rows), .tally = queued.summaries.front().tally()};
}

}  // namespace mantissa
