#include "engine/diagnostics/hidden_updates.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/numerics/rounding.h"

namespace mantissa {

HiddenUpdates::HiddenUpdates(const Weights& start) {
    constexpr int64_t kSampled = 1024;
    for (const auto& [name, array] : start) {
        if (array.shape.size() < 2) continue;
        std::vector<double>& sample = samples_[name];
        for (int64_t i = 0; i < std::min(kSampled, array.size()); ++i) sample.push_back(array.at(i));
    }
}

std::optional<Cause> HiddenUpdates::findIn(const Runner& runner) const {
    constexpr double kNotablyLittle = 0.9;
    double shown = 0, moved = 0;
    std::optional<Format> narrow;
    for (const Variable& variable : runner.variables()) {
        const auto sample = samples_.find(variable.name);
        if (sample == samples_.end() || !variable.trainable) continue;
        const Format format = runner.layerPolicies().at(variable.layer).compute;
        if (format.holds(variable.type.format)) continue;
        const std::vector<double>& before = sample->second;
        const bool beganNarrow = std::ranges::all_of(before, [&](double x) { return roundTo(x, format) == x; });
        const Array now = runner.state().read(variable.name);
        for (int64_t i = 0; i < std::min(std::ssize(before), now.size()); ++i) {
            const double change = now.at(i) - before[i];
            moved += change * change;
            shown += change * (beganNarrow ? roundTo(now.at(i), format) - before[i] : change);
        }
        if (beganNarrow) narrow = format;
    }
    if (!narrow || !(shown < kNotablyLittle * moved)) return std::nullopt;
    return Cause{"",
                 StepPass::Forward,
                 fmt::format("the weights began as {} values, and the cast to it hides {} of their change so far",
                             narrow->name(), describePercent(1 - shown / moved)),
                 {FindingKind::HiddenUpdates, "the weights", 1 - shown / moved, narrow}};
}

}  // namespace mantissa
