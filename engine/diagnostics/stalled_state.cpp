#include "engine/diagnostics/stalled_state.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "engine/plan/optimizer_slots.h"

namespace mantissa {
namespace {

constexpr size_t kMaxNamed = 3;

/// Returns the layer of each narrow statistic, and then of each narrow slot, by the tensor's name.
std::vector<std::pair<std::string, std::string>> narrowStateOf(Runner& runner) {
    std::vector<std::pair<std::string, std::string>> tensors;
    const auto addIfNarrow = [&](const std::string& name, const std::string& layer) {
        if (!runner.state().contains(name)) return;
        const TensorType& type = runner.state().type(name);
        if (type.isReal() && !type.format.holds(kFloat32)) tensors.emplace_back(name, layer);
    };
    for (const Variable& variable : runner.variables()) {
        if (!variable.trainable) addIfNarrow(variable.name, variable.layer);
    }
    for (const Variable& variable : runner.variables()) {
        for (const SlotSpec& slot : namedSlotsOf(variable, runner.task().optimizer, runner.task().exclusions))
            addIfNarrow(slot.name, variable.layer);
    }
    return tensors;
}

/// How each element of a tensor has moved over some steps.
struct Movement {
    Array last;
    std::vector<float> net = std::vector<float>(last.size()), travelled = net;

    void add(Array now) {
        for (size_t i = 0; i < net.size(); ++i) {
            const auto change = static_cast<float>(now.at(static_cast<int64_t>(i)) - last.at(static_cast<int64_t>(i)));
            net[i] += change;
            travelled[i] += std::abs(change);
        }
        last = std::move(now);
    }
};

/// Returns the fraction of float32's net movement that falls on elements which did not move at all. It is 0 if float32
/// only moves those back and forth, as it does an average that has arrived.
double stalledFraction(const Movement& own, const Movement& wide) {
    constexpr double kOneWay = 0.75;
    double all = 0, net = 0, travelled = 0;
    for (size_t i = 0; i < own.net.size(); ++i) {
        all += std::abs(wide.net[i]);
        if (own.travelled[i] != 0) continue;
        net += std::abs(wide.net[i]);
        travelled += wide.travelled[i];
    }
    return net > kOneWay * travelled ? net / all : 0;
}

}  // namespace

bool hasNarrowState(Trainer& trainer) {
    return !narrowStateOf(trainer.runner()).empty();
}

std::vector<Cause> findInfiniteSlots(Runner& runner) {
    std::vector<Cause> found;
    std::set<std::string> named;
    for (const Variable& variable : runner.variables()) {
        for (const SlotSpec& slot : namedSlotsOf(variable, runner.task().optimizer, runner.task().exclusions)) {
            if (found.size() == kMaxNamed || !runner.state().contains(slot.name)) continue;
            const Format format = runner.state().type(slot.name).format;
            if (format.exponentBits >= kFloat32.exponentBits) continue;
            const Array values = runner.state().read(slot.name);
            int64_t infinite = 0;
            for (int64_t i = 0, size = values.size(); i < size; ++i) infinite += std::isinf(values.at(i)) ? 1 : 0;
            if (infinite == 0 || !named.insert(variable.layer).second) continue;
            const double fraction = static_cast<double>(infinite) / static_cast<double>(values.size());
            found.push_back(
                {variable.layer,
                 StepPass::Update,
                 fmt::format("{} of {} has overflowed {}, which has stopped those weights for good",
                             describePercent(fraction), slot.name, format.name()),
                 {FindingKind::StalledState, "its " + slot.name.substr(variable.layer.size() + 1), fraction, format}});
        }
    }
    return found;
}

std::vector<Cause> findStalledState(Trainer& trainer, std::span<const Batch> batches, int64_t step, Arena& arena) {
    constexpr double kMostlyStalled = 0.5;
    Runner& runner = trainer.runner();
    const auto tensors = narrowStateOf(runner);
    Task task = withoutDeclaredDtypes(runner.task());
    task.replicas = 1;
    task.strategy = Strategy::Mirrored;
    const Trainer::Snapshot start{runner.state().readAll(), trainer.scaler().state(),
                                  trainer.iterations() * task.optimizer.batchesPerUpdate};
    const auto movementsUnder = [&](const Variant& variant) {
        Trainer copy(task, variant, trainer.learningRate(), start.state, arena);
        copy.restore(start);
        std::vector<Movement> movements;
        movements.reserve(tensors.size());
        for (const auto& tensor : tensors) movements.push_back({start.state.at(tensor.first)});
        for (int64_t next = step + 1; const Batch& batch : batches) {
            copy.step(batch, next++);
            for (size_t i = 0; i < tensors.size(); ++i) movements[i].add(copy.runner().state().read(tensors[i].first));
        }
        return copy.iterations() > trainer.iterations() ? movements : std::vector<Movement>{};
    };
    const std::vector<Movement> own = movementsUnder({"", runner.policies(), trainer.scaler().settings()}),
                                wide = movementsUnder({"", {.global = {}, .framework = runner.policies().framework}});

    std::vector<Cause> found;
    std::set<std::string> named;
    for (size_t i = 0; i < std::min(own.size(), wide.size()) && found.size() < kMaxNamed; ++i) {
        const auto& [name, layer] = tensors[i];
        const double fraction = stalledFraction(own[i], wide[i]);
        if (!(fraction >= kMostlyStalled) || !named.insert(layer).second) continue;
        const Format format = runner.state().type(name).format;
        found.push_back(
            {layer,
             StepPass::Update,
             fmt::format("{} has stopped short in {}: {} of the way that float32 would still move it is lost", name,
                         format.name(), describePercent(fraction)),
             {FindingKind::StalledState, "its " + name.substr(layer.size() + 1), fraction, format}});
    }
    return found;
}

}  // namespace mantissa
