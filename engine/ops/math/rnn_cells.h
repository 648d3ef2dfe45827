#pragma once

// The forward and backward formulas of the SimpleRNN, LSTM and GRU cells, which every back end compiles. One call
// computes one phase of one batch row, in arithmetic of type T, on arrays with one element for each lane. The back end
// supplies `Lanes`, which covers either all the units (the CPU's vector loops) or just one (a GPU thread). It has:
//
//   each(body)                           calls body(lane) for each of its lanes
//   load(tensor, first, to)              loads an array, or zeros if the tensor is absent
//   store(tensor, first, from)           stores an array, unless the tensor is absent
//   activate(function, x, derivative)    replaces x with function(x), and writes the derivative
//   apply(function, x)                   replaces x with function(x)
//   roundToNearest(x)                    rounds to the state format, whatever the recurrence's rule
//   round(x, key)                        rounds to the state format, by the recurrence's rule
//   isSet(mask, index)                   reads one element of a mask
//   scalars(tensor)                      reads the StepScalars

#include "engine/ops/rnn_schedule.h"

namespace mantissa::math {

/// Each row needs state arrays, which last from phase to phase, and scratch arrays, which do not.
inline constexpr int64_t kStateArrays = 3, kScratchArrays = 11;

/// The batch row and time step to compute, and that row's arrays.
template <class T>
struct CellRow {
    int64_t row, step;
    T *state, *scratch;
    int64_t arrayLength;
};

/// The base class of the forward and backward phases.
template <class T, class Op, class Lanes>
class CellPhase {
protected:
    MANTISSA_PORTABLE CellPhase(const RnnSchedule<Op>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : schedule_(schedule),
          op_(schedule.op),
          cell_(schedule.op.params.cell),
          lanes_(lanes),
          row_(row.row),
          step_(row.step),
          units_(schedule.units),
          arrayLength_(row.arrayLength),
          h_(row.state),
          c_(h_ + arrayLength_),
          held_(c_ + arrayLength_),
          scratch_(row.scratch) {}

    MANTISSA_PORTABLE T* scratch(int64_t index) const { return scratch_ + index * arrayLength_; }
    MANTISSA_PORTABLE bool isUnmasked() const { return lanes_.isSet(op_.params.mask, row_ * schedule_.steps + step_); }

    /// These return the offset of array `index` in a tensor that has `count` arrays for each row, or for each row and
    /// time step.
    MANTISSA_PORTABLE int64_t rowOffset(int64_t index = 0, int64_t count = 1) const {
        return (row_ * count + index) * units_;
    }
    MANTISSA_PORTABLE int64_t stepOffset(int64_t index = 0, int64_t count = 1) const {
        return ((row_ * schedule_.steps + step_) * count + index) * units_;
    }
    /// Returns the number of gates that the main recurrent kernel has columns for.
    MANTISSA_PORTABLE int64_t kernelGates() const { return cell_.hasCandidateKernel() ? 2 : cell_.gates(); }

    MANTISSA_PORTABLE T* loaded(TensorId tensor, int64_t first, T* to) const {
        lanes_.load(tensor, first, to);
        return to;
    }
    MANTISSA_PORTABLE T* zeroed(T* x) const { return loaded(kNoTensor, 0, x); }

    /// Rounds to the state format. `stream` gives each rounding within a time step its own random numbers.
    MANTISSA_PORTABLE void round(T* x, int64_t stream) const {
        RandomKey key = op_.params.key;
        if (op_.params.rule.mode == RoundingMode::Stochastic) {
            const StepScalars& now = lanes_.scalars(op_.params.scalars);
            key = key.with(static_cast<int64_t>(now.step))
                      .with(static_cast<int64_t>(now.firstRow) + row_)
                      .with(step_)
                      .with(stream);
        }
        lanes_.round(x, key);
    }

    /// Rounds a value within the cell, if the recurrence asks for that.
    MANTISSA_PORTABLE T* roundedStep(T* x) const {
        if (op_.params.roundsEachStep) lanes_.roundToNearest(x);
        return x;
    }

    /// Rounds x and stores it. Under the default rule the store rounds in the same way, so it is given the unrounded
    /// value, which lets a probe measure that.
    MANTISSA_PORTABLE void roundAndStore(T* x, int64_t stream, TensorId tensor, int64_t first) const {
        const RoundingRule& rule = op_.params.rule;
        const bool storeRounds = rule.mode == RoundingMode::Nearest && !rule.saturates && !rule.flushes;
        if (storeRounds) lanes_.store(tensor, first, x);
        round(x, stream);
        if (!storeRounds) lanes_.store(tensor, first, x);
    }

    /// Multiplies by recurrent dropout's factors, if there are any.
    MANTISSA_PORTABLE void applyDropout(T* x) const {
        if (op_.params.dropoutMask == kNoTensor) return;
        const T* const dropoutMask = loaded(op_.params.dropoutMask, rowOffset(), scratch(kScratchArrays - 1));
        lanes_.each([=](int64_t u) { x[u] = gatedMultiply(dropoutMask[u], x[u]); });
    }

    const RnnSchedule<Op>& schedule_;
    const Op& op_;
    const Cell& cell_;
    const Lanes& lanes_;
    int64_t row_, step_, units_, arrayLength_;
    T *h_, *c_, *held_, *scratch_;
};

/// The forward pass. `held_` is the latest output, which masked steps repeat. Between its two phases, a cell with a
/// candidate kernel keeps its update gate's pre-activation in `c_`.
template <class T, class Lanes>
class ForwardPhase : CellPhase<T, Rnn, Lanes> {
    using Base = CellPhase<T, Rnn, Lanes>;
    using Base::c_, Base::cell_, Base::h_, Base::held_, Base::lanes_, Base::op_, Base::step_, Base::schedule_,
        Base::units_;
    using Base::rowOffset, Base::stepOffset, Base::loaded, Base::round, Base::roundedStep, Base::scratch, Base::zeroed;

public:
    MANTISSA_PORTABLE ForwardPhase(const RnnSchedule<Rnn>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : Base(schedule, lanes, row) {}

    MANTISSA_PORTABLE void run(RnnPhase phase) {
        if (phase == RnnPhase::Begin) {
            lanes_.load(op_.firstH, rowOffset(), h_);
            lanes_.load(op_.firstC, rowOffset(), c_);
            zeroed(held_);
            return writeKernelInput();
        }
        if (phase == RnnPhase::End) {
            lanes_.store(op_.lastH, rowOffset(), h_);
            return lanes_.store(op_.lastC, rowOffset(), c_);
        }
        if (phase == RnnPhase::Gates && cell_.hasCandidateKernel()) return resetGate();
        if (Base::isUnmasked()) {
            cell_.kind == CellKind::Lstm ? lstm() : cell_.kind == CellKind::Simple ? simple() : gru();
            Base::roundAndStore(h_, 0, op_.sequence, stepOffset());
            lanes_.each([h = h_, held = held_](int64_t u) { held[u] = h[u]; });
        } else {
            lanes_.store(op_.sequence, stepOffset(), op_.params.repeatsOutput ? held_ : zeroed(scratch(0)));
            for (int64_t index = 0; index < cell_.savedDerivatives(); ++index)
                saveDerivative(index, zeroed(scratch(0)));
        }
        if (++step_ < schedule_.steps) writeKernelInput();
    }

private:
    /// Writes the state, after recurrent dropout, to the input of the next time step's matmul.
    MANTISSA_PORTABLE void writeKernelInput() const {
        T* const kernelInput = scratch(0);
        lanes_.each([kernelInput, h = h_](int64_t u) { kernelInput[u] = h[u]; });
        Base::applyDropout(kernelInput);
        if (op_.params.dropoutMask != kNoTensor) round(kernelInput, 2);
        lanes_.store(schedule_.operand, rowOffset(), kernelInput);
        lanes_.store(op_.kernelInputs, stepOffset(), kernelInput);
    }

    MANTISSA_PORTABLE void saveDerivative(int64_t index, const T* derivative) const {
        lanes_.store(op_.savedDerivatives, stepOffset(index, cell_.savedDerivatives()), derivative);
    }

    MANTISSA_PORTABLE T* plus(T* x, TensorId tensor, int64_t first) const {
        const T* const more = loaded(tensor, first, scratch(kScratchArrays - 1));
        lanes_.each([=](int64_t u) { x[u] += more[u]; });
        return roundedStep(x);
    }

    /// Replaces x with function(x), and writes the derivative.
    MANTISSA_PORTABLE void activate(const ElementFunction& function, T* x, T* derivative) const {
        const bool isSigmoid = function.kind == Function::Sigmoid;
        if (!op_.params.roundsEachStep || (!isSigmoid && function.kind != Function::Tanh)) {
            lanes_.activate(function, x, derivative);
            roundedStep(x);
            return;
        }
        lanes_.apply(function, x);
        roundedStep(x);
        lanes_.each(
            [=, lowest = isSigmoid ? T(0) : T(-1)](int64_t u) { derivative[u] = (x[u] - lowest) * (1 - x[u]); });
    }

    /// sum = a × b + c × d. Both a and c may be overwritten.
    MANTISSA_PORTABLE void addProducts(T* a, const T* b, T* c, const T* d, T* sum) const {
        lanes_.each([=](int64_t u) {
            a[u] *= b[u];
            c[u] *= d[u];
        });
        roundedStep(a);
        roundedStep(c);
        lanes_.each([=](int64_t u) { sum[u] = a[u] + c[u]; });
    }

    MANTISSA_PORTABLE T* recurrentPart(int64_t gate, T* to) const {
        roundedStep(loaded(schedule_.sums, rowOffset(gate, Base::kernelGates()), to));
        return op_.bias == kNoTensor ? to : plus(to, op_.bias, gate * units_);
    }
    MANTISSA_PORTABLE T* withInput(int64_t gate, T* x) const {
        return plus(x, op_.projected, stepOffset(gate, cell_.gates()));
    }
    MANTISSA_PORTABLE T* preActivation(int64_t gate, T* to) const { return withInput(gate, recurrentPart(gate, to)); }

    MANTISSA_PORTABLE void simple() const {
        activate(cell_.activation, preActivation(0, h_), scratch(0));
        saveDerivative(0, scratch(0));
    }

    /// Saves six derivatives: of c by the pre-activations of i, f and g, of h by that of o, of h by c, and of c by the
    /// previous c.
    MANTISSA_PORTABLE void lstm() const {
        for (int64_t gate = 0; gate < 4; ++gate)
            activate(gate == 2 ? cell_.activation : cell_.gate, preActivation(gate, scratch(gate)), scratch(4 + gate));
        T *const i = scratch(0), *const f = scratch(1), *const g = scratch(2), *const o = scratch(3),
                 *const byI = scratch(4), *const byF = scratch(5), *const byG = scratch(6), *const byO = scratch(7),
                 *const byC = scratch(8), *const h = h_, *const c = c_;
        lanes_.each([=](int64_t u) {
            byI[u] *= g[u];
            byF[u] *= c[u];
            byG[u] *= i[u];
        });
        addProducts(c, f, i, g, c);
        lanes_.each([c = roundedStep(c), h](int64_t u) { h[u] = c[u]; });
        activate(cell_.activation, h, byC);
        lanes_.each([=](int64_t u) {
            byO[u] *= h[u];
            byC[u] *= o[u];
            h[u] *= o[u];
        });
        round(c, 1);
        for (int64_t index = 0; index < 5; ++index) saveDerivative(index, scratch(4 + index));
        saveDerivative(5, f);
    }

    /// The first phase of a GRU with a candidate kernel: applies the reset gate to the state. It saves derivatives 1
    /// and 3, which are those of the candidate matmul's input.
    MANTISSA_PORTABLE void resetGate() const {
        T *const r = scratch(0), *const byR = scratch(1),
                 *const kernelInput = loaded(schedule_.operand, rowOffset(), scratch(2));
        if (Base::isUnmasked()) {
            preActivation(0, c_);
            activate(cell_.gate, preActivation(1, r), byR);
            lanes_.each([=](int64_t u) {
                byR[u] *= kernelInput[u];
                kernelInput[u] *= r[u];
            });
            saveDerivative(1, byR);
            saveDerivative(3, r);
        }
        Base::roundAndStore(kernelInput, 3, op_.candidateKernelInputs, stepOffset());
        lanes_.store(schedule_.candidateOperand, rowOffset(), kernelInput);
    }

    /// Saves five derivatives of h: by the pre-activations of z, r and n, by the candidate's recurrent part, and by the
    /// previous h.
    MANTISSA_PORTABLE void gru() const {
        T *const z = cell_.hasCandidateKernel() ? c_ : preActivation(0, scratch(0)), *const r = scratch(1),
                 *const n = scratch(2), *const byZ = scratch(3), *const byR = scratch(4), *const byN = scratch(5),
                 *const rest = scratch(6), *const h = h_;
        activate(cell_.gate, z, byZ);
        if (cell_.hasCandidateKernel()) {
            roundedStep(loaded(schedule_.candidateSums, rowOffset(), n));
        } else {
            activate(cell_.gate, preActivation(1, r), byR);
            recurrentPart(2, n);
            lanes_.each([=](int64_t u) {
                byR[u] *= n[u];
                n[u] *= r[u];
            });
            roundedStep(n);
        }
        activate(cell_.activation, withInput(2, n), byN);
        lanes_.each([=](int64_t u) {
            byZ[u] *= h[u] - n[u];
            byN[u] *= rest[u] = 1 - z[u];
        });
        addProducts(h, z, roundedStep(rest), n, h);
        saveDerivative(0, byZ);
        saveDerivative(2, byN);
        saveDerivative(4, z);
        if (cell_.hasCandidateKernel()) return;
        lanes_.each([=](int64_t u) {
            byR[u] *= byN[u];
            r[u] *= byN[u];
        });
        saveDerivative(1, byR);
        saveDerivative(3, r);
    }
};

/// The backward pass. `h_` and `c_` are the states' gradients, and `held_` is the gradient of an output that masked
/// steps repeat.
template <class T, class Lanes>
class BackwardPhase : CellPhase<T, RnnGrad, Lanes> {
    using Base = CellPhase<T, RnnGrad, Lanes>;
    using Base::c_, Base::cell_, Base::h_, Base::held_, Base::lanes_, Base::op_, Base::step_, Base::schedule_;
    using Base::rowOffset, Base::stepOffset, Base::loaded, Base::round, Base::scratch, Base::zeroed;

public:
    MANTISSA_PORTABLE BackwardPhase(const RnnSchedule<RnnGrad>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : Base(schedule, lanes, row) {}

    MANTISSA_PORTABLE void run(RnnPhase phase) const {
        if (phase == RnnPhase::Begin) {
            lanes_.load(op_.dlastH, rowOffset(), h_);
            lanes_.load(op_.dlastC, rowOffset(), c_);
            lanes_.store(schedule_.sums, rowOffset(), zeroed(held_));
            return;
        }
        if (phase == RnnPhase::Candidate) return resetGate();
        addKernelInputGradient(Base::roundedStep(loaded(schedule_.sums, rowOffset(), scratch(0))));
        if (phase == RnnPhase::End) {
            lanes_.store(op_.dfirstH, rowOffset(), h_);
            return lanes_.store(op_.dfirstC, rowOffset(), c_);
        }
        T *const dy = loaded(op_.dsequence, stepOffset(), scratch(0)), *const h = h_, *const held = held_;
        if (!Base::isUnmasked()) {
            if (op_.params.repeatsOutput) lanes_.each([=](int64_t u) { held[u] += dy[u]; });
            return zeroGateGradients();
        }
        lanes_.each([=](int64_t u) {
            h[u] += held[u] + dy[u];
            held[u] = 0;
        });
        round(h, 4);
        cell_.kind == CellKind::Lstm ? lstm() : cell_.kind == CellKind::Simple ? simple() : gru();
    }

private:
    MANTISSA_PORTABLE void addKernelInputGradient(T* dkernelInput) const {
        Base::applyDropout(dkernelInput);
        lanes_.each([dkernelInput, h = h_](int64_t u) { h[u] += dkernelInput[u]; });
    }

    /// Multiplies `gradient` by one of the saved derivatives. The result goes to `to`, which must not be `gradient`.
    MANTISSA_PORTABLE T* chainRule(int64_t derivative, const T* gradient, T* to) const {
        lanes_.load(op_.savedDerivatives, stepOffset(derivative, cell_.savedDerivatives()), to);
        lanes_.each([=](int64_t u) { to[u] = gatedMultiply(to[u], gradient[u]); });
        return to;
    }

    /// Writes the gradient of a gate's pre-activation to `dprojected`, and to the input of the matmul with its kernel.
    MANTISSA_PORTABLE void writeGateGradient(int64_t gate, T* dsum) const {
        Base::roundAndStore(dsum, gate, op_.dprojected, stepOffset(gate, cell_.gates()));
        if (gate == Base::kernelGates()) return lanes_.store(schedule_.candidateOperand, rowOffset(), dsum);
        lanes_.store(schedule_.operand, rowOffset(gate, Base::kernelGates()), dsum);
        lanes_.store(op_.dproduct, stepOffset(gate, cell_.gates()), dsum);
    }

    MANTISSA_PORTABLE void zeroGateGradients() const {
        for (int64_t gate = 0; gate < cell_.gates(); ++gate) writeGateGradient(gate, zeroed(scratch(0)));
    }

    MANTISSA_PORTABLE void simple() const {
        writeGateGradient(0, chainRule(0, h_, scratch(0)));
        zeroed(h_);
    }

    MANTISSA_PORTABLE void lstm() const {
        T* const dc = chainRule(4, h_, scratch(1));
        lanes_.each([dc, c = c_](int64_t u) { dc[u] += c[u]; });
        Base::roundedStep(dc);
        for (int64_t gate = 0; gate < 4; ++gate)
            writeGateGradient(gate, chainRule(gate, gate == 3 ? h_ : dc, scratch(0)));
        round(chainRule(5, dc, c_), 5);
        zeroed(h_);
    }

    MANTISSA_PORTABLE void gru() const {
        lanes_.each([h = h_, dh = c_](int64_t u) { dh[u] = h[u]; });
        chainRule(4, c_, h_);
        writeGateGradient(0, chainRule(0, c_, scratch(0)));
        writeGateGradient(2, chainRule(2, c_, scratch(0)));
        if (cell_.hasCandidateKernel()) return;
        writeGateGradient(1, chainRule(1, c_, scratch(0)));
        T* const dproduct = chainRule(3, c_, scratch(0));
        Base::roundAndStore(dproduct, 5, op_.dproduct, stepOffset(2, 3));
        lanes_.store(schedule_.operand, rowOffset(2, 3), dproduct);
    }

    MANTISSA_PORTABLE void resetGate() const {
        if (!Base::isUnmasked()) return;
        const T* const doperand = loaded(schedule_.candidateSums, rowOffset(), scratch(1));
        writeGateGradient(1, chainRule(1, doperand, scratch(0)));
        addKernelInputGradient(chainRule(3, doperand, scratch(0)));
    }
};

template <class T, class Op, class Lanes>
MANTISSA_PORTABLE void runPhase(const RnnSchedule<Op>& schedule, const Lanes& lanes, RnnPhase phase,
                                const CellRow<T>& row) {
    std::conditional_t<std::is_same_v<Op, Rnn>, ForwardPhase<T, Lanes>, BackwardPhase<T, Lanes>>(schedule, lanes, row)
        .run(phase);
}

}  // namespace mantissa::math
