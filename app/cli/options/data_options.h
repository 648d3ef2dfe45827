#pragma once

#include "app/cli/parser/argument_parser.h"
#include "engine/project/project.h"

namespace mantissa::cli {

/// --data, --target, --task and --decimal.
struct DataOptions {
    std::optional<std::string> path;
    std::optional<std::string> target;
    std::optional<std::string> task;
    std::optional<std::string> decimal;

    void declare(ArgumentParser& parser);
    /// The data that --data names, with default settings.
    DataSpec source() const;
    /// Applies all but --data.
    void applyTo(DataSpec& data) const;
};

/// --validation-split and --no-shuffle.
struct SplitOptions {
    std::optional<double> validationSplit;
    bool noShuffle = false;

    void declare(ArgumentParser& parser);
    void applyTo(DataSpec& data) const;
    void applyTo(TrainingConfig& training) const;
};

}  // namespace mantissa::cli
