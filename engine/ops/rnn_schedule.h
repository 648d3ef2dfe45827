#pragma once

// A recurrence, step by step. Every back end goes through the same phases and products, in its own way.

#include "engine/ops/operations.h"

namespace mantissa {

enum class Phase { Begin, Gates, Candidate, End };

/// A Rnn or a RnnGrad whose ids count from 0, and the tensors that it needs on the way.
template <class Op>
struct RnnSchedule {
    static constexpr size_t kMostTensors = 19;

    Op op;
    int64_t rows, steps, units;
    /// Of each product: the one with the kernel, and the one with a split cell's candidate kernel.
    TensorId operand = kNoTensor, sums = kNoTensor, candidateOperand = kNoTensor, candidateSums = kNoTensor;
};

template <class Op>
struct RnnPlan {
    /// What the plan does for one product. Only the MatMul is sure to be there.
    struct Product {
        std::vector<Operation> narrowing;
        MatMul product;
    };

    RnnPlan(const Op& op, const std::vector<TensorType>& all);

    RnnSchedule<Op> schedule;
    /// The first are the operation's own, and the rest are for the back end to find room for.
    std::vector<TensorType> tensors;
    /// The program's id for each of the first.
    std::vector<TensorId> outer;
    std::vector<Product> products;

    /// Calls forEachRow(phase, step) and multiply(index into products) in their order.
    template <class ForEachRow, class Multiply>
    void run(const ForEachRow& forEachRow, const Multiply& multiply) const {
        constexpr bool kForward = std::is_same_v<Op, Rnn>;
        forEachRow(Phase::Begin, 0);
        for (int64_t done = 0; done < schedule.steps; ++done) {
            const int64_t step = kForward ? done : schedule.steps - 1 - done;
            if (kForward) multiply(0);
            forEachRow(Phase::Gates, step);
            if (products.size() > 1) {
                multiply(1);
                forEachRow(Phase::Candidate, step);
            }
            if (!kForward) multiply(0);
        }
        forEachRow(Phase::End, 0);
    }

private:
    TensorId add(Shape shape, Format format, Storage storage);
    std::pair<TensorId, TensorId> addProduct(TensorId kernel, Format wide);
};

}  // namespace mantissa
