#include "engine/backends/conformance/case_writer.h"

namespace mantissa::conformance {
namespace {

class SequenceCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        masks();
        gathers();
        layerNorms();
        attention();
        generalAttention();
        for (const bool roundsScores : {false, true}) attentionForTensorCores(roundsScores);
        cells();
        chainedCells();
        stateRounding();
    }

private:
    TensorId integers(Shape shape) { return program().add(TensorType::integers(std::move(shape))); }

    void masks() {
        const Shape shape{37, 31, 29};
        begin("masks");
        emit(Differs{1, in({37, 911, 2}, Classes), integers({37, 911})});
        emit(Differs{0, in({5, 7}), integers({5, 7})});
        emit(Differs{0, mask({5, 7, 1}), integers({5, 7})});
        emit(Combine{Combine::Kind::Product, {}, integers({5, 7})});
        emit(Select{-2, mask({37, 31}), in(shape), out(shape)});
        emit(Select{0, mask(shape), in(shape), out(shape), true});
        begin("masked statistics");
        emit(Moments{in(shape), out({29}, wide_), out({29}, wide_), mask({37, 31})});
        emit(BatchNormGrad{1e-3, true, in(shape, Signed), in({29}, Signed, wide_), in({29}, Fraction, wide_), kNoTensor,
                           in(shape), out(shape), out({29}, wide_), out({29}, wide_), mask({37})});
        for (const auto& [fill, multiplies] : {std::pair{Mask, false}, {Mask, true}, {Zero, false}}) {
            begin("{}", fill == Zero ? "a loss with no row left"
                        : multiplies ? "a loss times its mask"
                                     : "a masked loss");
            const auto maskOf = [&, how = fill](Shape own) {
                return filled(TensorType::integers(std::move(own)), how);
            };
            emit(Loss{{.kind = FusedLossKind::SparseCrossentropy, .fromLogits = true, .multipliesByZero = multiplies},
                      0.5,
                      program().scalars(),
                      in(shape),
                      in({37, 31}, Classes, wide_),
                      program().add(Loss::scoreType()),
                      out(shape),
                      maskOf({37, 31})});
            emit(Loss{{.multipliesByZero = multiplies},
                      0.5,
                      program().scalars(),
                      in(shape),
                      in(shape, Signed, wide_),
                      program().add(Loss::scoreType()),
                      out(shape),
                      maskOf({37})});
        }
    }

    void gathers() {
        for (const int64_t rows : {2, 5}) {
            begin("a table of {} rows", rows);
            for (const TensorType& ids : {TensorType::integers({7, 45}), TensorType{{7, 45}}}) {
                emit(Gather{filled(ids, Classes), in({rows, 131}), out({7, 45, 131})});
                emit(ScatterAdd{filled(ids, Classes), in({7, 45, 131}), out({rows, 131})});
            }
        }
        begin("a table that many ids name");
        emit(ScatterAdd{filled(TensorType::integers({4099}), SignedIntegers), in({4099, 9}), out({1031, 9})});
    }

    void layerNorms() {
        for (const Shape& shape : {Shape{7, 5, 9}, Shape{1103, 31}, Shape{3, 1031}}) {
            for (const bool subtractsMean : {false, true}) {
                const Shape width{shape.back()};
                const auto gamma = [&] { return subtractsMean ? in(width, Signed, wide_) : kNoTensor; };
                begin("rows of {}{}", describe(shape), subtractsMean ? ", centred" : "");
                emit(LayerNorm{1e-3, subtractsMean, in(shape), gamma(), gamma(), out(shape)});
                emit(LayerNormGrad{1e-3, subtractsMean, in(shape, Signed), gamma(), in(shape), out(shape),
                                   out(width, wide_), out(width, wide_)});
            }
        }
    }

    /// Only the unmasked case has extreme values, since a back end may skip the values that have zero weight.
    void attention() {
        for (const int form : {0, 1, 2, 3, 4}) {
            const int64_t queries = form == 1 ? 131 : 19, keys = form == 1 ? 131 : 23;
            const Shape q{3, queries, 2, 5}, k{3, keys, 2, 5}, v{3, keys, 2, 7}, y{3, queries, 2, 7};
            begin("attention of form {}", form);
            Attention params{in(q, Signed), in(k, Small), in(v, form == 0 ? Stress : Signed)};
            params.causal = form == 1 || form == 2;
            if (form == 2 || form == 3)
                std::tie(params.queryMask, params.keyMask) = std::pair(mask({3, queries}), mask({3, keys}));
            if (form >= 3) params.pairMask = mask({form == 3 ? 1 : 3, form == 3 ? 2 : 1, queries, keys});
            if (form == 3)
                std::tie(params.uniformIfFullyMasked, params.dropout, params.scalars) =
                    std::tuple(false, 0.3, program().scalars());
            emit(Sdpa{params, out(y), form == 3 ? out({3, 2, queries, keys}) : kNoTensor});
            if (form == 0) params.values = in(v, Signed);
            emit(SdpaGrad{params, in(y, Signed), out(q), out(k), out(v)});
        }
    }

