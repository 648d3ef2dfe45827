#include "engine/diagnostics/advisor/trial_run.h"

#include <algorithm>
#include <numeric>

namespace mantissa {
namespace {

/// A trial fails if this much of a tensor's norm flushes to zero, and what depends on it has this relative error.
constexpr double kFatalLostFraction = 0.9, kFatalError = 0.5;

double finiteOr(std::optional<double> value, double otherwise) {
    return value && std::isfinite(*value) ? *value : otherwise;
}

std::optional<Cause> failureIn(const ProbeResult& probed) {
    for (const Cause& problem : probed.findings) {
        const LayerStatistics* const layer = probed.record.find(problem.layer);
        if (problem.finding.kind == FindingKind::SilentOverflow && problem.pass == StepPass::Forward &&
            !layer->policy.rounding.saturates)
            return problem;
    }
    for (const Underflow& underflow : probed.underflows) {
        if (underflow.lostFraction >= kFatalLostFraction && underflow.error >= kFatalError)
            return underflow.toCause(probed.record.lossScale);
    }
    return std::nullopt;
}

void addSuspicion(const ProbeResult& probed, const Runner& runner, std::map<std::string, double>& suspicion) {
    const auto raise = [&](const std::string& layer, double error) {
        suspicion[layer] = std::max(suspicion[layer], error);
    };
    for (const Underflow& underflow : probed.underflows)
        raise(underflow.role.layer, std::min(underflow.lostFraction, underflow.error));
    for (const Cause& problem : probed.findings) {
        if (problem.finding.kind == FindingKind::LostUpdates) raise(problem.layer, problem.finding.value.value_or(0));
    }
    const Graph& graph = runner.task().graph;
    std::map<std::string, double> errors;  // By node.
    for (const size_t index : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        const LayerStatistics* const layer = probed.record.find(node.layer);
        if (layer == nullptr) continue;
        double given = 0;
        for (const Source& source : node.sources()) given = std::max(given, errors[source.node]);
        // Independent errors add in quadrature, so this leaves the error that the layer itself introduced.
        const double own = errors[node.name] = finiteOr(layer->outputError, 1);
        raise(node.layer, std::sqrt(std::max(0.0, own * own - given * given)));
    }
}

double meanOfSecondHalf(const std::vector<double>& losses) {
    const std::span half = std::span(losses).subspan(losses.size() / 2);
    return std::accumulate(half.begin(), half.end(), 0.0) / static_cast<double>(half.size());
}

}  // namespace

double TrialRun::gapTo(const TrialRun& baseline) const {
    const double wanted = meanOfSecondHalf(baseline.losses), difference = meanOfSecondHalf(losses) - wanted;
    return difference == 0 ? 0 : difference / std::max(std::abs(wanted), std::abs(baseline.losses.front()) / 10);
}

TrialRun runTrial(Trainer& trainer, BatchSource& source, int64_t steps, const std::function<bool(int64_t)>& isEnough) {
    TrialRun run;
    bool hasProbed = false;
    for (int64_t step = 1; step <= steps && !run.failure && !isEnough(step - 1); ++step) {
        const Batch batch = source.training(step);
        if (step > 1 && trainer.updatesNext() && (!std::exchange(hasProbed, true) || step == steps)) {
            const ProbeResult probed = trainer.probe(batch, step);
            addSuspicion(probed, trainer.runner(), run.suspicion);
            if (run.failure = failureIn(probed); run.failure) break;
        }
        StepResult result = trainer.step(batch, step);
        while (result.outcome == StepOutcome::Skipped && result.cause &&
               result.cause->finding.kind == FindingKind::ScaleProbing) {
            trainer.undoSkippedStatistics();
            result = trainer.step(batch, step);
        }
        run.failure = result.cause;
        if (!run.failure) run.losses.push_back(result.loss);
    }
    return run;
}

}  // namespace mantissa
