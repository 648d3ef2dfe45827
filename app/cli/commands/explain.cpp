#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/resume_options.h"
#include "app/cli/print_table.h"
#include "app/cli/run_training.h"
#include "engine/project/framework_notes.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

struct ExplainOptions {
    RunListOptions runs;  // A list, so that a second RUN gets a helpful message.
    std::optional<int64_t> step;
    bool fix = false;
    bool layers = false;
    SaveOptions save;
    MovedDataOptions data;
    BackendChoice backend;
    bool json = false;

    void declare(ArgumentParser& parser) {
        runs.declare(parser);
        parser.integer("--step", &step, 1, kMaxCount, "The skipped step. Default: the first that is a fault");
        parser.flag("--fix", &fix, "Widen the layers that overflow, and train on from that step as a new run");
        parser.flag("--layers", &layers, "Print each layer's figures instead, from the last probe up to --step")
            .excludes("--fix");
        save.declare(parser).needs("--fix");
        data.declare(parser).needs("--fix");
        declareBackend(parser, backend);
        declareJson(parser, json);
    }
};

int printLayerStatistics(const RunLog& run, const ExplainOptions& options) {
    const ProbeRecord* const probe = run.probeAt(options.step.value_or(kMaxCount));
    if (probe == nullptr) refuse("run {} has no probes. Train it again without --no-probes.", run.info.id);
    if (!options.json) {
        std::cout << "Run " << run.info.id << ", step " << probe->step << ", loss scale "
                  << describeMagnitude(probe->lossScale) << ":\n";
        printTable(probeTable(*probe));
        return 0;
    }
    for (const LayerStatistics& layer : probe->layers) {
        JsonFields fields = layerFields(layer);
        fields.insert(fields.begin(), {{"step", probe->step}, {"loss_scale", probe->lossScale}});
        std::cout << jsonLine(fields) << '\n';
    }
    return 0;
}

/// The command line that would fix the skip, or empty if there is none.
std::string suggestedFix(const RunLog& run, const Explanation& explanation) {
    if (!explanation.cause || !explanation.cause->isSkip() || !run.overflowSnapshotFor(*explanation.cause)) return "";
    return fmt::format("mantissa explain {} --step {} --fix", run.info.id, explanation.cause->step);
}

void printExplanationJson(const RunLog& run, const Explanation& explanation) {
    JsonFields fields =
        explanation.cause
            ? eventFields(*explanation.cause)
            : JsonFields{{"step", nullptr}, {"layer", nullptr}, {"pass", nullptr}, {"cause", explanation.summary}};
    if (const std::string fix = suggestedFix(run, explanation); !fix.empty()) fields.emplace_back("fix", fix);
    addChanges(fields, run.info);
    Value::List findings;
    for (const EventRecord& finding : explanation.findings) {
        const JsonFields findingFields = eventFields(finding);
        findings.emplace_back(Config(findingFields.begin(), findingFields.end()));
    }
    fields.insert(fields.end(), {{"run", run.info.id},
                                 {"framework", kFrameworks.of(run.info.policy.framework)},
                                 {"skipped_steps", run.totals.skippedSteps},
                                 {"summary", explanation.summary},
                                 {"findings", findings}});
    std::cout << jsonLine(fields) << '\n';
}

void printEvent(const EventRecord& event, bool withFacts) {
    std::cout << '\n' << (event.finding ? titleOf(event.finding->kind) + ". " : "") << event.message << '\n';
    std::vector<Row> facts;
    for (const auto& [name, fact] : eventDetails(event)) facts.push_back({"  " + name, fact});
    if (withFacts && !facts.empty()) printTable(facts);
    if (event.finding) std::cout << adviceOn(*event.finding) << '\n';
}

void printExplanationText(const RunLog& run, const Explanation& explanation) {
    std::cout << "Run " << run.info.id << ", " << run.info.title << " under " << run.info.describePolicy() << ". "
              << explanation.summary << ' ' << describeFramework(run.info.policy.framework) << '\n';
    if (explanation.cause) printEvent(*explanation.cause, true);
    if (const std::string fix = suggestedFix(run, explanation); !fix.empty())
        std::cout << "To widen what overflows, replay the batch and carry on: " << fix << '\n';
    for (const EventRecord& finding : explanation.findings) {
        if (!explanation.cause || finding.message != explanation.cause->message) printEvent(finding, false);
    }
}

int fixAndContinue(const RunLog& run, const Explanation& explanation, const ExplainOptions& options) {
    if (!explanation.cause || !explanation.cause->isSkip())
        refuse("--fix: run {} has no skipped step to fix.", run.info.id);
    const EventRecord& cause = *explanation.cause;
    if (cause.finding && !cause.finding->wideningMayCure())
        refuse("--fix: widening a layer would not help. {} {}", cause.message, adviceOn(*cause.finding));
    const std::optional<int64_t> step = run.overflowSnapshotFor(cause);
    if (!step)
        refuse("--fix: run {} kept no weights for that step. Train it again with --layer-policy {}=float32.",
               run.info.id, cause.layer);
    TrainingRequest request = requestToFixAtStep(options.runs.store.path(), run.info.id, *step, options.backend);
    options.data.applyTo(request);
    return runTraining(request, options.save, options.json);
}

int runExplain(const ExplainOptions& options) {
    if (options.runs.references.size() > 1)
        refuse("explain takes one RUN. To hold several side by side, use `mantissa compare`.");
    Store store = options.runs.store.openExisting();
    const RunLog run = store.load(store.find(options.runs.references.front()));
    if (options.layers) return printLayerStatistics(run, options);
    const Explanation explanation = within("--step", [&] { return explain(run, options.step); });
    if (options.fix) return fixAndContinue(run, explanation, options);
    options.json ? printExplanationJson(run, explanation) : printExplanationText(run, explanation);
    return 0;
}

}  // namespace

Command explainCommand() {
    return makeCommand("explain", "Name the cause of a skipped step or of the first NaN, and what went wrong silently",
                       runExplain);
}

}  // namespace mantissa::cli
