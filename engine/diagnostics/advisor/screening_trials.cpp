// A trial predicts a few held-out batches, and trains nothing.

#include <algorithm>

#include "engine/diagnostics/advisor/trials.h"
#include "engine/diagnostics/silent_harm.h"
#include "engine/diagnostics/verdict/answers.h"

namespace mantissa {
namespace {

class ScreeningTrials final : public Trials {
public:
    ScreeningTrials(Task task, const Weights& weights, BatchSource& source, Backend& backend)
        : task_(std::move(task)), weights_(weights), source_(source), arena_(backend) {}

    Trial run(const Variant& variant, const TrainingConfig& training, int64_t /*seed*/,
              const Cancelled& mustStop) override {
        // A verdict gives chance the benefit of the doubt. This margin keeps a plan that passes here from being a near
        // miss.
        constexpr double kMargin = 0.75;
        if (baseline_.empty()) predictInFloat32(variant.policies.framework);
        Runner runner(task_, variant.policies, weights_, arena_);
        AnswerMeter meter(answerKindsOf(task_.objectives));
        for (int64_t index = 0; index < std::ssize(baseline_) && !mustStop(); ++index)
            meter.add(Answers::of(runner, Mode::Evaluate, batch(index), kMaxValues), baseline_[index]);
        Trial trial{{.framework = variant.policies.framework,
                     .tolerance = kMargin * training.tolerance,
                     .hasTwin = true,
                     .onSameWeights = meter.result()}};
        if (!findsCauses() || judge(trial.evidence).safety != Safety::Unsafe) return trial;
        const ProbeResult probed = probeInference(runner, batch(0));
        trial.addProbe(probed.record);
        for (const std::vector<Cause>& causes : {probed.findings, findHarmInProbe(probed)}) {
            for (const Cause& cause : causes) trial.evidence.findings.push_back(harmEvent(cause, 0));
        }
        return trial;
    }

    int64_t length() const override { return 0; }
    bool coversAll() const override { return false; }
    int64_t maxSeeds() const override { return 1; }
    bool trains() const override { return false; }
    double affordableTrials() const override { return INFINITY; }
    ProbeRecord probeRecipes(const Policies&, std::span<const Recipe>) override {
        throw std::logic_error("screening follows the probe of recipes");
    }

private:
    static constexpr int64_t kMaxValues = int64_t{1} << 25;

    /// Where nothing is held out, the training rows stand in.
    int64_t batchCount() const {
        return source_.validationBatches() > 0 ? source_.validationBatches() : source_.stepsPerEpoch();
    }
    Batch batch(int64_t index) {
        return source_.validationBatches() > 0 ? source_.validation(index) : source_.training(index + 1);
    }

    void predictInFloat32(Framework framework) {
        constexpr int64_t kMaxBatches = 4, kEnoughAnswers = 1500;
        Runner runner(task_, {.global = {}, .framework = framework}, weights_, arena_);
        AnswerMeter meter(answerKindsOf(task_.objectives));
        while (std::ssize(baseline_) < std::min(batchCount(), kMaxBatches) && meter.result().answers < kEnoughAnswers) {
            baseline_.push_back(Answers::of(runner, Mode::Evaluate, batch(std::ssize(baseline_)), kMaxValues));
            meter.add(baseline_.back(), baseline_.back());
        }
    }

    Task task_;
    const Weights& weights_;
    BatchSource& source_;
    Arena arena_;
    std::vector<Answers> baseline_;
};

}  // namespace

std::unique_ptr<Trials> makeScreeningTrials(Task task, const Weights& weights, BatchSource& source, Backend& backend) {
    return std::make_unique<ScreeningTrials>(std::move(task), weights, source, backend);
}

}  // namespace mantissa
