#include "engine/runs/store/run_inputs.h"

#include "engine/io/project/project_json.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {

std::vector<Path> inputFilesOf(Store& store, int64_t run) {
    const std::string project = store.readProjectJson(run), launch = store.readLaunchJson(run);
    std::vector<Path> files{store.path()};
    // A run whose settings are damaged still has a log to export.
    whyRefused([&] { std::ranges::move(parseProject(project, {}).inputFiles(), std::back_inserter(files)); });
    whyRefused([&] {
        std::ranges::copy(launchSettingsFromJson(launch).value_or(LaunchSettings{}).inputs, std::back_inserter(files));
    });
    return files;
}

}  // namespace mantissa
