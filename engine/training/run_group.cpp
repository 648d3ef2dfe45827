#include "engine/training/run_group.h"

#include <algorithm>

namespace mantissa {

Arithmetic LiveRun::noteArithmetic(const BackendInfo& backend) {
    for (const auto& [layer, policy] : trainer->runner().layerPolicies()) policiesUsed[policy.name()] = policy;
    return backend.arithmetic(policiesUsed);
}

void LiveRun::forgetChangedLayers(const LayerPolicies& before, UpdateMode updateBefore) {
    std::set<std::string> changed;
    for (const auto& [layer, policy] : trainer->runner().layerPolicies()) {
        if (before.at(layer) != policy) changed.insert(layer);
    }
    if (!changed.empty()) evidence.forget(changed);
    if (trainer->runner().policies().update == updateBefore) return;
    std::erase_if(evidence.gathered.findings, [](const EventRecord& event) {
        return event.finding && event.finding->kind == FindingKind::LostUpdates;
    });
}

bool RunGroup::hasTwin(size_t variant) const {
    return twin.exists() && twin.trainer->runner().policies().framework == runs[variant].startingPolicies.framework;
}

bool RunGroup::isAnyActive() const {
    return std::ranges::any_of(runs, &LiveRun::active);
}

std::vector<size_t> RunGroup::activeVariants() const {
    std::vector<size_t> variants;
    for (size_t i = 0; i < runs.size(); ++i) {
        if (runs[i].active()) variants.push_back(i);
    }
    return variants;
}

std::vector<Trainer*> RunGroup::trainers() const {
    std::vector<Trainer*> all(runs.size());
    std::ranges::transform(runs, all.begin(), [](const LiveRun& run) { return run.trainer.get(); });
    if (twin.exists()) all.push_back(twin.trainer.get());
    if (nudged.exists()) all.push_back(nudged.trainer.get());
    return all;
}

void RunGroup::restoreLearningRate(std::optional<double> rate) {
    learningRate = rate;
    if (!rate) return;
    for (Trainer* trainer : trainers()) trainer->setLearningRate(LearningRate(*rate));
}

}  // namespace mantissa
