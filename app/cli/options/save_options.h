#pragma once

#include "app/cli/parser/argument_parser.h"
#include "app/jobs/model_saver.h"

namespace mantissa::cli {

/// --save.
struct SaveOptions {
    std::optional<std::string> path;

    Argument declare(ArgumentParser& parser);
    /// The file to write, if --save is given. Throws InputError if the project's model cannot be saved there, or if
    /// that would overwrite `store`.
    std::optional<ModelSaver> outputFor(const Project& project, const Path& store) const;
};

}  // namespace mantissa::cli
