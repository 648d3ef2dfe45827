#include "engine/runs/exports/repeat_command.h"

#include <algorithm>

#include "engine/io/project/project_json.h"
#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

std::string shellQuoted(const std::string& argument) {
    const auto isPlain = [](char letter) {
        return static_cast<unsigned char>(letter) < 0x80 &&
               (std::isalnum(letter) != 0 || std::string_view("+-./:=_,%").find(letter) != std::string::npos);
    };
    if (!argument.empty() && std::ranges::all_of(argument, isPlain)) return argument;
    std::string inQuotes = "'";
    for (const char letter : argument) inQuotes += letter == '\'' ? R"('\'')" : std::string(1, letter);
    return inQuotes + '\'';
}

/// Returns the values of --at that turn `known` into `wanted`, and applies them to `known`. --at cannot remove a
/// layer's override, so the override stays, set to the wanted policy.
std::vector<std::string> atAssignments(const Policies& wanted, Policies& known) {
    std::vector<std::string> assignments;
    if (std::exchange(known.global, wanted.global) != wanted.global)
        assignments.push_back("policy=" + wanted.global.name());
    if (std::exchange(known.update, wanted.update) != wanted.update)
        assignments.push_back("update=" + kUpdateModes.of(wanted.update));
    LayerPolicies layers = known.overrides;
    layers.insert(wanted.overrides.begin(), wanted.overrides.end());
    for (const auto& entry : layers) {
        const std::string& layer = entry.first;
        if (known.of(layer) == wanted.of(layer)) continue;
        known.overrides[layer] = wanted.of(layer);
        assignments.push_back(fmt::format("layer-policy={}={}", layer, wanted.of(layer).name()));
    }
    return assignments;
}

}  // namespace

std::string shellCommand(const std::vector<std::string>& arguments) {
    std::vector<std::string> safe(arguments.size());
    std::ranges::transform(arguments, safe.begin(), shellQuoted);
    return joined(safe, " ");
}

std::string commandToRepeat(const ReportedRun& run, const std::string& projectFile) {
    const RunInfo& info = run.log().info;
    const LaunchSettings launch = run.launch.value_or(LaunchSettings{});
    std::vector<std::string> arguments{"mantissa", "train", projectFile, "--backend", info.backend};
    if (launch.workers > 1) arguments.insert(arguments.begin(), {"mpirun", "-n", std::to_string(launch.workers)});
    if (launch.threads > 0) arguments.insert(arguments.end(), {"--threads", std::to_string(launch.threads)});
    if (!info.hasTwin) arguments.emplace_back("--no-twin");
    if (!launch.probes) arguments.emplace_back("--no-probes");
    Policies known = parseProject(run.project, {}).variants.front().policies;
    for (const EventRecord& event : run.log().events) {
        if (!event.change) continue;
        std::vector<std::string> assignments = atAssignments(event.change->policies.value_or(known), known);
        if (const auto rate = event.change->learningRate) assignments.push_back("learning-rate=" + exactDigits(*rate));
        if (const auto scale = event.change->lossScale) assignments.push_back("loss-scale=" + exactDigits(*scale));
        for (const std::string& assignment : assignments)
            arguments.insert(arguments.end(), {"--at", fmt::format("{}:{}", event.step, assignment)});
    }
    return shellCommand(arguments);
}

}  // namespace mantissa
