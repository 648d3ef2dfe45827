#include "app/cli/options/common_options.h"

namespace mantissa::cli {

void declareBackend(ArgumentParser& parser, BackendChoice& backend) {
    parser.option("--backend", "NAME", &backend.name,
                  "cuda, cpu or reference. Default: cuda if there is a GPU, else cpu");
    parser.integer("--threads", &backend.threads, 1, kMaxThreads, "Default: one for each processor");
}

void declareJson(ArgumentParser& parser, bool& json) {
    parser.flag("--json", &json, "Print JSON Lines, and nothing else, on standard output");
}

}  // namespace mantissa::cli
