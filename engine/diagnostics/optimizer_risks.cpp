#include "engine/diagnostics/optimizer_risks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/numerics/rounding.h"
#include "engine/plan/optimizer_slots.h"
#include "engine/project/optimizers.h"

namespace mantissa {
namespace {

/// Finds a variable whose format rounds the optimizer's epsilon term to 0. A gradient of exactly 0 then gives a NaN
/// update, which may happen on one seed and not on another.
std::optional<Cause> findZeroDivisor(const Runner& runner) {
    for (const Variable& variable : runner.variables()) {
        const Format format = variable.type.format;
        if (!variable.trainable ||
            !updatesInOwnFormat(format, runner.layerPolicies().at(variable.layer), runner.policies()) ||
            !losesEpsilon(runner.task().optimizer, format))
            continue;
        return Cause{variable.layer,
                     StepPass::Update,
                     fmt::format("the optimizer's epsilon is lost in {}, so a gradient of 0 in {} would give 0 / 0",
                                 format.name(), variable.layer),
                     {FindingKind::SlotUnderflow, "its slots", INFINITY, format}};
    }
    return std::nullopt;
}

std::optional<Cause> findSlotUnderflow(const Runner& runner) {
    constexpr double kNotableFactor = 10;
    const OptimizerRule& rule = runner.task().optimizer;
    if (optimizerSpec(rule.kind).secondMoment == nullptr) return std::nullopt;
    const SecondMoment moment = optimizerSpec(rule.kind).secondMoment(rule);
    for (const Variable& variable : runner.variables()) {
        const Format format = slotFormatOf(variable.type.format, runner.layerPolicies().at(variable.layer));
        if (!variable.trainable || format.exponentBits >= kFloat32.exponentBits) continue;
        const double gradient = std::sqrt(format.smallestSubnormal() / 2 / moment.weight),
                     factor = gradient / moment.minDivisor;
        if (factor < kNotableFactor) continue;
        return Cause{
            variable.layer,
            StepPass::Update,
            fmt::format("the optimizer keeps the squared gradients of {} in {}, which loses any gradient below "
                        "{:.2g}, so an update can be {} times too large",
                        variable.layer, format.name(), gradient, describeMagnitude(factor)),
            {FindingKind::SlotUnderflow, "its slots", factor, format}};
    }
    return std::nullopt;
}

std::optional<Cause> findAdamFault(const Runner& runner) {
    const char* const backend = rulesOf(runner.policies().framework).updates.adamFollowsFirstVariableOn;
    const OptimizerRule& rule = runner.task().optimizer;
    const auto first = std::ranges::find_if(runner.variables(), &Variable::trainable);
    const bool isAdam = rule.kind == OptimizerKind::Adam || rule.kind == OptimizerKind::AdamW;
    if (backend == nullptr || !isAdam || first == runner.variables().end()) return std::nullopt;
    const Format format = first->type.format;
    const auto moves = [&](const Variable& each) {
        return each.trainable && roundTo(rule.beta2, each.type.format) != 1;
    };
    if (roundTo(rule.beta2, format) != 1 || std::ranges::none_of(runner.variables(), moves)) return std::nullopt;
    return Cause{
        first->layer,
        StepPass::Update,
        fmt::format("on the {} back end no layer would move, as Adam rounds beta_2 to 1 in {}, the format of {}",
                    backend, format.name(), first->name),
        {FindingKind::BackendFault, "its variables", std::nullopt, format}};
}

std::optional<Cause> findNadamFault(const Runner& runner) {
    const char* const backend = rulesOf(runner.policies().framework).updates.nadamStallsUnderScalingOn;
    if (backend == nullptr || runner.task().optimizer.kind != OptimizerKind::Nadam || !runner.scalesDynamically())
        return std::nullopt;
    return Cause{
        "",
        StepPass::Update,
        fmt::format("on the {} back end Nadam would take larger steps than it does here, as loss scaling stops its "
                    "bias correction",
                    backend),
        {FindingKind::BackendFault, "its slots"}};
}

}  // namespace

bool losesEpsilon(const OptimizerRule& rule, Format format) {
    const bool isAdamax = rule.kind == OptimizerKind::Adamax;
    if (!isAdamax && (optimizerSpec(rule.kind).secondMoment == nullptr || rule.kind == OptimizerKind::Adafactor))
        return false;
    // Adamax multiplies epsilon by its bias correction, and Adagrad adds it to its accumulator.
    const double factor = isAdamax ? 1 - rule.beta1 : 1,
                 start = rule.kind == OptimizerKind::Adagrad ? rule.initialAccumulator : 0;
    return roundTo(start + factor * roundTo(rule.epsilon, format), format) == 0;
}

std::vector<Cause> findOptimizerRisks(const Runner& runner) {
    std::vector<Cause> risks;
    for (const std::optional<Cause>& risk :
         {findZeroDivisor(runner), findSlotUnderflow(runner), findAdamFault(runner), findNadamFault(runner)}) {
        if (risk) risks.push_back(*risk);
    }
    return risks;
}

}  // namespace mantissa
