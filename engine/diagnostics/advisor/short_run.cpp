#include "engine/diagnostics/advisor/short_run.h"

#include <algorithm>
#include <numeric>

namespace mantissa {
namespace {

/// A tensor has vanished if kVanished of its norm is flushed to zero, and what depends on it has an error of
/// kHalfWrong.
constexpr double kVanished = 0.9, kHalfWrong = 0.5;

double finiteOr(std::optional<double> value, double otherwise) {
    return value && std::isfinite(*value) ? *value : otherwise;
}

std::optional<Cause> faultIn(const Probed& probed) {
    for (const Cause& alarm : probed.alarms) {
        const LayerFigures* const layer = probed.record.find(alarm.layer);
        if (alarm.finding.kind == FindingKind::SilentOverflow && alarm.pass == StepPass::Forward &&
            !layer->policy.rounding.saturates)
            return alarm;
    }
    for (const Flush& flush : probed.flushes) {
        if (flush.share >= kVanished && flush.harm >= kHalfWrong) return flush.alarm(probed.record.lossScale);
    }
    return std::nullopt;
}

void addSuspicion(const Probed& probed, const Runner& runner, std::map<std::string, double>& suspicion) {
    const auto raise = [&](const std::string& layer, double harm) {
        suspicion[layer] = std::max(suspicion[layer], harm);
    };
    for (const Flush& flush : probed.flushes) raise(flush.role.layer, std::min(flush.share, flush.harm));
    for (const Cause& alarm : probed.alarms) {
        if (alarm.finding.kind == FindingKind::LostUpdates) raise(alarm.layer, alarm.finding.value.value_or(0));
    }
    const Graph& graph = runner.task().graph;
    std::map<std::string, double> errors;  // By node.
    for (const size_t index : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        const LayerFigures* const layer = probed.record.find(node.layer);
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

double ShortRun::gapTo(const ShortRun& baseline) const {
    const double wanted = meanOfSecondHalf(baseline.losses), apart = meanOfSecondHalf(losses) - wanted;
    return apart == 0 ? 0 : apart / std::max(std::abs(wanted), std::abs(baseline.losses.front()) / 10);
}

ShortRun takeShortRun(Trainer& trainer, BatchSource& source, int64_t steps,
                      const std::function<bool(int64_t)>& isEnough) {
    ShortRun run;
    bool hasProbed = false;
    for (int64_t step = 1; step <= steps && !run.fault && !isEnough(step - 1); ++step) {
        const Batch batch = source.training(step);
        if (step > 1 && trainer.updatesNext() && (!std::exchange(hasProbed, true) || step == steps)) {
            const Probed probed = trainer.probe(batch, step);
            addSuspicion(probed, trainer.runner(), run.suspicion);
            if (run.fault = faultIn(probed); run.fault) break;
        }
        StepResult result = trainer.step(batch, step);
        while (result.outcome == StepOutcome::Skipped && result.cause &&
               result.cause->finding.kind == FindingKind::ScaleProbing)
            result = trainer.step(batch, step);
        run.fault = result.cause;
        if (!run.fault) run.losses.push_back(result.loss);
    }
    return run;
}

}  // namespace mantissa
