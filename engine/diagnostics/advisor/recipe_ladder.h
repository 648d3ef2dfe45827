#pragma once

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// One way to share a model's products between a recipe and the wider policies above it.
struct LadderPlan {
    /// As in Remedies: each mention of a layer moves it up one rung.
    std::vector<std::string> layers{};
    /// The share of the multiplications under the recipe that stay narrow. A layer that has gone up to FP8 counts half.
    double narrowShare = 1;
    double harmShare = 1;  // The share of the recipe's estimated harm that is left.
};

/// Orders the steps by which layers can climb from FP4 to FP8 and from there out of the recipe. Those that remove the
/// most harm for the arithmetic that they widen come first. Only layers that the recipe touches take part.
class RecipeLadder {
public:
    /// Returns the recipes that a probe must have figures for.
    static std::vector<Recipe> recipesOnRungs(const LoweredModel& model);

    RecipeLadder(const LoweredModel& model, const ProbeRecord& probe);

    /// Returns plans from all narrow to all wide, about a dozen at most.
    std::vector<LadderPlan> plans() const;
    /// Returns the least harmful plan that keeps at least that share narrow.
    LadderPlan planFor(double narrowShare) const;
    /// Returns the figures of any plan. Mentions that lead beyond the recipe count for nothing.
    LadderPlan planOf(std::vector<std::string> layers) const;
    /// Returns a sentence on the layer's part in the harm, or nothing if the recipe does not touch it.
    std::optional<std::string> describe(const std::string& layer) const;

private:
    struct Step {
        std::string layer;
        double widenedShare, removedHarm;
        double priority;  // Harm removed for each share widened, but no more than that of the layer's step before.
    };

    std::vector<Step> steps_;
};

}  // namespace mantissa
