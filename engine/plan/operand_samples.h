#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

/// Some rows of one operand of a product, before any recipe has quantized it. They come in groups of neighbours, so
/// that blocks along either axis are whole.
struct OperandSample {
    size_t product;  // An index into LoweredModel::products.
    OperandRole role;
    /// The operand is a matrix of so many rows, which `values` has some of.
    int64_t rows;
    bool sumsAlongRows;  // Otherwise the product sums down its columns.
    TensorId values;
    TensorId amax;  // Of the whole operand.
};

/// Samples the operands of each labelled product. It runs after the gradients have been derived.
std::vector<OperandSample> addOperandSamples(Program& program, const LoweredModel& model);

}  // namespace mantissa
