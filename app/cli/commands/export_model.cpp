#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/jobs/hub_export.h"
#include "engine/project/project.h"

namespace mantissa::cli {
namespace {

/// These are the options of python/mantissa/hub.py, declared again so that --help needs no Python.
struct ExportModelOptions {
    HubExport request;
    bool json = false;

    void declare(ArgumentParser& parser) {
        parser.positional("NAME", &request.model, "A language model on the Hugging Face Hub, or a folder with one")
            .required();
        parser
            .option("--text", "PATH", &request.text,
                    "Plain text to train on, or for an encoder-decoder also lines of a source, a tab and its target")
            .required();
        parser.option("--out", "PATH", &request.out, "The .mantissa project to write").required();
        parser.option("--policy", "P", &request.policy, "The policy of the project's variant. Default: mixed_bfloat16");
        parser.integer("--window", &request.window, 2, kMaxWindow, "Tokens in a row. Default: 64");
        parser.integer("--rows", &request.rows, 2, kMaxCount, "The most rows to take from the text. Default: 1024");
        parser.option("--validation-split", "SHARE", &request.validationSplit, "The rows to hold out. Default: 0.1");
        parser.option("--revision", "NAME", &request.revision, "A branch, tag or commit of the model on the Hub");
        parser.flag("--trust-remote-code", &request.trustRemoteCode, "Run Python code that comes with the model");
        declareJson(parser, json);
    }
};

int runExportModel(const ExportModelOptions& options) {
    if (const std::optional<std::string>& policy = options.request.policy)
        within("--policy", [&] { Policy::parse(*policy); });
    becomeHubExporter(options.request, options.json);
}

}  // namespace

Command exportModelCommand() {
    return makeCommand("export-model", "Make a project from a Hugging Face model and a text", runExportModel);
}

}  // namespace mantissa::cli
