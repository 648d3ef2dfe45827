#include "app/cli/command_line.h"

#include "app/cli/commands/commands.h"
#include "app/cli/options/store_options.h"

namespace mantissa::cli {
namespace {

/// Returns the commands in the order that --help lists them.
std::vector<Command> allCommands() {
    return {trainCommand(),   resumeCommand(),  forkCommand(),   predictCommand(),     checkCommand(),
            explainCommand(), compareCommand(), sweepCommand(),  adviseCommand(),      profileCommand(),
            previewCommand(), roundCommand(),   watchCommand(),  runsCommand(),        renameCommand(),
            noteCommand(),    deleteCommand(),  exportCommand(), exportModelCommand(), lessonCommand(),
            devicesCommand()};
}

struct WindowOptions {
    std::string file, run;
    StoreOptions store;

    void declare(ArgumentParser& parser) {
        parser.positional("FILE", &file,
                          "A project, a Keras or PyTorch model, a lesson, a store or a job's log to open");
        parser.option("--run", "RUN", &run, "Show this run of the store, and follow it while it goes on");
        store.declare(parser);
    }
};

}  // namespace

int runCommandLine(int argc, const char* const* argv, const LaunchWindow& launchWindow) {
    WindowOptions options;
    const Command window{"mantissa",
                         "A workbench for mixed-precision training. Without a command, it opens the window.",
                         [&](ArgumentParser& parser) { options.declare(parser); },
                         [&] { return launchWindow(options.file, options.store.path(), options.run); }};
    const std::vector<Command> commands = allCommands();
    const Command* const command = parseCommandLine(argc, argv, commands, window);
    return command == nullptr ? 0 : command->run();
}

}  // namespace mantissa::cli
