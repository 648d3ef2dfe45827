#include "engine/project/saved_optimizer_state.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

constexpr std::string_view kPrefix = "#optimizer/";
constexpr const char* kIterations = "iterations";
constexpr const char* kLossScale = "loss_scale";  // Holds the scale, and the count of good steps at that scale.

std::vector<double> checkedNumbers(const Array& array, const std::string& name, int64_t count, double max) {
    std::vector<double> numbers;
    for (int64_t i = 0; i < count && array.size() == count; ++i) {
        if (array.at(i) >= 0 && array.at(i) <= max) numbers.push_back(array.at(i));
    }
    if (std::ssize(numbers) != count) refuse("the optimizer's {} is damaged. Save the project again.", name);
    return numbers;
}

}  // namespace

void renameOrDropSlots(Project& project, const std::function<std::string(const std::string&)>& newName) {
    if (project.weights->empty()) project.optimizerState.reset();
    if (!project.optimizerState) return;
    OptimizerState moved{{}, project.optimizerState->iterations, project.optimizerState->scaler};
    for (const auto& [name, array] : project.optimizerState->slots) {
        const size_t slash = std::min(name.rfind('/'), name.size());
        if (const std::string weight = newName(name.substr(0, slash)); !weight.empty())
            moved.slots[weight + name.substr(slash)] = array;
    }
    project.optimizerState = std::make_shared<const OptimizerState>(std::move(moved));
}

void dropStateOfOtherOptimizer(Project& project, const std::string& className) {
    if (!sameName(project.training.optimizer.className, className)) project.optimizerState.reset();
}

std::optional<std::string> describeResumedOptimizer(const Project& project) {
    if (!project.optimizerState) return std::nullopt;
    const auto& [slots, iterations, scaler] = *project.optimizerState;
    return fmt::format("Training carries on where {} stopped: with {}'s state after {}{}.",
                       project.weightsPath.filename().string(), project.training.optimizer.className,
                       counted(iterations, "update"),
                       scaler ? fmt::format(", and a dynamic loss scale at {:g}", scaler->scale) : "");
}

std::vector<NamedArray> optimizerArrays(const Project& project) {
    if (!project.optimizerState) return {};
    const auto& [slots, iterations, scaler] = *project.optimizerState;
    const std::string prefix = fmt::format("{}{}/", kPrefix, project.training.optimizer.className);
    std::vector<NamedArray> arrays{{prefix + kIterations, {{}, std::vector{static_cast<double>(iterations)}}}};
    if (scaler) {
        const double scale = std::min<double>(scaler->scale, std::numeric_limits<float>::max());  // It may be infinite.
        arrays.push_back({prefix + kLossScale, {{2}, std::vector{scale, static_cast<double>(scaler->goodSteps)}}});
    }
    for (const auto& [name, array] : slots) arrays.push_back({prefix + name, array});
    return arrays;
}

void takeOptimizerArrays(Weights& arrays, Project& project) {
    OptimizerState state;
    std::string className;
    for (auto next = arrays.lower_bound(std::string(kPrefix));
         next != arrays.end() && next->first.starts_with(kPrefix);) {
        auto entry = arrays.extract(next++);
        const std::string rest = entry.key().substr(kPrefix.size()), name = rest.substr(rest.find('/') + 1);
        className = rest.substr(0, rest.find('/'));
        if (name == kIterations) {
            state.iterations = std::llround(checkedNumbers(entry.mapped(), name, 1, INT32_MAX)[0]);
        } else if (name == kLossScale) {
            const std::vector<double> scaleAndGoodSteps =
                checkedNumbers(entry.mapped(), name, 2, std::numeric_limits<float>::max());
            state.scaler = {scaleAndGoodSteps[0], std::llround(std::min<double>(scaleAndGoodSteps[1], kMaxCount))};
        } else {
            state.slots[name] = std::move(entry.mapped());
        }
    }
    project.optimizerState = std::make_shared<const OptimizerState>(std::move(state));
    if (className.empty()) project.optimizerState.reset();
    dropStateOfOtherOptimizer(project, className);
}

}  // namespace mantissa
