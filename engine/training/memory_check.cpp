#include "engine/training/memory_check.h"

#include <algorithm>

#include "engine/diagnostics/memory_use.h"
#include "engine/model/modules.h"
#include "engine/support/error.h"
#include "engine/support/text.h"
#include "engine/training/runner.h"

namespace mantissa {
namespace {

class MemoryEstimate {
public:
    MemoryEstimate(const Task& task, const TrainedCopies& copies, const Batch& batch, const Backend& backend)
        : task_(task),
          copies_(copies),
          backend_(backend),
          key_(planKeyFor({}, Mode::Train, batch, lower(task.graph, {}).dynamicInputs)) {}

    /// A bound that needs no plan.
    double atMost() const {
        constexpr double kMargin = 4;
        const LoweredModel model = lowerChecked(task_.graph, key_.sizes, {}, {.training = true});
        return kMargin * memoryUse(model, task_.optimizer, UpdateMode::Nearest, key_.rows).total() *
               static_cast<double>((std::ssize(copies_.variants) + copies_.twins) * task_.replicas);
    }

    /// Each copy has its weights and slots, and they take turns in one arena.
    double bytes(int64_t rows, bool hasTwins) const {
        std::vector<Policies> all = copies_.variants;
        all.resize(all.size() + (hasTwins ? copies_.twins : 0), {.global = {}, .framework = all.front().framework});
        const Task task = withoutDeclaredDtypes(task_);
        PlanKey key = key_;
        key.rows = (rows + task.replicas - 1) / task.replicas;
        size_t state = 0, arena = 0;
        for (const Policies& policies : all) {
            key.policies = policies;
            const Plan plan = makePlan(task, key, backend_);
            for (const StateTensor& each : plan.state) state += plan.stored[each.tensor].bytes();
            arena = std::max(arena, plan.layout.bytes);
        }
        const int64_t replicasHere = task.replicas / copies_.workers;
        return static_cast<double>(state + arena) * static_cast<double>(replicasHere);
    }

    std::string describeWhatFits(double free) const {
        std::vector<std::string> ways;
        for (const bool hasTwins : {true, false}) {
            if (!hasTwins && copies_.twins == 0) break;
            const int64_t fewest = fixedBatchSizeOf(task_.graph) ? key_.rows : task_.replicas;
            if (fewest > key_.rows || bytes(fewest, hasTwins) > free) continue;
            int64_t rows = key_.rows;
            while (rows > fewest && bytes(rows, hasTwins) > free) rows = std::max(rows / 2, fewest);
            ways.push_back(fmt::format("{}{}{} ({})", hasTwins ? "" : "without the float32 twin",
                                       hasTwins || rows == key_.rows ? "" : " and ",
                                       rows == key_.rows ? "" : "with batches of " + counted(rows, "row"),
                                       describeBytes(bytes(rows, hasTwins))));
        }
        if (!ways.empty()) return "It would fit " + joined(ways, ", or ") + '.';
        const double weights = memoryUse(lower(task_.graph, {}), {}, UpdateMode::Nearest, 1).variables;
        return fmt::format(
            "No smaller batch would fit, even without a twin. Freeze layers, use plain SGD, or judge inference alone, "
            "for which the weights take {}.",
            describeBytes(weights));
    }

private:
    const Task& task_;
    const TrainedCopies& copies_;
    const Backend& backend_;
    PlanKey key_;
};

}  // namespace

PlanKey planKeyFor(const Policies& policies, Mode mode, const Batch& batch, const InputShapes& dynamicInputs) {
    PlanKey key{policies, batch.rows, mode};
    for (const auto& entry : dynamicInputs) key.sizes[entry.first] = withoutBatch(batch.inputs.at(entry.first).shape);
    for (const auto& [name, array] : batch.targets) key.lossArrays[name].targetRank = array.shape.size();
    for (const auto& [name, array] : batch.sampleWeights)
        key.lossArrays[name].weightsPerRow = array.size() / batch.rows;
    return key;
}

void requireRoomToTrain(const Task& task, const TrainedCopies& copies, const Batch& batch, const Backend& backend) {
    const auto free = static_cast<double>(backend.freeBytes());
    const MemoryEstimate estimate(task, copies, batch, backend);
    if (copies.variants.empty() || estimate.atMost() <= free) return;
    if (const double needed = estimate.bytes(batch.rows, true); needed > free)
        refuse("training needs {} of memory, and {} is free. {}", describeBytes(needed), describeBytes(free),
               estimate.describeWhatFits(free));
}

void requireRoomFor(const Plan& plan, int64_t rows, const Arena& arena) {
    if (plan.layout.bytes <= arena.bytes()) return;
    const auto needed = static_cast<double>(plan.layout.bytes);
    const double free = static_cast<double>(arena.backend().freeBytes()) + static_cast<double>(arena.bytes());
    if (needed <= free) return;
    const auto fitting = static_cast<int64_t>(static_cast<double>(rows) * free / needed);
    refuse(
        "a batch of {} needs {} of memory, and {} is free. {}", counted(rows, "row"), describeBytes(needed),
        describeBytes(free),
        fitting > 0 ? fmt::format("A batch size of about {} would fit.", fitting) : "Use shorter or smaller inputs.");
}

}  // namespace mantissa
