#pragma once

#include <optional>
#include <vector>

#include "engine/diagnostics/hidden_updates.h"
#include "engine/diagnostics/verdict/answers.h"
#include "engine/training/run_group.h"
#include "engine/training/validation.h"

namespace mantissa {

/// Makes the measurements on which a verdict rests, and adds them to each run's EvidenceLog.
class Assessor {
public:
    Assessor(RunGroup& group, BatchSource& source, Arena& arena, const Weights& start, double tolerance,
             int64_t plannedSteps)
        : group_(group),
          source_(source),
          arena_(arena),
          hiddenUpdates_(start),
          tolerance_(tolerance),
          plannedSteps_(plannedSteps) {}

    /// Gives it the batch whose answers it follows if there is no validation data.
    void setFirstBatch(const Batch& first);
    /// Whether the answers are compared after this step. Such steps become rarer as a run goes on.
    static bool comparesAnswersAfter(int64_t step);
    /// Fills in the record's comparison with the twin's answers. No later step may have been queued.
    void compareAnswers(size_t variant, StepRecord& record);

    /// The results of validating one trainer.
    struct Validated {
        std::vector<Metric> metrics{};
        ValidationDetails details{};
    };
    /// Validates the twin, if it is still training.
    Validated validateTwin(const RunControl& control);
    void addValidation(size_t variant, int64_t step, const Validated& own, const Validated& twin);

    /// Measures the weights that a complete run ends with. If they are harmed and `mayProbe`, it looks for the cause,
    /// and returns the events for what it finds. No other thread may be loading a training batch.
    std::vector<EventRecord> assess(size_t variant, bool mayProbe);
    /// Returns what the run has shown so far. `isComplete` says whether it has reached its end.
    Evidence evidenceOf(size_t variant, bool isComplete) const;

private:
    /// The scores of the best constant predictions on the first batches.
    struct TrivialScore {
        std::vector<std::vector<TargetBatch>> targets;  // By objective, as are the losses.
        std::vector<double> losses{};
        std::optional<double> accuracy{};
    };

    Validated validateOn(Trainer& trainer, const BatchSource& rows, const RunControl& control);
    /// As validateOn(), with the weights' averages in their place, if the optimizer keeps any.
    Validated validateAveraged(Trainer& trainer, const BatchSource& rows);
    std::vector<OutputScores> scoreOutputs(const Validated& own, const Validated& twin) const;
    Scores makeScores(int64_t step, const Validated& own, const Validated& twin) const;
    /// Lowers the trivial loss in the run's last scores, if the twin's mean prediction is a better constant.
    void tryTwinsMean(size_t variant, const Answers& twin);
    void compareFinalAnswers(size_t variant, const BatchSource& rows);

    RunGroup& group_;
    BatchSource& source_;
    Arena& arena_;
    HiddenUpdates hiddenUpdates_;
    double tolerance_;
    int64_t plannedSteps_;
    std::optional<Batch> fixedBatch_;
    std::optional<TrivialScore> trivial_;
};

}  // namespace mantissa
