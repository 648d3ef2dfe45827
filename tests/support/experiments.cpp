#include "tests/support/experiments.h"

#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/exports/json_fields.h"
#include "engine/support/overloaded.h"

namespace mantissa::testing {
namespace {

JsonFields comparableFields(const Record& record) {
    JsonFields fields;
    std::visit(Overloaded{
                   [&](const StepRecord& step) { (fields = stepFields(step)).emplace_back("rate", step.learningRate); },
                   [&](const ValidationRecord& validation) { addMetrics(fields, validation); },
                   [&](const EventRecord& event) { fields = eventFields(event); },
                   [&](const ProbeRecord& probe) {
                       (fields = layerFields(probe.layers.back())).emplace_back("step", probe.step);
                   },
                   [&](const std::shared_ptr<const OverflowSnapshot>& kept) { fields = {{"checkpoint", kept->step}}; },
                   [&](const EndRecord& end) {
                       fields = {{kRunStatuses.of(end.status), end.steps}, {end.reason, end.skippedSteps}};
                   },
                   [](const auto&) {},
               },
               record.body);
    return fields;
}

}  // namespace

ToyProblem classification(Graph graph, const Shape& sample, uint64_t seed, int64_t rows) {
    const int64_t width = elementCount(sample);
    std::vector<double> values = valuesOf(randomArray({rows, width}, seed));
    std::vector<int32_t> labels(rows);
    for (int64_t row = 0; row < rows; ++row) {
        labels[row] = static_cast<int32_t>(row % 3);
        for (int64_t i = row % 3; i < width; i += 3) values[row * width + i] += 0.5;
    }
    const std::string output = graph.outputs.front().name;
    const Batch all{rows, {{"x", arrayOf(withBatch(rows, sample), values)}}, {{output, {{rows}, labels}}}};
    return {{.graph = std::move(graph),
             .training = {.losses = {{output, {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}},
                          .steps = 24,
                          .seed = static_cast<int64_t>(seed)},
             .variants = {{"fp16", {kMixedFloat16}}}},
            {all, sliceRows(all, 0, 64)}};
}

TrainingResult trainOn(const ToyProblem& problem, const TrainingOptions& options) {
    const Project& project = problem.project;
    const auto cpu = makeCpuBackend();
    ArraySource source = problem.source();
    Experiment experiment(
        {project.graph, *project.weights, project.training, project.variants, true, options.stepsPerExecution,
         options.probes, nullptr, options.changes, options.checkpoints, options.group},
        source, options.backend == nullptr ? *cpu : *options.backend);
    if (options.fixFrom != nullptr) experiment.resumeFromOverflow(*options.fixFrom, 0);
    if (!options.resumed.empty()) experiment.resume(options.resumed);
    TrainingResult trained{std::vector<RunLog>(project.variants.size()), {}};
    RunControl control;
    experiment.run(control, [&](const Record& record) {
        trained.runs[record.variant].append(record);
        if (const auto* kept = std::get_if<std::shared_ptr<const OverflowSnapshot>>(&record.body))
            trained.overflowSnapshots.push_back(*kept);
        if (const auto* checkpoints = std::get_if<Checkpoints>(&record.body))
            trained.checkpoints.emplace_back(trained.lines.size(), *checkpoints);
        if (const JsonFields fields = comparableFields(record); !fields.empty())
            trained.lines.push_back(fmt::format("{}{}", record.variant, jsonLine(fields)));
        if (options.watch) options.watch(control, record);
    });
    for (size_t i = 0; i < project.variants.size(); ++i) trained.weights.push_back(experiment.weights(i));
    return trained;
}

const EventRecord* firstFindingOfKind(const RunLog& run, FindingKind kind) {
    const auto found = std::ranges::find_if(
        run.events, [&](const EventRecord& event) { return event.finding && event.finding->kind == kind; });
    return found == run.events.end() ? nullptr : &*found;
}

ToyProblem twelveLayerProblem() {
    const auto dense = [](const char* name, const char* activation, int units = 24) {
        return Layer{name, "Dense", {{"units", units}, {"activation", activation}}};
    };
    return classification(chain({12}, {dense("first", "relu"),
                                       dense("second", "relu"),
                                       {"norm", "LayerNormalization"},
                                       {"up", "Rescaling", {{"scale", 1e5}}},
                                       dense("large", "linear"),
                                       {"down", "Rescaling", {{"scale", 1e-5}}},
                                       {"batch_norm", "BatchNormalization", {{"momentum", 0.5}}},
                                       dense("third", "relu"),
                                       {"drop", "Dropout", {{"rate", 0.1}}},
                                       dense("fourth", "tanh"),
                                       dense("fifth", "relu"),
                                       dense("head", "linear", 3)}),
                          {12}, 5);
}

}  // namespace mantissa::testing
