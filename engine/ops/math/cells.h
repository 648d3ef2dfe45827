#pragma once

// One phase of one row of a recurrence, in arithmetic of type T. It works on arrays with a place for each unit, of
// which `Lanes` may see to all, in vectors, or to one. Lanes has:
//
//   each(body)                        body(unit) for its units
//   load(tensor, first, to)           zeros if the tensor is absent
//   store(tensor, first, from)        nothing if it is absent
//   activate(function, x, slope)      replaces x, and gives the derivative
//   round(x, key)                     to the carried format, by the rule
//   isSet(mask, index), controls(tensor)

#include "engine/ops/rnn_schedule.h"

namespace mantissa::math {

/// Each row needs state arrays, which last from phase to phase, and scratch arrays, which do not.
inline constexpr int64_t kKeptArrays = 3, kSpareArrays = 11;

/// The batch row and time step to compute, and that row's arrays.
template <class T>
struct CellRow {
    int64_t row, step;
    T *kept, *spare;
};

/// The base class of the forward and backward phases.
template <class T, class Op, class Lanes>
class CellPhase {
protected:
    MANTISSA_PORTABLE CellPhase(const RnnSchedule<Op>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : schedule_(schedule),
          op_(schedule.op),
          cell_(schedule.op.of.cell),
          lanes_(lanes),
          row_(row.row),
          step_(row.step),
          units_(schedule.units),
          h_(row.kept),
          c_(h_ + units_),
          held_(c_ + units_),
          spare_(row.spare) {}

    MANTISSA_PORTABLE T* spare(int64_t index) const { return spare_ + index * units_; }
    MANTISSA_PORTABLE bool counts() const { return lanes_.isSet(op_.of.mask, row_ * schedule_.steps + step_); }

    /// These return the offset of array `index` in a tensor that has `count` arrays for each row, or for each row and
    /// time step.
    MANTISSA_PORTABLE int64_t inRow(int64_t index = 0, int64_t count = 1) const {
        return (row_ * count + index) * units_;
    }
    MANTISSA_PORTABLE int64_t inStep(int64_t index = 0, int64_t count = 1) const {
        return ((row_ * schedule_.steps + step_) * count + index) * units_;
    }
    /// Returns the number of gates that the main recurrent kernel has columns for.
    MANTISSA_PORTABLE int64_t kernelGates() const { return cell_.isSplit() ? 2 : cell_.gates(); }

    MANTISSA_PORTABLE T* loaded(TensorId tensor, int64_t first, T* to) const {
        lanes_.load(tensor, first, to);
        return to;
    }
    MANTISSA_PORTABLE T* zeroed(T* x) const { return loaded(kNoTensor, 0, x); }

    /// Rounds to the state format. `stream` gives each rounding within a time step its own random numbers.
    MANTISSA_PORTABLE void round(T* x, int64_t purpose) const {
        RandomKey key = op_.of.key;
        if (op_.of.rule.mode == RoundingMode::Stochastic) {
            const StepScalars& now = lanes_.scalars(op_.of.scalars);
            key = key.with(static_cast<int64_t>(now.step))
                      .with(static_cast<int64_t>(now.firstRow) + row_)
                      .with(step_)
                      .with(purpose);
        }
        lanes_.round(x, key);
    }

    /// Rounds x and stores it. Under the default rule the store rounds in the same way, so it is given the unrounded
    /// value, which lets a probe measure that.
    MANTISSA_PORTABLE void settle(T* x, int64_t purpose, TensorId tensor, int64_t first) const {
        const RoundingRule& rule = op_.of.rule;
        const bool alike = rule.mode == RoundingMode::Nearest && !rule.saturates && !rule.flushes;
        if (alike) lanes_.store(tensor, first, x);
        round(x, purpose);
        if (!alike) lanes_.store(tensor, first, x);
    }

    /// Multiplies by recurrent dropout's factors, if there are any.
    MANTISSA_PORTABLE void drop(T* x) const {
        if (op_.of.keep == kNoTensor) return;
        const T* const keep = loaded(op_.of.keep, inRow(), spare(kSpareArrays - 1));
        lanes_.each([=](int64_t u) { x[u] = gated(keep[u], x[u]); });
    }

    const RnnSchedule<Op>& schedule_;
    const Op& op_;
    const Cell& cell_;
    const Lanes& lanes_;
    int64_t row_, step_, units_;
    T *h_, *c_, *held_, *spare_;
};

/// The forward pass. `held_` is the latest output, which masked steps repeat. Between its two phases, a cell with a
/// candidate kernel keeps its update gate's pre-activation in `c_`.
template <class T, class Lanes>
class ForwardPhase : CellPhase<T, Rnn, Lanes> {
    using Base = CellPhase<T, Rnn, Lanes>;
    using Base::c_, Base::cell_, Base::h_, Base::held_, Base::lanes_, Base::op_, Base::step_, Base::schedule_,
        Base::units_;
    using Base::inRow, Base::inStep, Base::loaded, Base::round, Base::spare, Base::zeroed;

public:
    MANTISSA_PORTABLE ForwardPhase(const RnnSchedule<Rnn>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : Base(schedule, lanes, row) {}

    MANTISSA_PORTABLE void run(Phase phase) {
        if (phase == Phase::Begin) {
            lanes_.load(op_.firstH, inRow(), h_);
            lanes_.load(op_.firstC, inRow(), c_);
            zeroed(held_);
            return feed();
        }
        if (phase == Phase::End) {
            lanes_.store(op_.lastH, inRow(), h_);
            return lanes_.store(op_.lastC, inRow(), c_);
        }
        if (phase == Phase::Gates && cell_.isSplit()) return reset();
        if (Base::counts()) {
            cell_.kind == CellKind::Lstm ? lstm() : cell_.kind == CellKind::Simple ? simple() : gru();
            Base::settle(h_, 0, op_.sequence, inStep());
            lanes_.each([h = h_, held = held_](int64_t u) { held[u] = h[u]; });
        } else {
            lanes_.store(op_.sequence, inStep(), op_.of.repeatsOutput ? held_ : zeroed(spare(0)));
            for (int64_t index = 0; index < cell_.slopes(); ++index) keepSlope(index, zeroed(spare(0)));
        }
        if (++step_ < schedule_.steps) feed();
    }

private:
    /// Writes the state, after recurrent dropout, to the input of the next time step's matmul.
    MANTISSA_PORTABLE void feed() const {
        T* const fed = spare(0);
        lanes_.each([fed, h = h_](int64_t u) { fed[u] = h[u]; });
        Base::drop(fed);
        if (op_.of.keep != kNoTensor) round(fed, 2);
        lanes_.store(schedule_.operand, inRow(), fed);
        lanes_.store(op_.feeds, inStep(), fed);
    }

    MANTISSA_PORTABLE void keepSlope(int64_t index, const T* slope) const {
        lanes_.store(op_.slopes, inStep(index, cell_.slopes()), slope);
    }

    MANTISSA_PORTABLE T* plus(T* x, TensorId tensor, int64_t first) const {
        const T* const more = loaded(tensor, first, spare(kSpareArrays - 1));
        lanes_.each([=](int64_t u) { x[u] += more[u]; });
        return x;
    }

    MANTISSA_PORTABLE T* recurrentPart(int64_t gate, T* to) const {
        lanes_.load(schedule_.sums, inRow(gate, Base::kernelGates()), to);
        return op_.bias == kNoTensor ? to : plus(to, op_.bias, gate * units_);
    }
    MANTISSA_PORTABLE T* withInput(int64_t gate, T* x) const {
        return plus(x, op_.projected, inStep(gate, cell_.gates()));
    }
    MANTISSA_PORTABLE T* sum(int64_t gate, T* to) const { return withInput(gate, recurrentPart(gate, to)); }

    MANTISSA_PORTABLE void simple() const {
        lanes_.activate(cell_.activation, sum(0, h_), spare(0));
        keepSlope(0, spare(0));
    }

    /// Saves six derivatives: of c by the pre-activations of i, f and g, of h by that of o, of h by c, and of c by the
    /// previous c.
    MANTISSA_PORTABLE void lstm() const {
        for (int64_t gate = 0; gate < 4; ++gate)
            lanes_.activate(gate == 2 ? cell_.activation : cell_.gate, sum(gate, spare(gate)), spare(4 + gate));
        T *const i = spare(0), *const f = spare(1), *const g = spare(2), *const o = spare(3), *const byI = spare(4),
                 *const byF = spare(5), *const byG = spare(6), *const byO = spare(7), *const byC = spare(8),
                 *const h = h_, *const c = c_;
        lanes_.each([=](int64_t u) {
            byI[u] *= g[u];
            byF[u] *= c[u];
            byG[u] *= i[u];
            h[u] = c[u] = f[u] * c[u] + i[u] * g[u];
        });
        lanes_.activate(cell_.activation, h, byC);
        lanes_.each([=](int64_t u) {
            byO[u] *= h[u];
            byC[u] *= o[u];
            h[u] *= o[u];
        });
        round(c, 1);
        for (int64_t index = 0; index < 5; ++index) keepSlope(index, spare(4 + index));
        keepSlope(5, f);
    }

    /// The first phase of a GRU with a candidate kernel: applies the reset gate to the state. It saves derivatives 1
    /// and 3, which are those of the candidate matmul's input.
    MANTISSA_PORTABLE void reset() const {
        T *const r = spare(0), *const byR = spare(1), *const fed = loaded(schedule_.operand, inRow(), spare(2));
        if (Base::counts()) {
            sum(0, c_);
            lanes_.activate(cell_.gate, sum(1, r), byR);
            lanes_.each([=](int64_t u) {
                byR[u] *= fed[u];
                fed[u] *= r[u];
            });
            keepSlope(1, byR);
            keepSlope(3, r);
        }
        Base::settle(fed, 3, op_.candidateFeeds, inStep());
        lanes_.store(schedule_.candidateOperand, inRow(), fed);
    }

    /// Saves five derivatives of h: by the pre-activations of z, r and n, by the candidate's recurrent part, and by the
    /// previous h.
    MANTISSA_PORTABLE void gru() const {
        T *const z = cell_.isSplit() ? c_ : sum(0, spare(0)), *const r = spare(1), *const n = spare(2),
                 *const byZ = spare(3), *const byR = spare(4), *const byN = spare(5), *const h = h_;
        lanes_.activate(cell_.gate, z, byZ);
        if (cell_.isSplit()) {
            lanes_.load(schedule_.candidateSums, inRow(), n);
        } else {
            lanes_.activate(cell_.gate, sum(1, r), byR);
            recurrentPart(2, n);
            lanes_.each([=](int64_t u) {
                byR[u] *= n[u];
                n[u] *= r[u];
            });
        }
        lanes_.activate(cell_.activation, withInput(2, n), byN);
        lanes_.each([=](int64_t u) {
            byZ[u] *= h[u] - n[u];
            byN[u] *= 1 - z[u];
            h[u] = z[u] * h[u] + (1 - z[u]) * n[u];
        });
        keepSlope(0, byZ);
        keepSlope(2, byN);
        keepSlope(4, z);
        if (cell_.isSplit()) return;
        lanes_.each([=](int64_t u) {
            byR[u] *= byN[u];
            r[u] *= byN[u];
        });
        keepSlope(1, byR);
        keepSlope(3, r);
    }
};

/// The backward pass. `h_` and `c_` are the states' gradients, and `held_` is the gradient of an output that masked
/// steps repeat.
template <class T, class Lanes>
class BackwardPhase : CellPhase<T, RnnGrad, Lanes> {
    using Base = CellPhase<T, RnnGrad, Lanes>;
    using Base::c_, Base::cell_, Base::h_, Base::held_, Base::lanes_, Base::op_, Base::step_, Base::schedule_;
    using Base::inRow, Base::inStep, Base::loaded, Base::round, Base::spare, Base::zeroed;

public:
    MANTISSA_PORTABLE BackwardPhase(const RnnSchedule<RnnGrad>& schedule, const Lanes& lanes, const CellRow<T>& row)
        : Base(schedule, lanes, row) {}

