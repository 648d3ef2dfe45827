#include "engine/runs/store/run_inputs.h"

#include "engine/io/project/project_json.h"
#include "engine/runs/store/packing.h"

namespace mantissa {

std::vector<Path> inputFilesOf(Store& store, int64_t run) {
    const std::string project = store.projectOf(run), launch = store.launchOf(run);
    std::vector<Path> files{store.path()};
    // A run whose settings are damaged still has a log to export.
    whyRefused([&] { std::ranges::move(parseProject(project, {}).inputFiles(), std::back_inserter(files)); });
    whyRefused([&] { std::ranges::copy(launchIn(launch).value_or(Launch{}).inputs, std::back_inserter(files)); });
    return files;
}

}  // namespace mantissa
