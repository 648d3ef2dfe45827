#include "app/cli/options/resume_options.h"

#include "app/cli/options/common_options.h"

namespace mantissa::cli {

Argument MovedDataOptions::declare(ArgumentParser& parser) {
    return parser.option("--data", "PATH", &path, "Where the run's data is now");
}

void MovedDataOptions::applyTo(TrainingRequest& request) const {
    if (path) moveData(request, within("--data", [&] { return DataSpec::at(*path); }));
}

void ResumeOptions::declare(ArgumentParser& parser) {
    run.declare(parser);
    data.declare(parser);
    execution.declare(parser);
    verdict.declare(parser);
    save.declare(parser);
    declareBackend(parser, backend);
    for (const char* name : {"--backend", "--threads", "--backup-every"})
        parser.find(name).help("Default: as the run had it");
    declareJson(parser, json);
}

void ResumeOptions::applyTo(TrainingRequest& request) const {
    execution.applyTo(request);
    data.applyTo(request);
    request.project.training.tolerance = verdict.parse().tolerance.value_or(request.project.training.tolerance);
}

}  // namespace mantissa::cli
