#include <algorithm>

#include "engine/backends/conformance/case_writer.h"
#include "engine/numerics/policy.h"

namespace mantissa::conformance {
namespace {

class TrainingCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        losses();
        penalties();
        updates();
        narrowUpdates();
        roundedUpdates();
        finiteChecks();
        manyTensors();
    }

private:
    void losses() {
        for (const FusedLossKind kind : kFusedLossKinds) {
            for (const bool fromLogits : {false, true}) {
                const FusedLoss function{kind, fromLogits, 0.1, 0.7};
                if (fromLogits && !function.isCrossentropy()) continue;
                const Shape shape{1301, 27};
                begin("loss {}{}", static_cast<int>(kind), fromLogits ? " from logits" : "");
                emit(Loss{
                    function, 0.5, program().scalars(),
                    in(shape, function.isCrossentropy() && !fromLogits ? Fraction : Stress),
                    kind == FusedLossKind::SparseCrossentropy ? in({1301}, Classes, wide_) : in(shape, Fraction, wide_),
                    program().add(Loss::scoreType()), out(shape)});
            }
        }
        for (const FusedLossKind kind : {FusedLossKind::SparseCrossentropy, FusedLossKind::CategoricalCrossentropy}) {
            begin("loss {} over many classes", static_cast<int>(kind));
            const Shape shape{7, 1031};
            emit(Loss{{kind, true},
                      0.5,
                      program().scalars(),
                      in(shape),
                      kind == FusedLossKind::SparseCrossentropy ? in({7}, Classes, wide_) : in(shape, Fraction, wide_),
                      program().add(Loss::scoreType()),
                      out(shape)});
        }
    }

    /// Runs of one operation, which a GPU launches together. They are longer than one launch takes.
    void manyTensors() {
        const auto forEachShape = [](const auto& use) {
            for (int64_t i = 0; i < 120; ++i) use(i, Shape{i % 59 == 1 ? 9001 : 1 + i % 19});
        };
        begin("many tensors");
        forEachShape([&](int64_t i, const Shape& shape) {
            emit(Map{{}, in(shape, Stress, wide_), out(shape, i % 30 == 0 ? kFloat16 : format_)});
        });
        forEachShape(
            [&](int64_t, const Shape& shape) { emit(Amax{in(shape), program().add(TensorType::hostScalars(1))}); });
        forEachShape([&](int64_t, const Shape& shape) {
            emit(Distance{in(shape), in(shape, Signed, wide_), program().add(TensorType::hostScalars(2))});
        });
        forEachShape([&](int64_t i, const Shape& shape) {
            Update op = update({.weightDecay = i % 30 == 0 ? 0.1 : 0}, format_, wide_, shape);
            if (format_ != kFloat64) op.storageRounding.mode = RoundingMode::Stochastic;
            std::tie(op.key, op.tally) = std::pair(RandomKey(i), program().add(UpdateTally::type()));
            emit(op);
        });
        begin("a cast of a cast");
        const Map first{{}, in({9001}, Stress, wide_), out({9001})};
        emit(first);
        emit(Map{{}, first.y, out({9001})});
    }

    void penalties() {
        const Shape shape{33, 1031};
        for (const Regularizer regularizer : {Regularizer{0.01, 0}, {0, 0.02}, {0.03, 0.001}}) {
            begin("l1 {:g}, l2 {:g}", regularizer.l1, regularizer.l2);
            emit(Penalty{regularizer, program().scalars(), in(shape), out({1}, wide_), out(shape)});
        }
        begin("gradients on their way to an update");
        emit(SquareSum{{in(shape), in({7}, Signed, wide_)}, program().add(TensorType::hostScalars(1))});
        emit(Accumulate{program().scalars(), in(shape), kNoTensor, out(shape, wide_)});
        emit(Accumulate{program().scalars(), in(shape), in(shape, Signed, wide_), out(shape, wide_)});
    }

    /// The Map after the CheckFinite must not run if an amax is not finite.
    void finiteChecks() {
        for (const size_t count : {0U, 1U, 200U}) {
            begin("a verdict on {} peaks", count);
            const auto hostScalar = [&](Fill fill) { return filled(TensorType::hostScalars(1), fill); };
            CheckFinite op{{}, program().scalars(), hostScalar(Zero), hostScalar(Zero)};
            while (op.checks.size() < count)
                op.checks.push_back(
                    {hostScalar(op.checks.size() + 1 == count ? Stress : Signed), count > 1, format_ != kFloat64});
            emit(op);
            emit(Map{{}, in({5, 7}), out({5, 7})});
        }
    }

