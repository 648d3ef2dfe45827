#pragma once

#include <algorithm>
#include <vector>

#include "engine/diagnostics/probes/error_meter.h"
#include "engine/diagnostics/verdict/evidence.h"
#include "engine/training/runner.h"

// Compares a model's answers with float32's.

namespace mantissa {

/// What the numbers of an output stand for.
enum class AnswerKind { Values, Logits, Probabilities, BinaryLogits, BinaryProbabilities };

AnswerKind answerKindOf(const LossFunction& loss);
std::vector<AnswerKind> answerKindsOf(const std::vector<Objective>& objectives);

/// The predictions for one batch, by objective, or by output if there are no objectives.
struct Answers {
    std::vector<Array> predictions;
    std::vector<Array> masks;  // A mask's shape is empty if its output has none.

    /// Runs inference from zero states, in Mode::Evaluate or Mode::BaselineValidation. Of each output it reads the
    /// first rows that fit in `maxValues`, and at least one.
    static Answers of(Runner& runner, Mode mode, const Batch& batch, int64_t maxValues = int64_t{1} << 18);
};

class AnswerMeter {
public:
    explicit AnswerMeter(const std::vector<AnswerKind>& kinds);

    void add(const Answers& own, const Answers& baseline);
    AnswerDivergence result() const;
    bool hasNonFinite() const {
        return std::ranges::any_of(outputs_, [](const Sums& sums) { return sums.notFinite > 0; });
    }
    /// Whether some of the baseline's own answers were not finite. Those are not compared.
    bool baselineFailed() const { return baselineFailed_; }

private:
    struct Sums {
        AnswerKind kind;
        double answers = 0, notFinite = 0, agreed = 0, clearChanges = 0, kl = 0, moved = 0;
        ErrorMeter values{};
        std::vector<double> batchErrors{};  // The relative error of each batch, in its worst column.

        void addDistributions(const std::vector<double>& own, const std::vector<double>& baseline);
    };

    void addOutput(Sums& sums, const Array& own, const Array& baseline, const Array& mask);

    std::vector<Sums> outputs_;
    bool baselineFailed_ = false;
};

}  // namespace mantissa