    MANTISSA_PORTABLE void run(Phase phase) const {
        if (phase == Phase::Begin) {
            lanes_.load(op_.dlastH, inRow(), h_);
            lanes_.load(op_.dlastC, inRow(), c_);
            lanes_.store(schedule_.sums, inRow(), zeroed(held_));
            return;
        }
        if (phase == Phase::Candidate) return reset();
        takeFromFeed(loaded(schedule_.sums, inRow(), spare(0)));
        if (phase == Phase::End) {
            lanes_.store(op_.dfirstH, inRow(), h_);
            return lanes_.store(op_.dfirstC, inRow(), c_);
        }
        T *const dy = loaded(op_.dsequence, inStep(), spare(0)), *const h = h_, *const held = held_;
        if (!Base::counts()) {
            if (op_.of.repeatsOutput) lanes_.each([=](int64_t u) { held[u] += dy[u]; });
            return passNothing();
        }
        lanes_.each([=](int64_t u) {
            h[u] += held[u] + dy[u];
            held[u] = 0;
        });
        round(h, 4);
        cell_.kind == CellKind::Lstm ? lstm() : cell_.kind == CellKind::Simple ? simple() : gru();
    }

private:
    MANTISSA_PORTABLE void takeFromFeed(T* dfeed) const {
        Base::drop(dfeed);
        lanes_.each([dfeed, h = h_](int64_t u) { h[u] += dfeed[u]; });
    }

