#include "engine/diagnostics/overflow_fix.h"

namespace mantissa {

std::string promoteToFloat32(Trainer& trainer, const FixableSkip& skip, Arena& arena) {
    const Trainer::Snapshot start = trainer.snapshot();
    Policies policies = trainer.runner().policies();
    std::vector<std::string> widened;
    double scale = std::max(skip.healthyScale, start.scaler.scale);
    const auto widen = [&](const std::string& layer) {
        policies.overrides[layer] = {};
        widened.push_back(layer);
    };
    // A skip changes nothing but the scale, so one copy of the trainer serves for every attempt.
    Trainer copy(trainer.runner().task(), {"", policies, trainer.scaler().settings()}, trainer.learningRate(),
                 start.state, arena);
    copy.restore(start);
    copy.setLossScale(scale);
    const bool stillFails = copy.step(skip.batch, skip.step).cause.has_value();
    copy.restore(start);
    widen(skip.layer);
    copy.setPolicies(policies);
    for (;;) {
        copy.setLossScale(scale);
        const StepResult result = copy.step(skip.batch, skip.step);
        if (!result.cause) {
            trainer.setPolicies(policies);
            trainer.setLossScale(scale);
            const bool scales = trainer.scaler().mode() != LossScaleMode::Off;
            return fmt::format(
                "{} took float32{}. The batch of step {} now has finite gradients and a loss of {:.4g}{}",
                shortList(widened), scales ? ", and the loss scale " + describeMagnitude(scale) : "", skip.step,
                result.loss,
                stillFails ? "."
                           : ". But it had those already, so the weights or the data have changed since it failed.");
        }
        const Cause& cause = *result.cause;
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
