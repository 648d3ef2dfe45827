#include "engine/runs/exports/json_fields.h"

#include <cmath>

namespace mantissa {

void addMetrics(JsonFields& fields, const ValidationRecord& validation) {
    for (const Metric& metric : validation.metrics) {
        fields.emplace_back(metric.name(), metric.value);
        if (metric.twin) fields.emplace_back("twin_" + metric.name(), *metric.twin);
    }
}

void addChanges(JsonFields& fields, const RunInfo& run) {
    constexpr std::array kKinds{"widened", "policy", "learning_rate", "loss_scale", "data"};
    Value::List changes;
    for (const ChangeSummary& change : run.changes) {
        changes.emplace_back(Config{{"after_step", change.afterStep},
                                    {"kind", kKinds.at(static_cast<size_t>(change.kind))},
                                    {"policy", change.policy.describe()}});
    }
    if (!changes.empty()) fields.emplace_back("changes", std::move(changes));
}

JsonFields stepFields(const StepRecord& step) {
    JsonFields fields{
        {"step", step.step}, {"loss", step.loss}, {"loss_scale", step.lossScale}, {"skipped", step.skipped}};
    if (step.twinLoss) fields.emplace_back("twin_loss", *step.twinLoss);
    if (step.divergence) fields.emplace_back("divergence", *step.divergence);
    if (step.lostUpdates) fields.emplace_back("lost_updates", *step.lostUpdates);
    return fields;
}

JsonFields summaryFields(const RunLog& run) {
    JsonFields fields{{"run", run.info.id},
                      {"status", kRunStatuses.of(run.totals.status)},
                      {"steps", run.totals.steps},
                      {"skipped_steps", run.totals.skippedSteps},
                      {"step_ms", std::round(run.totals.stepMilliseconds * 1e3) / 1e3}};
    if (!run.validations.empty()) addMetrics(fields, run.validations.back());
    fields.insert(fields.end(), {{"variant", run.info.variant},
                                 {"policy", run.info.policy.describe()},
                                 {"framework", kFrameworks.of(run.info.policy.framework)},
                                 {"backend", run.info.backend},
                                 {"arithmetic", run.info.arithmetic.describe()}});
    addChanges(fields, run.info);
    if (!run.totals.reason.empty()) fields.emplace_back("reason", run.totals.reason);
    if (run.totals.probeTimeFraction)
        fields.emplace_back("probe_share", std::round(*run.totals.probeTimeFraction * 1e4) / 1e4);
    if (run.info.parent != 0) fields.emplace_back("parent", run.info.parent);
    if (!run.info.name.empty()) fields.emplace_back("name", run.info.name);
    return fields;
}

}  // namespace mantissa
