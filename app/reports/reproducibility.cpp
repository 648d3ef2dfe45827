#include "app/reports/reproducibility.h"

#include <algorithm>

#include "engine/data/data_digest.h"
#include "engine/io/array_digest.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"

namespace mantissa {

std::optional<std::string> DataDigestCache::get(const DataSpec& data) {
    for (const auto& [known, digest] : entries_) {
        if (known == data) return digest;
    }
    std::optional<std::string> digest;
    whyRefused([&] { digest = digestOfData(data); });
    entries_.emplace_back(data, digest);
    return digest;
}

void checkReproducibility(ReportedRun& run, DataDigestCache& digests) {
    LaunchSettings& launch = run.launch ? *run.launch : run.launch.emplace();
    Project project = parseProject(run.project, {});
    if (!launch.dataDigest) {
        launch.caveats.emplace_back("if its data has changed, which cannot be told, as the run kept no digest of it.");
    } else if (const auto digestNow = digests.get(project.data); !digestNow) {
        launch.caveats.emplace_back("unless its data is put back, which is no longer where the project says.");
    } else if (digestNow != launch.dataDigest) {
        launch.caveats.emplace_back("because its data has changed since.");
    }
    const bool weightsAreLost =
        whyRefused([&] { loadWeights(project); }) || digestOfArrays(*project.weights) != launch.weightsDigest;
    if (weightsAreLost && !launch.weightsDigest.empty())
        launch.caveats.emplace_back(
            "because the weights that it began with are gone, have changed, or were never in a file.");
    const RunLog& log = run.log();
    const auto lacksItsScale = [&](const EventRecord& event) {
        return !event.change || (event.isFix() && !event.change->lossScale && log.info.scaling != LossScaleMode::Off);
    };
    if (!launch.dataDigest && std::ranges::any_of(log.events, lacksItsScale))
        launch.caveats.emplace_back("after its first fix, which also set the loss scale.");
}

}  // namespace mantissa
