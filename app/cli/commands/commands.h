#pragma once

// Each command is defined in the file of its name, except that runs.cpp also has rename, note and delete. To add a
// command, declare it here and list it in command_line.cpp.

#include <memory>

#include "app/cli/parser/argument_parser.h"

namespace mantissa::cli {

/// `Options` holds a command's arguments, and declares them in `void declare(ArgumentParser&)`.
template <class Options>
Command makeCommand(const char* name, const char* summary, int (*run)(const Options&)) {
    const auto options = std::make_shared<Options>();
    return {name, summary, [options](ArgumentParser& parser) { options->declare(parser); },
            [options, run] { return run(*options); }};
}

Command trainCommand();
Command resumeCommand();
Command forkCommand();
Command predictCommand();
Command checkCommand();
Command explainCommand();
Command compareCommand();
Command sweepCommand();
Command adviseCommand();
Command profileCommand();
Command previewCommand();
Command roundCommand();
Command runsCommand();
Command watchCommand();
Command renameCommand();
Command noteCommand();
Command deleteCommand();
Command exportCommand();
Command exportModelCommand();
Command lessonCommand();
Command devicesCommand();

}  // namespace mantissa::cli