    void generalAttention() {
        for (const int form : {0, 1, 2}) {
            if (form == 2 && format_ == kFloat64) return;
            const int64_t shared = form == 0 ? 2 : 1;
            const Shape q{3, 37, 4, 5}, y{3, 37, 4, 7};
            begin("grouped attention of form {}", form);
            // In form 2 the scores are large enough that leaving out their rounding would show.
            Attention params{in(q, form == 2 ? Classes : Signed), in({3, 23, shared, 5}, form == 2 ? Signed : Small),
                             in({3, 23, shared, 7}, Signed)};
            params.causal = form == 1;
            params.scale = form == 1 ? -0.7 : 1.5;
            if (form < 2) params.bias = in({form == 0 ? 3 : 1, form == 0 ? 1 : 4, 37, 23}, Signed);
            if (form == 2) params.scoreFormat = format_;
            emit(Sdpa{params, out(y)});
            emit(SdpaGrad{params, in(y, Signed), out(q), out({3, 23, 4, 5}), out({3, 23, 4, 7}),
                          form < 2 ? out({3, 4, 37, 23}) : kNoTensor});
        }
    }

    /// Queries and keys are integers, so that their products are exact and none lies near a tie.
    void attentionForTensorCores(bool roundsScores) {
        if (format_ != kBfloat16 && format_ != kFloat16) return;
        for (const int form : {0, 1, 2, 3}) {
            const int64_t queries = form == 1 ? 53 : 19, keys = form == 1 ? 53 : 37, shared = form == 2 ? 1 : 2,
                          depth = form == 0 ? 72 : 8, valueDepth = form == 2 ? 80 : 40;
            const Shape q{2, queries, 2, depth}, v{2, keys, shared, valueDepth}, y{2, queries, 2, valueDepth};
            begin("attention for tensor cores, of form {}{}", form, roundsScores ? ", with rounded scores" : "");
            Attention params{in(q, Classes), in({2, keys, shared, depth}, SignedIntegers),
                             in(v, form == 0 ? Stress : Signed)};
            params.causal = form == 1 || form == 2;
            if (roundsScores) params.scoreFormat = format_;
            if (form == 2)
                std::tie(params.queryMask, params.keyMask, params.bias) =
                    std::tuple(mask({2, queries}), mask({2, keys}), in({1, 2, queries, keys}, Signed));
            if (form == 3)
                std::tie(params.pairMask, params.dropout, params.scalars) =
                    std::tuple(mask({2, 1, queries, keys}), 0.3, program().scalars());
            emit(Sdpa{params, out(y)});
            if (form == 0) params.values = in(v, Signed);
            emit(SdpaGrad{params, in(y, Signed), out(q), out({2, keys, 2, depth}), out({2, keys, 2, valueDepth})});
        }
    }

    /// The states are not rounded here, since a difference in the last bit would then grow from step to step. Only the
    /// last form, of one time step, rounds.
    void cells() {
        for (const auto kind : {CellKind::Simple, CellKind::Lstm, CellKind::GruResetBefore, CellKind::GruResetAfter}) {
            for (const int form : {0, 1, 2}) {
                const bool plain = form != 1, rounds = form == 2;
                const int64_t rows = plain ? 3 : 67, steps = rounds ? 1 : 4, units = plain ? 5 : 33;
                const Cell cell = plain ? Cell{kind} : Cell{kind, {Function::Softsign}, {Function::Sigmoid}};
                const Shape state{rows, units}, sequence{rows, steps, units}, sums{rows, steps, cell.gates() * units},
                    savedDerivatives{rows, steps, cell.savedDerivatives() * units};
                const auto ifLstm = [&](TensorId id) { return kind == CellKind::Lstm ? id : kNoTensor; };
                begin("cell {}{}", static_cast<int>(kind),
                      rounds  ? " that rounds each step"
                      : plain ? ""
                              : " with dropout");
                const Recurrence params{
                    .cell = cell,
                    .mask = mask({rows, steps}),
                    .kernel = in({units, (cell.hasCandidateKernel() ? 2 : cell.gates()) * units}, Small),
                    .candidateKernel = cell.hasCandidateKernel() ? in({units, units}, Small) : kNoTensor,
                    .dropoutMask = plain ? kNoTensor : in(state, Mask),
                    .repeatsOutput = plain,
                    .stateFormat = rounds ? format_ : wide_,
                    .roundsEachStep = rounds};
                emit(Rnn{params, in(sums, Signed),
                         kind == CellKind::GruResetAfter ? in({3 * units}, Signed) : kNoTensor, in(state, Signed),
                         ifLstm(in(state, Signed)), out(sequence), out(state), ifLstm(out(state)), out(sequence),
                         cell.hasCandidateKernel() ? out(sequence) : kNoTensor, out(savedDerivatives, wide_)});
                emit(RnnGrad{params, in(savedDerivatives, Fraction, wide_), in(sequence, plain ? Stress : Signed),
                             in(state, Signed), ifLstm(in(state, Signed)), out(sums),
                             kind == CellKind::GruResetAfter ? out(sums) : kNoTensor, out(state), ifLstm(out(state))});
            }
        }
    }

