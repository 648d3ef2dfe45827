#include "engine/runs/exports/csv_and_jsonl_logs.h"

#include <algorithm>

#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/exports/csv_cell.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa {
namespace {

using UseRow = std::function<void(JsonFields)>;

constexpr std::array kHistograms{"outputs", "gradients", "updates"};
constexpr std::array kHistogramParts{"lowest_exponent", "counts", "zeros", "not_finite"};

void forEachStep(const RunLog& run, const UseRow& use) {
    auto validation = run.validations.begin();
    auto event = run.events.begin();
    for (const StepRecord& step : run.steps) {
        JsonFields row = stepFields(step);
        row.emplace_back("learning_rate", step.learningRate);
        row.emplace_back("step_ms", step.milliseconds);
        for (; validation != run.validations.end() && validation->step <= step.step; ++validation) {
            if (validation->step == step.step) addMetrics(row, *validation);
        }
        std::vector<std::string> messages;
        for (; event != run.events.end() && event->step <= step.step; ++event) messages.push_back(event->message);
        if (!messages.empty()) row.emplace_back("event", joined(messages, " "));
        use(std::move(row));
    }
}

void forEachProbedLayer(const RunLog& run, const UseRow& use) {
    for (const ProbeRecord& probe : run.probes) {
        for (const LayerStatistics& layer : probe.layers) {
            JsonFields row = layerFields(layer);
            row.insert(row.begin(), {{"step", probe.step}, {"loss_scale", probe.lossScale}});
            use(std::move(row));
        }
    }
}

void forEachRow(const ExportSource& source, LogTable table, const UseRow& use) {
    for (size_t index = 0; index < source.ids.size(); ++index) {
        source.forEachChunk(index, table == LogTable::Probes, [&](const RunLog& run) {
            const UseRow useOfRun = [&](JsonFields row) {
                row.insert(row.begin(), {{"run", run.info.id}, {"variant", run.info.variant}});
                row.emplace_back("framework", kFrameworks.of(run.info.policy.framework));
                if (!run.info.name.empty()) row.emplace_back("name", run.info.name);
                use(std::move(row));
            };
            if (table == LogTable::Steps) return forEachStep(run, useOfRun);
            if (table == LogTable::Probes) return forEachProbedLayer(run, useOfRun);
            for (const EventRecord& event : run.events) useOfRun(eventFields(event));
        });
    }
}

std::vector<std::string> columnsOf(const ExportSource& source, LogTable table) {
    std::vector<std::string> columns{"run", "variant", "step"};
    const auto add = [&](const std::vector<std::string>& more) {
        for (const std::string& column : more) {
            if (std::ranges::count(columns, column) == 0) columns.push_back(column);
        }
    };
    const auto anyRun = [&](const auto& holds) { return std::ranges::any_of(source.ids, holds); };
    if (table == LogTable::Steps) {
        add({"loss", "loss_scale", "skipped", "twin_loss", "divergence", "learning_rate", "step_ms"});
        for (const int64_t id : source.ids) add(source.store.records(id).metricNames());
        add({"event"});
        for (const int64_t id : source.ids) add(source.store.records(id).optionalStepFields());
    } else if (table == LogTable::Probes) {
        add({"loss_scale", "layer", "policy"});
        for (const Measure& measure : measures()) add({measure.key});
        for (const char* histogram : kHistograms) {
            for (const char* part : kHistogramParts) add({fmt::format("{}_{}", histogram, part)});
        }
    } else {
        add({"layer", "pass", "kind", "cause", "tensor", "value", "format", "limit", "row", "advice"});
        if (anyRun([&](int64_t id) { return source.store.summary(id).info.isWatched(); })) add({"rank"});
    }
    if (anyRun([&](int64_t id) { return !source.store.summary(id).info.name.empty(); })) add({"name"});
    if (anyRun([&](int64_t id) { return source.store.summary(id).info.policy.framework != Framework::Ideal; }))
        add({"framework"});
    return columns;
}

/// Replaces each histogram with a cell for each of its parts. Its counts share one cell, with spaces between them.
void flattenHistograms(JsonFields& row) {
    JsonFields parts;
    for (const auto& [histogram, value] : row) {
        if (!value.is<Config>()) continue;
        for (const auto& [key, part] : value.as<Config>()) {
            std::vector<std::string> counts;
            if (part.is<Value::List>())
                std::ranges::transform(part.as<Value::List>(), std::back_inserter(counts), csvCell);
            parts.emplace_back(fmt::format("{}_{}", histogram, key),
                               part.is<Value::List>() ? Value(joined(counts, " ")) : part);
        }
    }
    std::erase_if(row, [](const auto& field) { return field.second.template is<Config>(); });
    std::ranges::move(parts, std::back_inserter(row));
}

}  // namespace

void writeCsv(const ExportSource& source, LogTable table, const WriteBytes& write, char separator) {
    const std::vector<std::string> columns = columnsOf(source, table);
    std::string line;
    const auto writeLine = [&](const auto& cellOf) {
        line.clear();
        for (const std::string& column : columns) (line += cellOf(column)) += separator;
        line.back() = '\n';
        write(line);
    };
    writeLine(csvCell);
    forEachRow(source, table, [&](JsonFields row) {
        if (table == LogTable::Probes) flattenHistograms(row);
        writeLine([&](const std::string& column) {
            const auto field = std::ranges::find(row, column, &JsonFields::value_type::first);
            return field == row.end() ? "" : csvCell(field->second);
        });
    });
}

void writeJsonLines(const ExportSource& source, LogTable table, const WriteBytes& write) {
    forEachRow(source, table, [&](const JsonFields& row) { write(jsonLine(row) + '\n'); });
}

}  // namespace mantissa
