#include <cmath>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/notices.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/options/save_options.h"
#include "app/cli/options/training_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/cli/print_text.h"
#include "app/cli/signals.h"
#include "app/jobs/advise_and_profile.h"
#include "app/jobs/prediction.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/json.h"
#include "engine/io/pytorch/policy_code.h"
#include "engine/model/modules.h"
#include "engine/numerics/number_representation.h"
#include "engine/runs/comparison/recipe_tables.h"
#include "engine/runs/exports/json_fields.h"
#include "engine/runs/store/store.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct AdviseOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    SplitOptions split;
    PrecisionOptions precision;
    VerdictOptions verdict;
    bool inference = false, progress = false;
    std::optional<double> seconds, narrowShare;
    std::optional<int64_t> steps;  // The length of each trial run, and not of the project's training.
    std::optional<int64_t> epochs;
    SaveOptions save;

    void declare(ArgumentParser& parser) {
        model.declare(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        split.declare(parser);
        precision.declare(parser);
        verdict.declare(parser);
        parser.flag("--inference", &inference, "Judge the model's predictions alone, which needs no targets");
        parser.option("--budget", "SECONDS", &seconds,
                      "The time for the search. Default: 60, or up to 600 for a large model");
        parser
            .integer("--steps", &steps, 2, kMaxCount,
                     "Steps in each trial. Default: the project's, or as many as the budget allows")
            .excludes("--inference");
        parser.integer("--epochs", &epochs, 1, kMaxCount, "The length of the run to judge. Default: the project's")
            .excludes("--inference");
        parser.option("--narrow-share", "SHARE", &narrowShare,
                      "For a recipe, advise the plan that keeps this much of it, from 0 to 1");
        parser.flag("--progress", &progress, "Print a line after each trial too").needs("--json");
        save.declare(parser).help("Write the advised variant, as a project (.mantissa) or a Keras model (.keras)");
    }
};

AdviceQuestion parseQuestion(const AdviseOptions& options) {
    AdviceLimits limits{.tolerance = options.verdict.parse().tolerance,
                        .steps = options.steps.value_or(0),
                        .narrowShare = options.narrowShare};
    if (const double share = options.narrowShare.value_or(0); !(share >= 0 && share <= 1))
        refuse("--narrow-share is {:g}, but must be from 0 to 1.", share);
    limits.seconds = options.seconds.value_or(limits.seconds);
    if (!(limits.seconds > 0) || std::isinf(limits.seconds))
        refuse("--budget is {:g}, but must be a number of seconds above 0.", limits.seconds);
    const PolicyOptions& policy = options.model.policy;
    return {limits, options.inference, policy.global || !policy.layers.empty()};
}

void printAdviceText(const Advice& advice) {
    printParagraph(advice.summary);
    std::vector<Row> rows{{"Layer", "Policy", "Evidence"}};
    for (const auto& [layer, policy, evidence] : advice.kept) rows.push_back({layer, policy.name(), evidence});
    if (rows.size() > 1) {
        std::cout << '\n';
        printTable(rows);
    }
    if (advice.curve.empty()) return;
    std::cout << fmt::format("\nHarm{} against the share that stays narrow. Pick another with --narrow-share.\n",
                             advice.harmMeasure.empty() ? "" : ", as " + advice.harmMeasure + ",");
    printTable(tradeOffTable(advice));
}