    Update update(const OptimizerRule& rule, Format variable, Format slot, const Shape& shape = {33, 1031}) {
        Update op{rule, program().scalars(), in(shape), in(shape, Signed, variable), {}};
        for (size_t s = 0; s < op.slots.size(); ++s)
            op.slots[s] = rule.slotNames()[s] == nullptr ? kNoTensor : in(shape, Fraction, slot);
        if (rule.clipsByNorm()) op.sumOfSquares = filled(TensorType::hostScalars(1), Fraction);
        op.accumulated = rule.batchesPerUpdate > 1;
        return op;
    }

    void narrowUpdates() {
        if (format_ == kFloat64) return;
        for (const auto& [mode, name] : kUpdateModes.entries) {
            for (const bool limits : {false, true}) {
                begin("{} updates{}", name, limits ? ", saturating and flushing" : "");
                Update op = update({.kind = limits ? OptimizerKind::Adam : OptimizerKind::Sgd}, format_, kFloat16);
                op.storageRounding = {mode == UpdateMode::Stochastic ? RoundingMode::Stochastic : RoundingMode::Nearest,
                                      limits, limits};
                op.key = RandomKey(3);
                if (mode == UpdateMode::Kahan) op.compensation = in(program().shape(op.variable), Signed);
                op.tally = program().add(UpdateTally::type());
                emit(op);
            }
        }
    }

    /// Updates that round every step to the variable's format.
    void roundedUpdates() {
        if (format_.holds(kFloat32)) return;
        for (int64_t count = 0; const OptimizerRule& rule : rules()) {
            for (const bool isUnscaled : {false, true}) {
                const bool limits = ++count % 7 == 0;
                begin("optimizer {} in rounded steps{}{}", static_cast<int>(rule.kind), isUnscaled ? ", unscaled" : "",
                      limits ? ", saturating and flushing" : "");
                Update op = update(rule, format_, format_);
                op.accumulated = isUnscaled;
                op.storageRounding = {RoundingMode::Nearest, limits, limits};
                op.arithmetic = {StepRounder(format_, op.storageRounding), count % 4 == 1, false, true};
                op.tally = program().add(UpdateTally::type());
                emit(op);
            }
        }
        begin("a gradient that is unscaled in its own format");
        const Shape shape{33, 1031};
        emit(
            Accumulate{program().scalars(), in(shape), in(shape, Signed), out(shape, wide_), StepRounder(format_, {})});
    }

    static std::vector<OptimizerRule> rules() {
        using enum OptimizerKind;
        std::vector<OptimizerRule> rules{
            OptimizerRule{.kind = Sgd},
            OptimizerRule{.kind = Sgd, .momentum = 0.9, .nesterov = true},
            OptimizerRule{.kind = Adam},
            OptimizerRule{.kind = Adam, .beta2 = 0.75},
            OptimizerRule{.kind = AdamW, .weightDecay = 0.1, .amsgrad = true},
            OptimizerRule{.kind = RmsProp},
            OptimizerRule{.kind = RmsProp, .momentum = 0.5, .centered = true},
            OptimizerRule{.kind = Sgd, .clipping = Clipping::Value, .clipLimit = 0.2},
            OptimizerRule{.kind = Adam, .clipping = Clipping::Norm, .clipLimit = 0.01, .batchesPerUpdate = 3},
            OptimizerRule{.kind = Sgd, .momentum = 0.9, .nesterov = true, .followsTorch = true},
            OptimizerRule{.kind = AdamW, .weightDecay = 0.1, .amsgrad = true, .followsTorch = true},
        };
        // A kind that is not listed above is checked with the default hyperparameters.
        for (const OptimizerKind kind : optimizerKinds()) {
            if (std::ranges::count(rules, kind, &OptimizerRule::kind) == 0) rules.push_back({.kind = kind});
        }
        return rules;
    }

    void updates() {
        for (const OptimizerRule& rule : rules()) {
            for (const Format variable : {format_, wide_}) {
                begin("optimizer {} on {}", static_cast<int>(rule.kind), variable.name());
                emit(update(rule, variable, variable));
            }
        }
    }
};

}  // namespace

void addTrainingCases(Format format, std::vector<Case>& cases) {
    TrainingCases(format, cases).write();
}

}  // namespace mantissa::conformance
