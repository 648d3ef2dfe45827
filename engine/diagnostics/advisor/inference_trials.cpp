#include <algorithm>
#include <cmath>

#include "engine/diagnostics/advisor/cost_model.h"
#include "engine/diagnostics/advisor/trials.h"
#include "engine/diagnostics/probes/operand_probe.h"
#include "engine/diagnostics/silent_harm.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/diagnostics/verdict/answers.h"
#include "engine/model/modules.h"
#include "engine/project/losses.h"

// A trial predicts the rows under the candidate and in float32.

namespace mantissa {
namespace {

bool areProbabilities(const Array& predictions) {
    constexpr double kSumError = 1e-3;
    const int64_t width = predictions.shape.size() < 2 ? 1 : predictions.shape.back();
    double sum = 0;
    for (int64_t i = 0; i < predictions.size(); ++i) {
        sum += predictions.at(i);
        const bool endsRow = (i + 1) % width == 0;
        if (!(predictions.at(i) >= 0) || (endsRow && std::abs(std::exchange(sum, 0) - 1) > kSumError)) return false;
    }
    return width > 1;
}

class InferenceTrials final : public Trials {
public:
    InferenceTrials(const AdviceRequest& request, const InferenceData& data, Backend& backend)
        : request_(request),
          data_(data),
          arena_(backend),
          task_{.graph = request.graph, .seed = static_cast<uint64_t>(request.training.seed)},
          float32_(withoutDeclaredDtypes(task_), {.global = {}, .framework = request.variant.policies.framework},
                   request.weights, arena_) {
        data.forEachBatch([&](const Batch& batch) {
            first_ = batch;
            return false;
        });
        if (first_.rows == 0) refuse("none of the data can be read.");
        constexpr double kPassesForASearch = 16;
        const double seconds = estimateSeconds(float32_.planFor(Mode::Evaluate, first_), backend);
        const double batches = std::max(1.0, std::floor(request.limits.seconds / kPassesForASearch / seconds));
        rows_ =
            static_cast<int64_t>(std::min(batches * static_cast<double>(first_.rows), static_cast<double>(data.rows)));
        // A trial predicts twice, and its probe three times more.
        affordableTrials_ =
            request.limits.seconds / seconds / (2 * static_cast<double>(rows_) / static_cast<double>(first_.rows) + 3);
        firstAnswers_ = Answers::of(float32_, Mode::Evaluate, first_, kAllValues);
        chooseAnswerKinds();
    }

    Trial run(const Variant& variant, const TrainingConfig& training, int64_t /*seed*/,
              const Cancelled& mustStop) override {
        Runner runner(task_, variant.policies, request_.weights, arena_);
        Trial trial{{.framework = variant.policies.framework,
                     .tolerance = training.tolerance,
                     .isInference = true,
                     .plannedSteps = data_.rows,
                     .hasTwin = true}};
        Evidence& evidence = trial.evidence;
        AnswerMeter meter(kinds_);
        std::vector<Cause> causes;
        Batch worst = first_;
        double worstError = 0;
        data_.forEachBatch([&](const Batch& batch) {
            const Answers own = Answers::of(runner, Mode::Evaluate, batch, kAllValues);
            const bool isFirst = evidence.steps == 0;
            const Answers later = isFirst ? Answers{} : Answers::of(float32_, Mode::Evaluate, batch, kAllValues);
            const Answers& baseline = isFirst ? firstAnswers_ : later;
            meter.add(own, baseline);
            if (batch.rows == first_.rows && first_.rows < rows_) {
                ErrorMeter error;
                for (size_t i = 0; i < kinds_.size(); ++i) error.add(own.predictions[i], baseline.predictions[i]);
                if (!(error.error() <= worstError)) std::tie(worst, worstError) = std::pair(batch, error.error());
            }
            evidence.steps = std::min(evidence.steps + batch.rows, data_.rows);  // A batch may have been filled up.
            if (!meter.hasNonFinite()) return evidence.steps < rows_ && !mustStop();
            if (std::optional<Cause> cause = findCauseInValidation(runner, batch)) causes.push_back(std::move(*cause));
            return false;
        });
        evidence.onSameWeights = meter.result();
        evidence.twinFailed = meter.baselineFailed() && evidence.onSameWeights->notFinite == 0;
        evidence.isComplete = coversAll();
        const ProbeResult probed = probeInference(runner, worst);
        trial.addProbe(probed.record);
        if (causes.empty() && judge(evidence).safety != Safety::Safe) {
            causes = findMergedInputs(runner, worst);
            for (const std::vector<Cause>& more : {probed.findings, findHarmInProbe(probed)})
                causes.insert(causes.end(), more.begin(), more.end());
        }
        for (const Cause& cause : causes) evidence.findings.push_back(harmEvent(cause, 0));
        return trial;
    }

    int64_t length() const override { return rows_; }
    bool coversAll() const override { return rows_ == data_.rows; }
    int64_t maxSeeds() const override { return 1; }
    bool trains() const override { return false; }
    double affordableTrials() const override { return affordableTrials_; }

    ProbeRecord probeRecipes(const Policies& policies, std::span<const Recipe> recipes) override {
        Runner runner(withoutDeclaredDtypes(task_), policies, request_.weights, arena_);
        ProbeRecord record = emptyProbeOf(runner);
        probeOperands(runner, Mode::OperandsValidation, first_, {}, recipes, record);
        return record;
    }

private:
    static constexpr int64_t kAllValues = INT64_MAX;

    /// An output's loss says what its numbers stand for. Without one, only probabilities can be recognised.
    void chooseAnswerKinds() {
        const std::vector<OutputLoss>& losses = request_.training.losses;
        const Answers& answers = firstAnswers_;
        for (size_t i = 0; i < answers.predictions.size(); ++i) {
            const auto loss = std::ranges::find(losses, request_.graph.outputs[i].name, &OutputLoss::output);
            AnswerKind& kind = kinds_.emplace_back(areProbabilities(answers.predictions[i]) ? AnswerKind::Probabilities
                                                                                            : AnswerKind::Values);
            if (request_.graph.outputs[i].name.ends_with("logits") && hasModules(request_.graph) &&
                answers.predictions[i].shape.back() > 1)
                kind = AnswerKind::Logits;
            // A loss that Mantissa cannot train with is no reason to refuse the predictions.
            if (loss != losses.end()) whyRefused([&] { kind = answerKindOf(lossFunction(loss->loss)); });
        }
    }

    const AdviceRequest& request_;
    const InferenceData& data_;
    Arena arena_;
    Task task_;
    Runner float32_;
    Batch first_;
    Answers firstAnswers_;  // In float32.
    std::vector<AnswerKind> kinds_;
    int64_t rows_ = 0;
    double affordableTrials_ = 0;
};

}  // namespace

std::unique_ptr<Trials> makeInferenceTrials(const AdviceRequest& request, const InferenceData& data, Backend& backend) {
    return std::make_unique<InferenceTrials>(request, data, backend);
}

}  // namespace mantissa
