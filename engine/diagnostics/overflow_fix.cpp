#include "engine/diagnostics/overflow_fix.h"

#include "engine/diagnostics/skip_cause.h"
#include "engine/model/catalogue.h"
#include "engine/training/validation.h"

namespace mantissa {
namespace {

/// Gives each moving statistic or RNN state that is not finite its initial value again, and returns their names.
std::vector<std::string> resetPoisonedStatistics(Weights& state, const Runner& runner) {
    std::vector<std::string> reset;
    const auto isPoisoned = [&](const std::string& name) {
        const auto found = state.find(name);
        for (int64_t i = 0; found != state.end() && i < found->second.size(); ++i) {
            if (!std::isfinite(found->second.at(i))) return true;
        }
        return false;
    };
    for (const Variable& variable : runner.variables()) {
        if (const bool isVariance = variable.name.ends_with("/running_var");
            (isVariance || variable.name.ends_with("/running_mean")) && isPoisoned(variable.name))
            state[reset.emplace_back(variable.name)].values =
                std::vector<float>(variable.type.size(), isVariance ? 1 : 0);
        const bool isMoving = hasTrait(innermost(*runner.task().graph.findLayer(variable.layer)).className,
                                       LayerTrait::UsesBatchStatistics);
        if (isMoving && !variable.trainable && isPoisoned(variable.name))
            state[reset.emplace_back(variable.name)] =
                initialWeights({variable}, {}, runner.task().seed).at(variable.name);
    }
    for (const std::string& name : runner.carriedStates()) {
        if (isPoisoned(name)) state[reset.emplace_back(name)].values = std::vector<float>(state.at(name).size());
    }
    return reset;
}

/// Returns why the loss of a step that was applied is not finite, or else that of a validation after it. Finite
/// gradients prove neither: those of an absolute error are only signs.
std::optional<Cause> findNonFiniteLoss(Trainer& trainer, const Trainer::Snapshot& before, const FixableSkip& skip,
                                       double loss, const BatchSource* source) {
    if (!std::isfinite(loss)) {
        trainer.restore(before);
        const StepScalars unscaled{.step = static_cast<double>(skip.step)};
        Cause inTraining = findCause(trainer.runner(), skip.batch, unscaled);
        if (!inTraining.layer.empty()) return inTraining;
        return findCauseInValidation(trainer.runner(), skip.batch)
            .value_or(Cause{"", StepPass::Forward, "the loss is not finite"});
    }
    if (source == nullptr) return std::nullopt;
    ValidationDetails details;
    const std::vector<Metric> metrics = validate(trainer, *source, RunControl(), &details);
    if (metrics.empty() || std::isfinite(metrics.front().value)) return std::nullopt;
    Cause cause = details.cause.value_or(Cause{"", StepPass::Forward, "its loss is not finite"});
    cause.message = "in validation, " + cause.message;
    return cause;
}

}  // namespace

std::string promoteToFloat32(Trainer& trainer, const FixableSkip& skip, Arena& arena, const BatchSource* source) {
    Trainer::Snapshot start = trainer.snapshot();
    const std::vector<std::string> reset = resetPoisonedStatistics(start.state, trainer.runner());
    Policies policies = trainer.runner().policies();
    std::vector<std::string> widened;
    double scale = std::max(skip.healthyScale, start.scaler.scale);
    const auto widen = [&](const std::string& layer) {
        policies.overrides[layer] = {};
        widened.push_back(layer);
    };
    // A skip leaves the weights alone, so one copy of the trainer serves for every attempt.
    Trainer copy(trainer.runner().task(), {"", policies, trainer.scaler().settings()}, trainer.learningRate(),
                 start.state, arena);
    copy.restore(start);
    copy.setLossScale(scale);
    const bool stillFails = copy.step(skip.batch, skip.step).cause.has_value();
    copy.restore(start);
    widen(skip.layer);
    copy.setPolicies(policies);
    for (;;) {
        copy.undoSkippedStatistics();
        copy.setLossScale(scale);
        const StepResult result = copy.step(skip.batch, skip.step);
        const std::optional<Cause> fault =
            result.cause ? result.cause : findNonFiniteLoss(copy, start, skip, result.loss, source);
        if (!fault) {
            trainer.setPolicies(policies);
            if (!reset.empty()) trainer.restore(start);
            trainer.setLossScale(scale);
            const bool scales = trainer.scaler().mode() != LossScaleMode::Off;
            return fmt::format(
                "{} took float32{}. The batch of step {} now has finite gradients and a loss of {:.4g}{}{}{}",
                shortList(widened), scales ? ", and the loss scale " + describeMagnitude(scale) : "", skip.step,
                result.loss,
                source != nullptr && source->validationBatches() > 0 ? ", and the validation is finite" : "",
                stillFails ? "."
                           : ". But it had those already, so the weights or the data have changed since it failed.",
                reset.empty() ? ""
                              : fmt::format(" Skipped steps had ruined {}, which start afresh.", shortList(reset)));
        }
        const Cause& cause = *fault;
        if (!result.cause) copy.restore(start);
        if (cause.finding.kind == FindingKind::ScaleProbing && copy.scaler().scale() < scale) {
            scale = copy.scaler().scale();
        } else if (!cause.layer.empty() && cause.finding.format && !cause.finding.format->holds(kFloat32) &&
                   policies.of(cause.layer) != Policy{}) {
            widen(cause.layer);
            copy.setPolicies(policies);
        } else {
            refuse("even with {} in float32, {}.", shortList(widened), cause.message);
        }
    }
}

}  // namespace mantissa