    /// Multiplies `gradient` by one of the saved derivatives. The result goes to `to`, which must not be `gradient`.
    MANTISSA_PORTABLE T* through(int64_t slope, const T* gradient, T* to) const {
        lanes_.load(op_.slopes, inStep(slope, cell_.slopes()), to);
        lanes_.each([=](int64_t u) { to[u] = gated(to[u], gradient[u]); });
        return to;
    }

    /// Writes the gradient of a gate's pre-activation to `dprojected`, and to the input of the matmul with its kernel.
    MANTISSA_PORTABLE void pass(int64_t gate, T* dsum) const {
        Base::settle(dsum, gate, op_.dprojected, inStep(gate, cell_.gates()));
        if (gate == Base::kernelGates()) return lanes_.store(schedule_.candidateOperand, inRow(), dsum);
        lanes_.store(schedule_.operand, inRow(gate, Base::kernelGates()), dsum);
        lanes_.store(op_.dproduct, inStep(gate, cell_.gates()), dsum);
    }

    MANTISSA_PORTABLE void passNothing() const {
        for (int64_t gate = 0; gate < cell_.gates(); ++gate) pass(gate, zeroed(spare(0)));
    }

    MANTISSA_PORTABLE void simple() const {
        pass(0, through(0, h_, spare(0)));
        zeroed(h_);
    }

