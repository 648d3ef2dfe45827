#pragma once

#include "app/cli/parser/argument_parser.h"
#include "app/jobs/backends.h"

namespace mantissa::cli {

/// --backend and --threads.
void declareBackend(ArgumentParser& parser, BackendChoice& backend);
/// --json.
void declareJson(ArgumentParser& parser, bool& json);

}  // namespace mantissa::cli
