#include "app/cli/options.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "app/jobs/backends.h"
#include "engine/generation/decode_comparison.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/runs/exports/reproduction.h"

namespace mantissa::cli {
namespace {

/// In decimal only: CLI11 itself would read 010 as 8.
CLI::Validator wholeNumber(int64_t min, int64_t max) {
    return {[=](std::string& given) -> std::string {
                int64_t number = 0;
                const auto [end, fault] = std::from_chars(given.data(), given.data() + given.size(), number);
                if (fault != std::errc() || end != given.data() + given.size() || number < min || number > max) {
                    return fmt::format("'{}' is not a whole number from {} to {}", given, min, max);
                }
                given = std::to_string(number);
                return "";
            },
            ""};
}

template <class Number>
void addCount(CLI::App& verb, const char* name, Number& number, int64_t min, int64_t max, const char* help) {
    verb.add_option(name, number, help)->type_name("N")->transform(wholeNumber(min, max));
}

void addRepeatable(CLI::App& verb, const char* name, const char* form, std::vector<std::string>& values,
                   const char* help) {
    verb.add_option(name, values, help)
        ->type_name(form)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void addStore(CLI::App& verb, Options& options) {
    verb.add_option("--store", options.store,
                    "The SQLite file of runs. Default: $MANTISSA_STORE, else one in your data folder")
        ->type_name("PATH");
}

void addJson(CLI::App& verb, Options& options) {
    verb.add_flag("--json", options.json, "Print JSON Lines, and nothing else, on standard output");
}

void addBackend(CLI::App& verb, Options& options) {
    verb.add_option("--backend", options.backend, "cuda, cpu or reference. Default: cuda if there is a GPU, else cpu")
        ->type_name("NAME");
    addCount(verb, "--threads", options.threads, 1, kMaxThreads, "Default: one for each processor");
}

void addPolicies(CLI::App& verb, Options& options) {
    verb.add_option("--policy", options.policy, "The global policy, such as mixed_bfloat16. Layers' own stay")
        ->type_name("P");
    addRepeatable(verb, "--layer-policy", "NAME=P", options.layerPolicies,
                  "The policy of a layer, a pattern (block1/*) or a class (Softmax)");
}

void addModel(CLI::App& verb, Options& options) {
    verb.add_option("MODEL", options.model,
                    "A .mantissa project, a .keras model or example:NAME. Without one, a model is proposed for --data")
        ->type_name("");
    verb.add_option("--data", options.data,
                    "A .csv, .tsv, .txt, .npz, .npy or IDX file, a folder of images or of IDX files, or generated:NAME "
                    "(spirals, wide-range, dates or shapes)")
        ->type_name("PATH");
    verb.add_option("--target", options.target, "The column or array to predict")->type_name("COLUMN");
    verb.add_option("--task", options.task,
                    "classification, regression, reconstruction, forecast, translation or next-character. Default: as "
                    "the data suggests")
        ->type_name("TASK");
    verb.add_option("--decimal", options.decimal, "A table's decimal mark, where it is in doubt: point or comma")
        ->type_name("MARK");
    addRepeatable(verb, "--variant", "NAME", options.variants, "One of the project's variants. Default: the first");
    addPolicies(verb, options);
    addRepeatable(verb, "--set", "KEY=VALUE", options.settings, "Any setting, by its path in the project file");
    verb.add_flag("--reinit", options.reinit, "Draw fresh weights from the seed");
    addCount(verb, "--batch-size", options.batchSize, 1, kMaxCount, "Rows in a batch");
    addCount(verb, "--seed", options.seed, 0, kMaxSeed, "Decides every random draw");
    addBackend(verb, options);
    addJson(verb, options);
}

void addPrecision(CLI::App& verb, Options& options) {
    verb.add_option("--loss-scale", options.lossScale, "auto, dynamic, off, or a fixed number")->type_name("MODE");
    verb.add_option("--update", options.update, "How narrow variables take updates: nearest, stochastic or kahan")
        ->type_name("MODE");
}

void addSplit(CLI::App& verb, Options& options) {
    verb.add_option("--validation-split", options.validationSplit, "Hold out this share of the rows")
        ->type_name("SHARE");
    verb.add_flag("--no-shuffle", options.noShuffle, "Take batches in file order");
}

void addLength(CLI::App& verb, Options& options) {
    addCount(verb, "--steps", options.steps, 0, kMaxCount, "Batches to train on, skipped ones included");
    addCount(verb, "--epochs", options.epochs, 0, kMaxCount, "Passes over the data");
}

/// Neither changes a result.
void addPace(CLI::App& verb, Options& options) {
    verb.add_option("--steps-per-execution", options.stepsPerExecution, "Queue so many steps for each wait, or auto")
        ->type_name("N");
    addCount(verb, "--backup-every", options.checkpointEvery, 1, kMaxCount,
             "Steps between backups. Default: 30 seconds");
}

/// What train and sweep share.
void addTraining(CLI::App& verb, Options& options) {
    addModel(verb, options);
    addSplit(verb, options);
    addPrecision(verb, options);
    addCount(verb, "--replicas", options.replicas, 1, kMaxReplicas, "Copies that share each batch, in each worker");
    verb.add_option("--strategy", options.strategy, "mirrored, multi-worker or central-storage")->type_name("NAME");
    verb.add_option("--gradient-transport", options.transport, "How gradients travel under mpirun: float32 or compute")
        ->type_name("FORMAT");
    addLength(verb, options);
    addPace(verb, options);
    verb.add_flag("--no-twin", options.noTwin, "Do not train a float32 twin");
    verb.add_flag("--no-probes", options.noProbes, "Gather no per-layer statistics");
    addCount(verb, "--probe-every", options.probeEvery, 0, kMaxCount,
             "Steps between probes. Default: 0, for as few as keep their cost under 5%");
    addStore(verb, options);
}

void addSave(CLI::App& verb, Options& options) {
    verb.add_option("--save", options.save,
                    "Write the trained model as .keras, its weights as .npz, or its project as .mantissa")
        ->type_name("OUT");
}

void addRuns(CLI::App& verb, Options& options) {
    verb.add_option("RUN", options.runs, "An id, or 'last'")
        ->required()
        ->type_name("")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    addStore(verb, options);
}

void addMeasure(CLI::App& verb, Options& options) {
    verb.add_option("--measure", options.measure, "What to compare by layer. Default: gradient_error")
        ->type_name("NAME");
}

void addRun(CLI::App& verb, Options& options) {
    verb.add_option("RUN", options.runs, "An id, or 'last'")
        ->required()
        ->type_name("")
        ->expected(1)
        ->allow_extra_args(false);
    addStore(verb, options);
}

void addChanges(CLI::App& verb, Options& options) {
    addRepeatable(
        verb, "--at", "STEP:KEY=VALUE", options.changes,
        "After that step, change the policy, a layer-policy, the update, the learning-rate or the loss-scale");
}

void addTrain(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand("train", "Train, and record the run in the store");
    addTraining(verb, options);
    addChanges(verb, options);
    addSave(verb, options);
}

void addContinuations(CLI::App& app, Options& options) {
    CLI::App* resume = app.add_subcommand("resume", "Continue a stopped or killed run from its last backup");
    CLI::App* fork =
        app.add_subcommand("fork", "Begin a new run from a run's backup, under another policy or for longer");
    for (CLI::App* verb : {resume, fork}) {
        addRun(*verb, options);
        verb->add_option("--data", options.data, "Where the run's data is now")->type_name("PATH");
        addPace(*verb, options);
        addSave(*verb, options);
        addBackend(*verb, options);
        for (const char* name : {"--backend", "--threads", "--backup-every"})
            verb->get_option(name)->description("Default: as the run had it");
        addJson(*verb, options);
    }
    addPolicies(*fork, options);
    fork->add_option("--update", options.update, "nearest, stochastic or kahan")->type_name("MODE");
    addLength(*fork, options);
    addChanges(*fork, options);
}

void addExplain(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand(
        "explain", "Name the cause of a skipped step or of the first NaN, and what went wrong silently");
    addRuns(verb, options);
    addCount(verb, "--step", options.step, 1, kMaxCount, "The skipped step. Default: the first that is a fault");
    CLI::Option* fix =
        verb.add_flag("--fix", options.fix, "Widen the layers that overflow, and train on from that step as a new run");
    verb.add_flag("--layers", options.layers, "Print each layer's figures instead, from the last probe up to --step")
        ->excludes(fix);
    addSave(verb, options);
    verb.get_option("--save")->needs(fix);
    verb.add_option("--data", options.data, "Where the run's data is now")->type_name("PATH")->needs(fix);
    addBackend(verb, options);
    addJson(verb, options);
}

void addComparing(CLI::App& app, Options& options) {
    CLI::App& compare = *app.add_subcommand("compare", "Compare stored runs with each other and with float32");
    addRuns(compare, options);
    addMeasure(compare, options);
    addJson(compare, options);

    CLI::App& sweep = *app.add_subcommand("sweep", "Train every combination that the store lacks, and compare them");
    addTraining(sweep, options);
    addCount(sweep, "--seeds", options.seeds, 1, kMaxSweepRuns,
             "How many seeds, counting up from the project's. Default: 3");
    addRepeatable(sweep, "--vary", "KEY=A,B", options.variations,
                  ("A path as for --set, or one of: " + joined(sweepShorthands())).c_str());
    addMeasure(sweep, options);
}

void addInvestigations(CLI::App& app, Options& options) {
    CLI::App& advise = *app.add_subcommand("advise", "Find the fewest layers that must stay in float32 under a policy");
    addModel(advise, options);
    addSplit(advise, options);
    addPrecision(advise, options);
    advise
        .add_option("--tolerance", options.tolerance,
                    "How far the loss may be from float32's, as 0.02 or 2%, which is the default")
        ->type_name("SHARE");
    advise.add_option("--budget", options.seconds, "The time for the search. Default: 60")->type_name("SECONDS");
    addCount(advise, "--steps", options.steps, 2, kMaxCount,
             "Steps in each short run. Default: as the time allows, up to 200");
    advise.add_option("--save", options.save, "Write a project with the advised variant")->type_name("OUT");
    advise.add_option("--store", options.store)->group("");  // Scripts give it to every verb that trains.

    CLI::App& profile = *app.add_subcommand("profile", "Time a training step by layer and in casts, beside float32");
    addModel(profile, options);
    addPrecision(profile, options);
}

void addPredict(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand("predict", "Run inference");
    addModel(verb, options);
    verb.get_option("MODEL")->required()->description("A .mantissa project or a .keras model");
    CLI::Option* out =
        verb.add_option(
                "--out", options.out,
                "The .csv, .tsv or .npz file to write. Without it, a translator is scored on its sentence pairs")
            ->needs("--data")
            ->type_name("PATH");
    verb.add_flag("--training", options.training, "Run random layers and batch normalisation as in training")
        ->needs(out);
    addRepeatable(verb, "--text", "TEXT", options.texts,
                  "Translate this, or go on from it, under each variant and in float32");
    out->excludes("--text");
    addCount(verb, "--length", options.length, 1, kMaxContinuation, "How many characters to go on for. Default: 200");
    verb.get_option("--length")->needs("--text");
}

void addCheck(CLI::App& app, Options& options) {
    CLI::App& verb =
        *app.add_subcommand("check", "List each layer's shape, formats and casts, and the precision hazards");
    addModel(verb, options);
    verb.add_option("--code", options.code, "Print the variant's policies as code instead: keras or pytorch")
        ->type_name("FRAMEWORK");
    addPrecision(verb, options);
}

void addPreview(CLI::App& app, Options& options) {
    CLI::App& verb =
        *app.add_subcommand("preview", "Draw what each preprocessing and augmentation layer does, beside float32");
    addModel(verb, options);
    verb.get_option("MODEL")->required()->description("A .mantissa project or a .keras model");
    verb.get_option("--data")->description(
        "A picture, a folder of images, or arrays. Default: the project's, else a test chart");
    for (const char* unused : {"--target", "--task", "--decimal", "--batch-size"}) verb.get_option(unused)->group("");
    verb.add_option("--out", options.out, "The PNG file to write")->required()->type_name("PATH");
    verb.add_flag("--chart", options.chart, "Show the test chart")->excludes("--data");
    verb.add_flag("--full-size", options.fullSize,
                  "Keep the picture's or the chart's own size, whatever the input declares");
    verb.add_flag("--narrow-coordinates", options.narrowCoordinates,
                  "Work out where to sample in the compute format, to show what goes wrong");
}

void addRound(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand("round", "Round numbers, or every array in a file, to a format");
    verb.add_option("--format", options.format, "Such as bfloat16, float8_e4m3fn, e6m3, tf32 or mxfp4")
        ->required()
        ->type_name("F");
    verb.add_option("--rounding", options.rounding, "nearest, stochastic or zero. Default: nearest")->type_name("MODE");
    verb.add_flag("--saturate", options.saturate, "Hold finite values to the format's range");
    verb.add_flag("--flush", options.flush, "Turn subnormal results into zero");
    addCount(verb, "--seed", options.seed, 0, kMaxSeed, "Decides stochastic rounding");
    CLI::Option* data = verb.add_option("--data", options.data, "An .npz, .npy or IDX file")->type_name("PATH");
    data->needs(verb.add_option("--out", options.out, "The .npz file to write")->type_name("PATH")->needs(data));
    addJson(verb, options);
    // CLI11 would take -inf and -.5 for options, so the numbers are whatever it leaves over.
    verb.allow_extras()->footer("Give numbers as further arguments: 0.1 -6e-8 2^-14 1/3 inf");
    verb.callback([&] { options.numbers = verb.remaining(); });
}

void addStoreVerbs(CLI::App& app, Options& options) {
    CLI::App& runs = *app.add_subcommand("runs", "List the store's runs");
    addStore(runs, options);
    addJson(runs, options);
    runs.add_option("--copy-to", options.save, "Write the store as one whole file instead, to take elsewhere")
        ->type_name("PATH");

    CLI::App& rename = *app.add_subcommand("rename", "Give a run a name");
    addRun(rename, options);
    rename.add_option("NAME", options.words, "An empty one takes its name away")->required()->type_name("");
    CLI::App& note = *app.add_subcommand("note", "Write a note on a run, or print it");
    addRun(note, options);
    note.add_option("TEXT", options.words, "It replaces any earlier note")->type_name("");
    CLI::App& deleting = *app.add_subcommand("delete", "Delete runs, and give their space back to the disk");
    addRuns(deleting, options);
    deleting.add_flag("--backups", options.onlyCheckpoints,
                      "Delete only their backups and checkpoints, and keep their logs");

    CLI::App& exporting = *app.add_subcommand("export", "Write runs' logs, their plots, a report or a trained model");
    addRuns(exporting, options);
    exporting
        .add_option("--format", options.format,
                    "csv, jsonl, tensorboard, html or pdf. Default: as --out is named, else csv")
        ->type_name("FORMAT");
    exporting.add_option("--table", options.table, "For csv and jsonl: steps, probes or events. Default: steps")
        ->type_name("NAME");
    exporting
        .add_option(
            "--out", options.out,
            "The file to write, or for tensorboard the folder. A .mantissa, .keras or .npz file gets the run's model")
        ->required()
        ->type_name("PATH");
}

void addLesson(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand("lesson", "List the lessons, or work through one and check what it claims");
    CLI::Option* lesson =
        verb.add_option("LESSON", options.model, "Its number or name, or a .lesson file")->type_name("");
    verb.add_option("--out", options.out, "Write it as a web page, with its answers and plots")
        ->type_name("PATH")
        ->needs(lesson);
    addCount(verb, "--seed", options.seed, 0, kMaxSeed, "In place of its project's");
    verb.add_option("--store", options.store, "Keep its runs in this store. Default: they are not kept")
        ->type_name("PATH");
    addBackend(verb, options);
    addJson(verb, options);
}

void addDevices(CLI::App& app, Options& options) {
    CLI::App& verb = *app.add_subcommand("devices", "List back ends, and the formats that each runs natively");
    verb.add_flag("--check", options.check, "Test each against the reference");
    addBackend(verb, options);
    addJson(verb, options);
}

}  // namespace

std::optional<Options> parseArguments(int argc, const char* const* argv) {
    Options options;
    CLI::App app("A workbench for mixed-precision training. Without a command, it opens the window.", "mantissa");
    app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    app.set_version_flag("--version", "Mantissa " MANTISSA_VERSION);
    app.require_subcommand(0, 1);
    addTrain(app, options);
    addContinuations(app, options);
    addPredict(app, options);
    addCheck(app, options);
    addExplain(app, options);
    addComparing(app, options);
    addInvestigations(app, options);
    addPreview(app, options);
    addRound(app, options);
    addStoreVerbs(app, options);
    addLesson(app, options);
    addDevices(app, options);

    std::vector<std::string> verbs;
    for (const CLI::App* verb : app.get_subcommands({})) verbs.push_back(verb->get_name());
    const std::string first = argc > 1 ? argv[1] : "-";
    if (std::ranges::count(verbs, first) == 0) {
        std::error_code ignored;
        if (first.find_first_of("./:") == std::string::npos && !first.starts_with('-') &&
            !std::filesystem::exists(first, ignored)) {
            refuse("'{}' is neither a file nor a command. The commands are: {}.", first, joined(verbs));
        }
        app.add_option("FILE", options.model, "A project, a Keras model, a lesson or a store to open")->type_name("");
        addStore(app, options);
    }
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        app.exit(request);
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        refuse("{}. See `mantissa {}--help`.", error.what(), std::ranges::count(verbs, first) == 0 ? "" : first + " ");
    }
    if (!app.get_subcommands().empty()) options.verb = app.get_subcommands().front()->get_name();
    std::vector<std::string> words(argv, argv + argc);
    words.front() = "mantissa";
    options.typed = shellCommand(words);
    return options;
}

}  // namespace mantissa::cli
