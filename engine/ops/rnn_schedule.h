#pragma once

// Unrolls an RNN over time. Every back end runs this same sequence of element-wise phases and matmuls, with its own
// kernels. The phases' formulas are in math/rnn_cells.h.

#include "engine/ops/operations.h"

namespace mantissa {

/// Begin and End run once, to load and store the states. Gates runs at every time step, and Candidate follows it in a
/// cell with a candidate kernel.
enum class RnnPhase { Begin, Gates, Candidate, End };

/// An Rnn or an RnnGrad with its tensors renumbered from 0, and the ids of its temporary tensors.
template <class Op>
struct RnnSchedule {
    static constexpr size_t kMaxTensors = 19;

    Op op;
    int64_t rows, steps, units;
    /// The input and the output of each time step's matmul with the recurrent kernel, and with the candidate kernel.
    TensorId operand = kNoTensor, sums = kNoTensor, candidateOperand = kNoTensor, candidateSums = kNoTensor;
};

/// An RnnSchedule, with the types of its tensors and the matmuls that run between its phases.
template <class Op>
struct RnnPlan {
    /// One matmul, and the operations that first quantize its input, if there is a recipe.
    struct Product {
        std::vector<Operation> quantizeOps;
        MatMul product;
    };

    RnnPlan(const Op& op, const std::vector<TensorType>& all);

    RnnSchedule<Op> schedule;
    /// The operation's own tensors come first. The rest are temporaries, which the back end must allocate.
    std::vector<TensorType> tensors;
    /// The id in the enclosing program of each of the operation's own tensors.
    std::vector<TensorId> programIds;
    std::vector<Product> products;

    /// Calls forEachRow(phase, step) and multiply(index into products) in the order in which they must run.
    template <class ForEachRow, class Multiply>
    void run(const ForEachRow& forEachRow, const Multiply& multiply) const {
        constexpr bool kForward = std::is_same_v<Op, Rnn>;
        forEachRow(RnnPhase::Begin, 0);
        for (int64_t done = 0; done < schedule.steps; ++done) {
            const int64_t step = kForward ? done : schedule.steps - 1 - done;
            if (kForward) multiply(0);
            forEachRow(RnnPhase::Gates, step);
            if (products.size() > 1) {
                multiply(1);
                forEachRow(RnnPhase::Candidate, step);
            }
            if (!kForward) multiply(0);
        }
        forEachRow(RnnPhase::End, 0);
    }

private:
    TensorId add(Shape shape, Format format, Storage storage);
    std::pair<TensorId, TensorId> addProduct(TensorId kernel, Format wide);
};

}  // namespace mantissa
