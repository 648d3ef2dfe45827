#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "engine/runs/comparison/tables.h"
#include "engine/runs/explanation.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

int printLayers(const RunLog& run, const Options& options) {
    const ProbeRecord* const probe = run.probeAt(options.step.value_or(kMaxCount));
    if (probe == nullptr) refuse("run {} has no probes. Train it again without --no-probes.", run.info.id);
    if (!options.json) {
        std::cout << "Run " << run.info.id << ", step " << probe->step << ", loss scale "
                  << describeMagnitude(probe->lossScale) << ":\n";
        printTable(probeTable(*probe));
        return 0;
    }
    for (const LayerFigures& layer : probe->layers) {
        JsonFields fields = layerFields(layer);
        fields.insert(fields.begin(), {{"step", probe->step}, {"loss_scale", probe->lossScale}});
        std::cout << jsonLine(fields) << '\n';
    }
    return 0;
}

/// Empty if there is no fix to offer.
std::string fixCommand(const RunLog& run, const Explanation& explanation) {
    if (!explanation.cause || !isSkip(*explanation.cause) || !run.overflowSnapshotFor(*explanation.cause)) return "";
    return fmt::format("mantissa explain {} --step {} --fix", run.info.id, explanation.cause->step);
}

void printJson(const RunLog& run, const Explanation& explanation) {
    JsonFields fields =
        explanation.cause
            ? eventFields(*explanation.cause)
            : JsonFields{{"step", nullptr}, {"layer", nullptr}, {"pass", nullptr}, {"cause", explanation.summary}};
    if (const std::string fix = fixCommand(run, explanation); !fix.empty()) fields.emplace_back("fix", fix);
    addChanges(fields, run.info);
    Value::List findings;
    for (const EventRecord& finding : explanation.findings) {
        const JsonFields own = eventFields(finding);
        findings.emplace_back(Config(own.begin(), own.end()));
    }
    fields.insert(fields.end(), {{"run", run.info.id},
                                 {"skipped_steps", run.tally.skippedSteps},
                                 {"summary", explanation.summary},
                                 {"findings", findings}});
    std::cout << jsonLine(fields) << '\n';
}

void printEvent(const EventRecord& event, bool withFacts) {
    std::cout << '\n' << (event.finding ? titleOf(event.finding->kind) + ". " : "") << event.message << '\n';
    std::vector<Row> facts;
    for (const auto& [name, fact] : factsOf(event)) facts.push_back({"  " + name, fact});
    if (withFacts && !facts.empty()) printTable(facts);
    if (event.finding) std::cout << adviceOn(*event.finding) << '\n';
}

void printWords(const RunLog& run, const Explanation& explanation) {
    std::cout << "Run " << run.info.id << ", " << run.info.title << " under " << run.info.describePolicy() << ". "
              << explanation.summary << '\n';
    if (explanation.cause) printEvent(*explanation.cause, true);
    if (const std::string fix = fixCommand(run, explanation); !fix.empty())
        std::cout << "To widen what overflows, replay the batch and carry on: " << fix << '\n';
    for (const EventRecord& finding : explanation.findings) {
        if (!explanation.cause || finding.message != explanation.cause->message) printEvent(finding, false);
    }
}

int fix(const RunLog& run, const Explanation& explanation, const Options& options) {
    if (!explanation.cause || !isSkip(*explanation.cause))
        refuse("--fix: run {} has no skipped step to fix.", run.info.id);
    const EventRecord& cause = *explanation.cause;
    if (cause.finding && !cause.finding->wideningMayCure())
        refuse("--fix: widening a layer would not help. {} {}", cause.message, adviceOn(*cause.finding));
    const std::optional<int64_t> step = run.overflowSnapshotFor(cause);
    if (!step)
        refuse("--fix: run {} kept no weights for that step. Train it again with --layer-policy {}=float32.",
               run.info.id, cause.layer);
    TrainingRequest request =
        requestToMend(requestedStore(options), run.info.id, *step, {options.backend, options.threads});
    applyMovedData(options, request);
    return carryOut(request, options);
}

}  // namespace

int explain(const Options& options) {
    if (options.runs.size() > 1) refuse("explain takes one RUN. To hold several side by side, use `mantissa compare`.");
    Store store(requestedStore(options), Store::Access::Existing);
    const RunLog run = store.load(store.find(options.runs.front()));
    if (options.layers) return printLayers(run, options);
    const Explanation explanation = within("--step", [&] { return mantissa::explain(run, options.step); });
    if (options.fix) return fix(run, explanation, options);
    options.json ? printJson(run, explanation) : printWords(run, explanation);
    return 0;
}

}  // namespace mantissa::cli
