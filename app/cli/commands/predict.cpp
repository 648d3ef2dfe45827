#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/notices.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/print_decoding.h"
#include "app/cli/signals.h"
#include "app/jobs/backends.h"
#include "app/jobs/prediction.h"
#include "engine/data/text/corpus.h"
#include "engine/generation/decode_comparison.h"
#include "engine/io/json.h"
#include "engine/model/lowering.h"
#include "engine/project/framework_notes.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {
namespace {

struct PredictOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    std::string out;
    bool training = false;
    std::vector<std::string> texts;
    std::optional<int64_t> length;

    void declare(ArgumentParser& parser) {
        model.declareRequired(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        parser
            .option("--out", "PATH", &out,
                    "The .csv, .tsv or .npz file to write. Without it, a translator is scored on its sentence pairs")
            .needs("--data");
        parser.flag("--training", &training, "Run random layers and batch normalisation as in training").needs("--out");
        parser.repeated("--text", "TEXT", &texts, "Translate this, or go on from it, under each variant and in float32")
            .excludes("--out");
        parser
            .integer("--length", &length, 1, kMaxContinuationLength,
                     "How many characters or tokens to write. Default: 200 characters, or 32 tokens")
            .needs("--text");
    }
};

/// Without --out: generates text from each --text, or scores a translator on its data.
int predictText(const PredictOptions& options) {
    // Decoding is quick, and its purpose is to compare variants.
    Project project = options.model.loadProject({.setData = setDataToPredict, .allVariantsByDefault = true});
    project.optimizerState.reset();  // Decoding does not use it, so print no notice about it.
    const bool hasPairs = !project.data.empty() && textTaskOf(project.data) == DataTask::Translation;
    if (options.texts.empty() && (!hasPairs || project.tokenizer))
        refuse("give --data and --out, or for a text model --text. See `mantissa predict --help`.");
    const DecodeRequest request = within(options.model.path, [&] { return makeDecodeRequest(project); });
    printNotices(project);
    options.model.warnIfUntrained(project);
    const std::unique_ptr<Backend> backend = makeBackend(options.backend);
    DataSpec scored = project.data;
    if (options.model.data.path)
        std::tie(scored.validationSplit, scored.pairs) = std::pair(0, 0);  // Score all of --data, as a test set.
    if (options.texts.empty()) printExactMatchScores(request, scored, *backend, options.json);
    const int64_t length = options.length.value_or(defaultContinuationLength(request.unit()));
    for (const std::string& prompt : options.texts)
        printDecoding(decodeAndCompare(request, prompt, length, *backend), options.json);
    return 0;
}

int predictToFile(const PredictOptions& options) {
    const Project project = options.model.loadProject({.setData = setDataToPredict});
    if (project.variants.size() > 1) refuse("predict runs one model. Choose one --variant.");
    within(options.model.path,
           [&] { lower(project.graph, project.variants.front().policies).requireDeclaredDtypes(); });
    const PredictionReport report = predict({project,
                                             options.out,
                                             options.training ? Mode::InferAsInTraining : Mode::Infer,
                                             {Store::defaultPath()},
                                             cancelOnSignals()},
                                            *makeBackend(options.backend));
    printNotices(report.notices);
    options.model.warnIfUntrained(project);
    const Framework framework = project.variants.front().policies.framework;
    for (const auto& [name, shape] : report.outputs) {
        const JsonFields fields{{"output", name},
                                {"shape", Value::List(shape.begin(), shape.end())},
                                {"arithmetic", report.arithmetic},
                                {"framework", kFrameworks.of(framework)}};
        std::cout << (options.json ? jsonLine(fields)
                                   : fmt::format("Wrote {} {} to {} ({}).", name, describe(shape), options.out,
                                                 report.arithmetic))
                  << '\n';
    }
    if (!options.json) std::cout << describeFramework(framework) << '\n';
    if (report.nonFiniteMessage.empty()) return 0;
    std::cerr << "mantissa: " << report.nonFiniteMessage << '\n';
    return 1;
}

int runPredict(const PredictOptions& options) {
    return options.out.empty() ? predictText(options) : predictToFile(options);
}

}  // namespace

Command predictCommand() {
    return makeCommand("predict", "Run inference", runPredict);
}

}  // namespace mantissa::cli
