#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/resume_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/cli/print_text.h"
#include "app/cli/run_training.h"
#include "engine/diagnostics/verdict/verdict_message.h"
#include "engine/project/framework_notes.h"
#include "engine/runs/comparison/recipe_tables.h"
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
    std::optional<std::string> recipe;
    VerdictOptions verdict;
    SaveOptions save;
    MovedDataOptions data;
    BackendChoice backend;
    bool json = false;

    void declare(ArgumentParser& parser) {
        runs.declare(parser);
        parser.integer("--step", &step, 1, kMaxCount, "The skipped step. Default: the first that is a fault");
        parser.flag("--fix", &fix, "Widen the layers that overflow, and train on from that step as a new run");
        parser
            .flag("--layers", &layers,
                  "Print each layer's figures instead, the worst first, from the last probe up to --step")
            .excludes("--fix");
        parser
            .option("--recipe", "R", &recipe,
                    "Rank the layers by the harm that this recipe, such as nvfp4, would do in each")
            .excludes("--fix")
            .excludes("--layers");
        verdict.declare(parser);
        save.declare(parser).needs("--fix");
        data.declare(parser).needs("--fix");
        declareBackend(parser, backend);
        declareJson(parser, json);
    }
};

void printLayerStatistics(const RunLog& run, const Verdict& verdict, const ExplainOptions& options) {
    const ProbeRecord* const probe = run.probeAt(options.step.value_or(kMaxCount));
    if (probe == nullptr) refuse("run {} has no probes. Train it again without --no-probes.", run.info.id);
    std::vector<std::string> named;
    named.reserve(verdict.findings.size());
    for (const EventRecord& finding : verdict.findings) named.push_back(finding.layer);
    const std::vector<const LayerStatistics*> layers = worstFirst(*probe, named);
    if (!options.json) {
        std::cout << "Run " << run.info.id << ", step " << probe->step << ", loss scale "
                  << describeMagnitude(probe->lossScale) << ":\n";
        return printTable(probeTable(layers));
    }
    for (const LayerStatistics* layer : layers) {
        JsonFields fields = layerFields(*layer);
        fields.insert(fields.begin(), {{"step", probe->step}, {"loss_scale", probe->lossScale}});
        std::cout << jsonLine(fields) << '\n';
    }
}

void printRecipeRanking(const RunLog& run, const std::string& given, const ExplainOptions& options) {
    const Recipe recipe = within("--recipe", [&] { return parseRecipe(given); });
    const ProbeRecord* const probe = run.probeOfRecipe(recipe.name(), options.step.value_or(kMaxCount));
    if (probe == nullptr) refuse("run {}: {}", run.info.id, describeMissingRecipe(run, recipe));
    const std::vector<RankedLayer> ranked = rankUnderRecipe(*probe, recipe.name());
    if (!options.json) {
        std::cout << fmt::format(
            "Run {}, step {}, under {}. Each layer's estimated share of the harm, and its worst operand:\n",
            run.info.id, probe->step, recipe.name());
        return printTable(recipeRankingTable(ranked));
    }
    for (const RankedLayer& layer : ranked) {
        JsonFields fields = rankedLayerFields(layer);
        fields.emplace_back("step", probe->step);
        std::cout << jsonLine(fields) << '\n';
    }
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
    fields.insert(fields.end(), {{"run", run.info.id},
                                 {"framework", kFrameworks.of(run.info.policy.framework)},
                                 {"skipped_steps", run.totals.skippedSteps},
                                 {"summary", explanation.summary},
                                 {"message", explanation.verdict.message}});
    Verdict verdict = explanation.verdict;
    verdict.findings = explanation.findings;
    addDivergence(fields, evidenceOf(run));
    addVerdict(fields, verdict);
    std::cout << jsonLine(fields) << '\n';
}

void printEvent(const EventRecord& event, bool withFacts) {
    std::cout << '\n';
    printParagraph((event.finding ? titleOf(event.finding->kind) + ". " : "") + event.message);
    std::vector<Row> facts;
    for (const auto& [name, fact] : eventDetails(event)) facts.push_back({"  " + name, fact});
    if (withFacts && !facts.empty()) printTable(facts);
    if (event.finding) printParagraph(adviceOn(*event.finding));
}

void printExplanationText(const RunLog& run, const Explanation& explanation) {
    printParagraph(fmt::format("Run {}, {} under {}. {}", run.info.id, run.info.title, run.info.describePolicy(),
                               explanation.summary));
    printParagraph(explanation.verdict.message);
    printParagraph(describeDivergence(evidenceOf(run)));
    const bool hasMore = explanation.cause || !explanation.findings.empty();
    if (explanation.verdict.safety == Safety::Safe && explanation.verdict.findings.empty() && hasMore)
        std::cout << "What follows did no harm to this run.\n";
    if (explanation.cause) printEvent(*explanation.cause, true);
    if (const std::string fix = suggestedFix(run, explanation); !fix.empty())
        std::cout << "To widen what overflows, replay the batch and carry on: " << fix << '\n';
    for (const EventRecord& finding : explanation.findings) {
        if (!explanation.cause || finding.message != explanation.cause->message) printEvent(finding, false);
    }
}

int fixAndContinue(const RunLog& run, const Explanation& explanation, const ExplainOptions& options) {
    run.info.requireModel();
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
    request.project.training.tolerance = explanation.verdict.tolerance;
    return runTraining(request, options.save, options.verdict.parse(), options.json);
}

int runExplain(const ExplainOptions& options) {
    if (options.runs.references.size() > 1)
        refuse("explain takes one RUN. To hold several side by side, use `mantissa compare`.");
    Store store = options.runs.store.openExisting();
    const RunLog run = store.load(store.find(options.runs.references.front()));
    const VerdictRule rule = options.verdict.parse();
    if (options.layers || options.recipe) {
        const Verdict verdict = verdictOn(run, rule.tolerance);
        options.recipe ? printRecipeRanking(run, *options.recipe, options)
                       : printLayerStatistics(run, verdict, options);
        return rule.exitStatus(verdict.safety);
    }
    const Explanation explanation = within("--step", [&] { return explain(run, options.step, rule.tolerance); });
    if (options.fix) return fixAndContinue(run, explanation, options);
    options.json ? printExplanationJson(run, explanation) : printExplanationText(run, explanation);
    return rule.exitStatus(explanation.verdict.safety);
}

}  // namespace

Command explainCommand() {
    return makeCommand("explain", "Give a run's verdict, with the cause of each skip and of any silent harm",
                       runExplain);
}

}  // namespace mantissa::cli
