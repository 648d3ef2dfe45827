#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/advisor/range_check.h"
#include "engine/diagnostics/probes/probe_record.h"
#include "engine/plan/task.h"

namespace mantissa {

/// What one run of a candidate, or one pass of its predictions, has shown.
struct Trial {
    Evidence evidence{};
    std::optional<ProbeRecord> lastProbe{};
    /// The layer with the least headroom in any probe, and that headroom in bits.
    std::optional<std::pair<std::string, double>> tightest{};
    double lowestLossScale = 1;

    void addProbe(const ProbeRecord& probe);
};

/// Tries candidates for the advisor. How much a trial does depends only on estimates of its cost, never on a clock, so
/// that the same request gets the same advice.
class Trials {
public:
    virtual ~Trials() = default;

    /// `seed` counts up from the project's own. The trial is broken off once `mustStop` returns true.
    virtual Trial run(const Variant& variant, const TrainingConfig& training, int64_t seed,
                      const Cancelled& mustStop) = 0;
    /// Says whether later trials need to find which layers are at fault, which takes probes.
    void setFindsCauses(bool findsCauses) { findsCauses_ = findsCauses; }
    /// The steps or rows in each trial, and whether those are all that were asked about.
    virtual int64_t length() const = 0;
    virtual bool coversAll() const = 0;
    /// The most seeds that one candidate can be afforded.
    virtual int64_t maxSeeds() const = 0;
    virtual bool trains() const = 0;
    /// About how many trials of one seed the time limit has room for.
    virtual double affordableTrials() const = 0;
    /// Measures the model's operands under `policies`, and returns what each recipe would do to them. In training it
    /// uses the weights that float32 had at the end of the first trial.
    virtual ProbeRecord probeRecipes(const Policies& policies, std::span<const Recipe> recipes) = 0;
    /// Returns trials that only compare held-out answers with float32's, on the same weights as probeRecipes(). A
    /// candidate that fails those would fail in training too. It is null where trials are that cheap already.
    virtual std::unique_ptr<Trials> screening() { return nullptr; }
    /// Null unless the trials train.
    virtual std::unique_ptr<RangeCheck> rangeCheck() { return nullptr; }

protected:
    bool findsCauses() const { return findsCauses_; }

private:
    bool findsCauses_ = true;
};

std::unique_ptr<Trials> makeTrainingTrials(const AdviceRequest& request, BatchSource& source, Backend& backend);
std::unique_ptr<Trials> makeInferenceTrials(const AdviceRequest& request, const InferenceData& data, Backend& backend);

/// The weights and the source must outlive the trials.
std::unique_ptr<Trials> makeScreeningTrials(Task task, const Weights& weights, BatchSource& source, Backend& backend);

}  // namespace mantissa