    MANTISSA_PORTABLE void lstm() const {
        T* const dc = through(4, h_, spare(1));
        lanes_.each([dc, c = c_](int64_t u) { dc[u] += c[u]; });
        for (int64_t gate = 0; gate < 4; ++gate) pass(gate, through(gate, gate == 3 ? h_ : dc, spare(0)));
        round(through(5, dc, c_), 5);
        zeroed(h_);
    }

    MANTISSA_PORTABLE void gru() const {
        lanes_.each([h = h_, dh = c_](int64_t u) { dh[u] = h[u]; });
        through(4, c_, h_);
        pass(0, through(0, c_, spare(0)));
        pass(2, through(2, c_, spare(0)));
        if (cell_.isSplit()) return;
        pass(1, through(1, c_, spare(0)));
        T* const dproduct = through(3, c_, spare(0));
        Base::settle(dproduct, 5, op_.dproduct, inStep(2, 3));
        lanes_.store(schedule_.operand, inRow(2, 3), dproduct);
    }

    MANTISSA_PORTABLE void reset() const {
        if (!Base::counts()) return;
        const T* const doperand = loaded(schedule_.candidateSums, inRow(), spare(1));
        pass(1, through(1, doperand, spare(0)));
        takeFromFeed(through(3, doperand, spare(0)));
    }
};

template <class T, class Op, class Lanes>
MANTISSA_PORTABLE void runPhase(const RnnSchedule<Op>& schedule, const Lanes& lanes, Phase phase,
                                const CellRow<T>& row) {
    std::conditional_t<std::is_same_v<Op, Rnn>, ForwardPhase<T, Lanes>, BackwardPhase<T, Lanes>>(schedule, lanes, row)
        .run(phase);
}

}  // namespace mantissa::math
