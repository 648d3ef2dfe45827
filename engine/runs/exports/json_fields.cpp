#include "engine/runs/exports/json_fields.h"
#include "engine/runs/explain_run.h"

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
    if (step.agreement) fields.emplace_back("agreement", *step.agreement);
    if (step.answerError) fields.emplace_back(step.agreement ? "kl" : "relative_error", *step.answerError);
    return fields;
}

void addVerdict(JsonFields& fields, const Verdict& verdict) {
    fields.insert(fields.end(), {{"safety", kSafeties.of(verdict.safety)}, {"tolerance", verdict.tolerance}});
    Config harm;
    for (const auto& [name, figure] :
         {std::pair{"loss", verdict.loss}, {"accuracy", verdict.accuracy}, {"output_loss", verdict.outputLoss}}) {
        if (!figure) continue;
        Config members{{"value", figure->own}, {"float32", figure->twin}, {"allowed", figure->allowed}};
        if (figure->harm) members["interval"] = Value::List{figure->harm->low, figure->harm->high};
        if (name == std::string_view("output_loss")) members["output"] = verdict.output;
        harm[name] = members;
    }
    if (verdict.answers && verdict.answers->agreement) harm["changed_answers"] = verdict.answers->clearChanges;
    if (!harm.empty()) fields.emplace_back("harm", harm);
    if (verdict.seedsNeeded > 0) fields.emplace_back("seeds_needed", verdict.seedsNeeded);
    Value::List findings;
    for (const EventRecord& finding : verdict.findings) {
        const JsonFields members = eventFields(finding);
        findings.emplace_back(Config(members.begin(), members.end()));
    }
    fields.emplace_back("findings", findings);
}

void addDivergence(JsonFields& fields, const Evidence& evidence) {
    const AnswerDivergence answers =
        (evidence.isInference ? evidence.onSameWeights : evidence.fromTwin).value_or(AnswerDivergence{});
    for (const auto& [name, value] :
         {std::pair{"agreement", answers.agreement}, {"kl", answers.kl}, {"relative_error", answers.relativeError}}) {
        if (value) fields.emplace_back(name, *value);
    }
    if (const auto& drift = evidence.drift)
        fields.emplace_back("yardstick",
                            Config{{"step", drift->step}, {"divergence", drift->divergence}, {"drift", drift->nudged}});
}

JsonFields summaryFields(const RunLog& run, std::optional<double> tolerance) {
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
    const Evidence evidence = evidenceOf(run);
    const Verdict verdict = judge(evidence, tolerance);
    addDivergence(fields, evidence);
    addVerdict(fields, verdict);
    fields.emplace_back("message", verdict.message);
    return fields;
}

}  // namespace mantissa
