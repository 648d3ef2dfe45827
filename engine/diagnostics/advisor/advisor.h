#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/diagnostics/value_range.h"
#include "engine/diagnostics/verdict/verdict.h"
#include "engine/ops/backend.h"
#include "engine/project/training_config.h"
#include "engine/support/cancelled.h"
#include "engine/training/batches.h"

namespace mantissa {

struct OptimizerState;

struct AdviceLimits {
    std::optional<double> tolerance{};  // If it is empty, the project's holds.
    double seconds = 60;
    /// The number of steps in each trial. With 0 it is the project's, or as many as the time is estimated to allow.
    int64_t steps = 0;
    /// For a recipe: the share of its arithmetic to keep narrow. That plan is then tried and advised, whatever its
    /// verdict.
    std::optional<double> narrowShare{};
};

/// Returns the time that a search gets unless the user says otherwise. One trial of a large model takes many seconds.
double defaultAdviceSeconds(const Weights& weights);

struct Advice {
    enum class Outcome {
        Found,
        /// The variant passed, but time ran out, and fewer wide layers might do.
        FoundNotMinimal,
        /// No harm was seen in the variant, but the trials could not show that there is none.
        Inconclusive,
        /// Only float32 throughout passes.
        NoneMeets,
        OutOfTime,
        Float32Fails,
        Stopped,
        /// It is the plan for the narrow share that was asked for, which may not be safe.
        Chosen,
        /// The policy under the recipe changes too many answers by itself. The plan adds no more than the tolerance to
        /// that.
        BaseFails,
    };

    /// A layer that ends up wider than was asked, and why.
    struct KeptLayer {
        std::string layer;
        Policy policy;
        std::string evidence;
    };

    /// One plan on the curve of harm against the share of a recipe's arithmetic that stays narrow.
    struct TradeOff {
        double narrowShare;
        Variant variant;
        /// The probes' estimate, scaled to fit the plans that were tried. Empty if those showed no harm to fit it to.
        std::optional<double> estimatedHarm{};
        /// These two are empty unless the plan was tried.
        std::optional<double> harm{};
        std::optional<Safety> safety{};
        /// The share of a classifier's answers that clearly differ from float32's on the same weights, where that was
        /// measured.
        std::optional<double> changedAnswers{};
        bool isAdvised = false;
    };

    Outcome outcome = Outcome::Stopped;
    std::string summary{};
    /// The verdicts on the variant as it was given, and on the advised one.
    std::optional<Verdict> asked{}, advised{};
    std::optional<Evidence> askedEvidence{};
    std::optional<Variant> variant{};
    bool widensLosses = false;      // Whether each loss must give up its own dtype, too.
    std::vector<KeptLayer> kept{};  // In the graph's order.
    /// The remedies that are not for single layers: "loss-scaling", "master-weights" and "float32-loss".
    std::vector<std::string> remedies{};
    int64_t steps = 0, trials = 0;
    /// For a recipe: the plans from all narrow to all wide, and what their harm is a share of.
    std::vector<TradeOff> curve{};
    std::string harmMeasure{};
};

inline constexpr Names<Advice::Outcome, 9> kAdviceOutcomes{"outcome",
                                                           {{{Advice::Outcome::Found, "found"},
                                                             {Advice::Outcome::FoundNotMinimal, "found-not-minimal"},
                                                             {Advice::Outcome::Inconclusive, "inconclusive"},
                                                             {Advice::Outcome::NoneMeets, "none"},
                                                             {Advice::Outcome::OutOfTime, "out-of-time"},
                                                             {Advice::Outcome::Float32Fails, "float32-fails"},
                                                             {Advice::Outcome::Stopped, "cancelled"},
                                                             {Advice::Outcome::Chosen, "chosen"},
                                                             {Advice::Outcome::BaseFails, "base-fails"}}}};

struct AdviceRequest {
    const Graph& graph;
    const Weights& weights;
    const TrainingConfig& training;
    /// The variant to judge. The search only ever widens it.
    Variant variant;
    AdviceLimits limits{};
    Cancelled cancelled{};
    /// Called after each trial, with a sentence about it and the fraction of the time limit that has passed.
    std::function<void(const std::string&, double)> progress{};
    /// Whether the global policy is what was asked of every layer, so that the advice also lists those whose own policy
    /// is wider. Otherwise each layer was asked to have the policy that it has.
    bool asksGlobalPolicy = true;
    DataRanges ranges{};
    const OptimizerState* optimizerState = nullptr;
};

/// The rows to judge predictions on.
struct InferenceData {
    int64_t rows = 0;
    /// Passes each batch to `use`, from the first, until that returns false.
    std::function<void(const std::function<bool(const Batch&)>& use)> forEachBatch;
};

/// Searches for the cheapest change that makes the project's run safe. Throws InputError.
Advice advise(const AdviceRequest& request, BatchSource& source, Backend& backend);
/// Does the same for the model's predictions alone.
Advice adviseOnInference(const AdviceRequest& request, const InferenceData& data, Backend& backend);

/// Makes every loss compute in float32.
void widenLosses(TrainingConfig& training);

}  // namespace mantissa
