#pragma once

#include "app/cli/options/save_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/options/training_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/cli/parser/argument_parser.h"
#include "app/jobs/training_request.h"

namespace mantissa::cli {

/// --data, for a command that continues a stored run whose data has moved.
struct MovedDataOptions {
    std::optional<std::string> path;

    Argument declare(ArgumentParser& parser);
    void applyTo(TrainingRequest& request) const;
};

/// The options of `resume`, all of which `fork` takes too.
struct ResumeOptions {
    RunOptions run;
    MovedDataOptions data;
    ExecutionOptions execution;
    VerdictOptions verdict;
    SaveOptions save;
    BackendChoice backend;
    bool json = false;

    void declare(ArgumentParser& parser);
    /// Applies `execution`, `data` and the tolerance.
    void applyTo(TrainingRequest& request) const;
};

}  // namespace mantissa::cli