    /// The backward pass reads what the forward pass saved: unmasked, with masked steps and empty rows, and for
    /// inference. The sizes suit tensor cores.
    void chainedCells() {
        if (format_ == kFloat8E4m3) return;
        for (const int form : {0, 1, 2, 3, 4, 5, 6, 7}) {
            const bool lstm = form % 2 == 0, full = form / 2 == 0, trains = form / 2 != 3;
            const int64_t rows = full ? 3 : 19, steps = 3, units = full ? 72 : 24;
            const Cell cell{lstm ? CellKind::Lstm : CellKind::GruResetAfter};
            const Shape state{rows, units}, sequence{rows, steps, units}, sums{rows, steps, cell.gates() * units};
            const auto stateIn = [&](bool exists) { return exists ? in(state, Small) : kNoTensor; };
            const auto outIf = [&](bool exists, const Shape& shape) { return exists ? out(shape) : kNoTensor; };
            begin("standard cell of form {}", form);
            const Recurrence params{
                .cell = cell,
                .mask = full ? program().filled(TensorType::integers({rows, steps}), true) : mask({rows, steps}),
                .kernel = in({units, sums[2]}, Small),
                .repeatsOutput = form / 2 != 2,
                .maskIsFull = full,
                .stateFormat = format_,
                .roundsEachStep = true};
            const TensorId savedDerivatives =
                trains ? out({rows, steps, cell.savedDerivatives() * units}, wide_) : kNoTensor;
            emit(Rnn{params, in(sums, Signed), lstm ? kNoTensor : in({sums[2]}, Small), stateIn(!full),
                     stateIn(!full && lstm), out(sequence), out(state), outIf(lstm, state), outIf(trains, sequence),
                     kNoTensor, savedDerivatives});
            if (!trains) continue;
            emit(RnnGrad{params, savedDerivatives, in(sequence, Signed), stateIn(!full), stateIn(!full && lstm),
                         out(sums), outIf(!lstm, sums), outIf(!full, state), outIf(!full && lstm, state)});
        }
    }

    /// Sums of integers are exact in any order, so here every rounding of the state must match the reference's.
    void stateRounding() {
        if (format_ == kFloat64) return;
        for (const int form : {0, 1, 2, 3}) {
            const Shape sequence{5, format_ == kFloat8E4m3 ? 4 : 8, 3};
            begin("what is carried, in form {}", form);
            Recurrence params{.cell = {CellKind::Simple, {}},
                              .mask = mask({5, sequence[1]}),
                              .kernel = in({3, 3}, Classes),
                              .stateFormat = format_};
            if (form == 1)
                std::tie(params.rule, params.scalars) =
                    std::pair(RoundingRule{RoundingMode::Stochastic, true}, program().scalars());
            if (form >= 2)
                params.operands =
                    Recipe::named(form == 2 ? RecipeName::Tf32 : RecipeName::Mxfp8)[OperandRole::FpropInput];
            emit(Rnn{
                .params = params, .projected = in(sequence, Classes), .sequence = out(sequence), .lastH = out({5, 3})});
            emit(RnnGrad{.params = params,
                         .savedDerivatives = in(sequence, Mask, wide_),
                         .dsequence = in(sequence, Classes),
                         .dprojected = out(sequence)});
        }
    }
};

}  // namespace

void addSequenceCases(Format format, std::vector<Case>& cases) {
    SequenceCases(format, cases).write();
}

}  // namespace mantissa::conformance
