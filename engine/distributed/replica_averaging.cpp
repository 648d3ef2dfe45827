// Averages the replicas' gradients and moving statistics, so that all hold the same ones.

#include "engine/distributed/all_reduce.h"
#include "engine/distributed/replicas.h"
#include "engine/ops/operations.h"

#include <cmath>

namespace mantissa {
namespace {

/// Computes sum = kept × sum + weight × term.
void blend(Array& sum, double kept, const Array& term, double weight) {
    visitValues(
        [&]<class Number>(std::vector<Number>& values) {
            const auto& terms = std::get<std::vector<Number>>(term.values);
            for (size_t i = 0; i < values.size(); ++i)
                values[i] = static_cast<Number>(kept * values[i] + weight * terms[i]);
        },
        sum.values);
}

}  // namespace

void Replicas::average(const Results& results, int64_t rows, double lossScale) {
    if (results.front().plan().averaged.empty()) return;
    shareMaxima(results, rows);
    if (!group_.synchronizesOnHost()) return averageInPlace(results, rows);
    // Gradients that travel in 16 bits must not be summed in them, as NCCL would.
    const bool compresses = group_.workers() != nullptr && first().task().transport == Transport::Compute;
    group_.communicatorOf(0) != nullptr && !compresses ? averageOnDevices(results, rows)
                                                       : averageOnHost(results, rows, lossScale);
}

void Replicas::shareMaxima(const Results& results, int64_t rows) {
    const size_t count = results.front().plan().maxima.size();
    if (count == 0) return;
    std::vector<double> own;
    for (const Runner::Result& result : results) {
        for (const TensorId tensor : result.plan().maxima) own.push_back(result.read(tensor).at(0));
    }
    const std::vector<double> gathered = group_.gather(own);
    for (size_t t = 0; t < count; ++t) {
        double largest = 0;
        for (size_t i = 0; i < total(); ++i) {
            const double value = gathered[i * count + t];
            if (shardOf(i, rows).weight > 0 && (value > largest || std::isnan(value))) largest = value;
        }
        for (const Runner::Result& result : results) result.write(result.plan().maxima[t], {{1}, std::vector{largest}});
    }
}

void Replicas::averageInPlace(const Results& results, int64_t rows) {
    const Plan& plan = results.front().plan();
    for (const AveragedTensor& shared : plan.averaged) means_.reserve(plan.stored[shared.tensor].bytes());
    std::vector<TensorType> tensors;
    std::vector<std::byte*> addresses;
    std::vector<Operation> operations;
    for (size_t t = 0; t < plan.averaged.size(); ++t) {
        Combine mean{Combine::Kind::Sum, {}, tensors.size()};
        tensors.insert(tensors.end(), 1 + results.size(), plan.stored[plan.averaged[t].tensor]);
        addresses.push_back(means_.buffer().address());
        for (size_t i = 0; i < results.size(); ++i) {
            addresses.push_back(results[i].address(results[i].plan().averaged[t].tensor));
            if (shardOf(i, rows).weight == 0) continue;
            mean.terms.push_back(mean.y + 1 + i);
            mean.weights.push_back(shardOf(i, rows).weight);
        }
        operations.emplace_back(mean);
        for (size_t i = 0; i < results.size(); ++i) operations.emplace_back(Map{{}, mean.y, mean.y + 1 + i});
    }
    Executable& averager = averagers_[{&plan, rows}];
    if (!averager) averager = means_.backend().compile(tensors, operations);
    averager(addresses);
}

void Replicas::averageOnDevices(const Results& results, int64_t rows) {
    const Plan& plan = results.front().plan();
    const auto isDouble = [&](const AveragedTensor& shared) { return plan.stored[shared.tensor].format == kFloat64; };
    const Format format = std::ranges::any_of(plan.averaged, isDouble) ? kFloat64 : kFloat32;
    const Storage storage = emulatedStorage(format);
    std::vector<size_t> offsets{0};
    for (const AveragedTensor& shared : plan.averaged) {
        const size_t bytes = plan.stored[shared.tensor].size() * bytesPerElement(storage);
        offsets.push_back(offsets.back() + (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment);
    }
    while (buckets_.size() < results.size())
        buckets_.push_back({Arena(group_.backendOf(buckets_.size(), means_.backend()))});

    // A device that is waiting for the others cannot allocate, so all finish each of these three stages before the
    // next.
    std::vector<std::function<void()>> emptyBucket(results.size());
    group_.forEach(results.size(), [&](size_t i) {
        Bucket& bucket = buckets_[i];
        bucket.memory.reserve(offsets.back());
        const Plan& own = results[i].plan();
        const double weight = shardOf(firstReplica_ + i, rows).weight;
        std::vector<TensorType> tensors;
        std::vector<std::byte*> addresses;
        std::vector<Operation> fills, empties;
        for (size_t t = 0; t < own.averaged.size(); ++t) {
            const TensorType& type = own.stored[own.averaged[t].tensor];
            tensors.insert(tensors.end(), {type, {type.shape, format, TensorKind::Real, storage}});
            addresses.insert(addresses.end(), {results[i].address(own.averaged[t].tensor),
                                               bucket.memory.buffer().address() + offsets[t]});
            fills.emplace_back(
                Combine{Combine::Kind::Sum, std::vector(weight > 0 ? 1 : 0, 2 * t), 2 * t + 1, {weight}});
            empties.emplace_back(Map{{}, 2 * t + 1, 2 * t});
        }
        auto& copies = bucket.copies[{&own, rows}];
        Backend& backend = bucket.memory.backend();
        if (!copies.first) copies = {backend.compile(tensors, fills), backend.compile(tensors, empties)};
        copies.first(addresses);
        emptyBucket[i] = [&copies, addresses] { copies.second(addresses); };
    });
    group_.forEach(results.size(), [&](size_t i) {
        const auto count = static_cast<int64_t>(offsets.back() / bytesPerElement(storage));
        group_.communicatorOf(i)->allReduce(buckets_[i].memory.buffer().address(), count, storage);
    });
    group_.forEach(results.size(), [&](size_t i) { emptyBucket[i](); });
}

void Replicas::averageOnHost(const Results& results, int64_t rows, double lossScale) {
    const Task& task = first().task();
    // Accumulated gradients are not scaled, and need not fit the compute format.
    const bool compresses = task.transport == Transport::Compute && task.optimizer.batchesPerUpdate == 1;
    const std::vector<AveragedTensor>& shared = results.front().plan().averaged;
    std::vector<AllReduceTensor> means;
    means.reserve(shared.size());
    for (const auto& [tensor, scaledFormat] : shared)
        means.push_back({results.front().read(tensor), compresses ? scaledFormat : std::nullopt});
    double weightSoFar = shardOf(firstReplica_, rows).weight;
    for (size_t i = 1; i < results.size(); ++i) {
        const double weight = shardOf(firstReplica_ + i, rows).weight, both = weightSoFar + weight;
        for (size_t t = 0; t < shared.size() && weight > 0; ++t)
            blend(means[t].array, weightSoFar / both, results[i].read(results[i].plan().averaged[t].tensor),
                  weight / both);
        weightSoFar = both;
    }
    if (group_.workers() != nullptr) {
        std::vector<double> weights(group_.workerCount());
        for (size_t i = 0; i < total(); ++i) weights[i / results.size()] += shardOf(i, rows).weight;
        averageOverWorkers(*group_.workers(), means, weights, lossScale);
    }
    group_.forEach(results.size(), [&](size_t i) {
        for (size_t t = 0; t < shared.size(); ++t)
            results[i].write(results[i].plan().averaged[t].tensor, means[t].array);
    });
}

}  // namespace mantissa
