#include "engine/store/run_export.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/numerics/number.h"

namespace mantissa {
namespace {

void addMetrics(JsonFields& fields, const ValidationRecord& validation) {
    for (const Metric& metric : validation.metrics) {
        fields.emplace_back(metric.name, metric.value);
        if (metric.twin) fields.emplace_back("twin_" + metric.name, *metric.twin);
    }
}

void forEachRow(const std::vector<RunLog>& runs, const std::function<void(const JsonFields&)>& use) {
    for (const RunLog& run : runs) {
        auto validation = run.validations.begin();
        auto event = run.events.begin();
        for (const StepRecord& step : run.steps) {
            JsonFields row{{"run", run.info.id}, {"variant", run.info.variant}};
            std::ranges::move(stepFields(step), std::back_inserter(row));
            row.emplace_back("learning_rate", step.learningRate);
            row.emplace_back("step_ms", step.milliseconds);
            if (validation != run.validations.end() && validation->step == step.step) addMetrics(row, *validation++);
            std::vector<std::string> messages;
            for (; event != run.events.end() && event->step <= step.step; ++event) messages.push_back(event->message);
            if (!messages.empty()) row.emplace_back("event", joined(messages, " "));
            use(row);
        }
    }
}

}  // namespace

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
                      {"status", kRunStatuses.of(run.tally.status)},
                      {"steps", run.tally.steps},
                      {"skipped_steps", run.tally.skippedSteps},
                      {"step_ms", std::round(run.tally.stepMilliseconds * 1e3) / 1e3}};
    if (!run.validations.empty()) addMetrics(fields, run.validations.back());
    fields.insert(fields.end(), {{"variant", run.info.variant},
                                 {"policy", run.info.policy},
                                 {"backend", run.info.backend},
                                 {"arithmetic", run.info.arithmetic}});
    if (!run.tally.reason.empty()) fields.emplace_back("reason", run.tally.reason);
    if (run.tally.probeShare) fields.emplace_back("probe_share", std::round(*run.tally.probeShare * 1e4) / 1e4);
    if (run.info.parent != 0) fields.emplace_back("parent", run.info.parent);
    return fields;
}

std::string csvCell(const Value& value) {
    if (value.isNull()) return "";
    if (value.is<bool>()) return value.as<bool>() ? "1" : "0";
    if (value.is<int64_t>()) return std::to_string(value.as<int64_t>());
    if (value.is<double>()) return exactDigits(value.number());
    std::string words = value.as<std::string>();
    if (words.find_first_of("=+-@\t\r") == 0) words.insert(0, "'");
    if (words.find_first_of(",;\"\t\r\n") == std::string::npos) return words;
    std::string quoted = "\"";
    for (const char letter : words) quoted.append(letter == '"' ? 2 : 1, letter);
    return quoted + '"';
}

std::string runsAsCsv(const std::vector<RunLog>& runs) {
    std::vector<std::string> columns{"run",     "variant",   "step",       "loss",          "loss_scale",
                                     "skipped", "twin_loss", "divergence", "learning_rate", "step_ms"};
    for (const RunLog& run : runs) {
        JsonFields metrics;
        if (!run.validations.empty()) addMetrics(metrics, run.validations.front());
        for (const auto& metric : metrics) {
            if (std::ranges::count(columns, metric.first) == 0) columns.push_back(metric.first);
        }
    }
    const auto countsLosses = [](const RunLog& run) {
        return std::ranges::any_of(run.steps, [](const StepRecord& step) { return step.lostUpdates.has_value(); });
    };
    columns.emplace_back("event");
    if (std::ranges::any_of(runs, countsLosses)) columns.emplace_back("lost_updates");

    std::string table;
    for (const std::string& column : columns) table += csvCell(column) + ',';
    table.back() = '\n';
    forEachRow(runs, [&](const JsonFields& row) {
        for (const std::string& column : columns) {
            const auto field = std::ranges::find(row, column, &JsonFields::value_type::first);
            table += (field == row.end() ? "" : csvCell(field->second)) + ',';
        }
        table.back() = '\n';
    });
    return table;
}

std::string runsAsJsonLines(const std::vector<RunLog>& runs) {
    std::string lines;
    forEachRow(runs, [&](const JsonFields& row) { lines += jsonLine(row) + '\n'; });
    return lines;
}

}  // namespace mantissa