void printAdviceJson(const Advice& advice, const Project& project) {
    const Variant& target = project.variants.front();
    Value::List layers;
    Config evidence, policies;
    for (const Advice::KeptLayer& kept : advice.kept) {
        layers.emplace_back(kept.layer);
        evidence[kept.layer] = kept.evidence;
    }
    const Policies advised = advice.variant.value_or(Variant{}).policies;
    for (const auto& [layer, policy] : advised.overrides) policies[layer] = policy.name();
    const PairedFigure loss = advice.advised.value_or(Verdict{}).loss.value_or(PairedFigure{});
    JsonFields fields{{"status", kAdviceOutcomes.of(advice.outcome)},
                      {"policy", target.policies.global.name()},
                      {"framework", kFrameworks.of(target.policies.framework)},
                      {"layers", layers},
                      {"layer_policies", policies},
                      {"evidence", evidence},
                      {"remedies", Value::List(advice.remedies.begin(), advice.remedies.end())},
                      {"advised_policy", advice.variant ? Value(advised.global.name()) : Value()},
                      {"advised_safety", advice.advised ? Value(kSafeties.of(advice.advised->safety)) : Value()},
                      {"gap", loss.twin == 0 ? Value() : Value((loss.own - loss.twin) / std::abs(loss.twin))},
                      {"steps", advice.steps},
                      {"trials", advice.trials},
                      {"message", advice.summary}};
    if (advice.variant) fields.emplace_back("initial_loss_scale", advice.variant->lossScale.initial);
    if (advice.variant && hasModules(project.graph))
        fields.emplace_back("pytorch", torchPolicySettings(project.graph, advised));
    if (!advice.curve.empty()) {
        Value::List curve;
        for (const Advice::TradeOff& point : advice.curve) {
            curve.push_back(tradeOffFields(point));
            if (point.isAdvised) fields.emplace_back("narrow_share", point.narrowShare);
        }
        fields.insert(fields.end(), {{"harm_measure", advice.harmMeasure}, {"curve", curve}});
    }
    if (advice.askedEvidence) addDivergence(fields, *advice.askedEvidence);
    addVerdict(fields, advice.asked.value_or(Verdict{}));
    std::cout << jsonLine(fields) << '\n';
}

int runAdvise(const AdviseOptions& options) {
    AdviceQuestion question = parseQuestion(options);
    ProjectOverrides overrides{.split = options.split, .precision = options.precision};
    overrides.adjustTraining = [&](TrainingConfig& training) {
        LengthOptions{std::nullopt, options.epochs}.applyTo(training);
    };
    if (options.inference) overrides.setData = setDataToPredict;
    Project project = options.model.loadProject(overrides);
    if (!options.seconds) question.limits.seconds = defaultAdviceSeconds(*project.weights);
    if (project.variants.size() > 1) refuse("advise starts from one variant. Choose one --variant.");
    if (const auto& path = options.save.path; path && namesArrayArchive(*path))
        refuse("--save {}: weights alone would not hold the advice. Name a .mantissa or a .keras file.", *path);
    const std::optional<ModelSaver> out = options.save.outputFor(project, Store::defaultPath());
    if (options.inference) {
        if (project.data.empty()) refuse("--inference needs inputs to predict from. Name them with --data.");
        options.model.warnIfUntrained(project);
    } else {
        within(options.model.path, [&] { checkTrainable(project); });
        printNotices(project);
    }

    const Advice advice = adviseProject(
        project, question, options.backend, cancelOnSignals(), [&](const std::string& message, double fraction) {
            if (!options.json) std::cerr << message << '\n';
            if (options.progress)
                std::cout << jsonLine({{"progress", fraction}, {"message", message}}) << '\n' << std::flush;
        });
    if (!options.json) std::cerr << '\n';  // It sets the trials apart from the advice.
    options.json ? printAdviceJson(advice, project) : printAdviceText(advice);
    if (advice.variant && out) {
        project.variants = {*advice.variant};
        if (advice.widensLosses) widenLosses(project.training);
        printNotices(out->save(project));
    }
    const bool hasAdvice = advice.variant && advice.outcome != Advice::Outcome::NoneMeets;
    return options.verdict.parse().exitStatus(advice.asked.value_or(Verdict{}).safety, hasAdvice ? 0 : 1);
}

}  // namespace

Command adviseCommand() {
    return makeCommand("advise", "Find the cheapest change that makes a policy safe", runAdvise);
}

}  // namespace mantissa::cli
