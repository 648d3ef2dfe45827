#pragma once

// Kernels that convert to and from the layouts of cuDNN's RNN API. cuDNN takes sequence lengths from the host, so a
// captured graph cannot vary them. Instead each row's valid steps are packed to its front, and every row is given the
// full length. In the padding steps, saturated gates preserve an LSTM's cell state, and the outputs are never read.

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Maps between a row's time steps and its packed steps.
struct PackedSteps {
    Index rows, steps, units, gates;
    /// Both [rows, steps]: the inclusive prefix sum of the mask, and the time step of each packed step.
    int32_t *validCounts, *order;

    MANTISSA_PORTABLE Index width() const { return gates * units; }
    MANTISSA_PORTABLE Index upTo(Index row, Index step) const { return validCounts[row * steps + step]; }
    MANTISSA_PORTABLE Index before(Index row, Index step) const { return step == 0 ? 0 : upTo(row, step - 1); }
    MANTISSA_PORTABLE Index length(Index row) const { return upTo(row, steps - 1); }
    MANTISSA_PORTABLE Index stepOf(Index row, Index packed) const { return order[row * steps + packed]; }
};

/// Fills a PackedSteps from the mask, and sets every length to the full one. Each index is a row.
struct IndexValidStepsKernel {
    PackedSteps packed;
    const int32_t* mask;
    int32_t* lengths;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index row : indices) {
            const Index first = row * packed.steps;
            int32_t count = 0;
            for (Index step = 0; step < packed.steps; ++step) {
                if (mask[first + step] != 0) packed.order[first + count++] = static_cast<int32_t>(step);
                packed.validCounts[first + step] = count;
            }
            lengths[row] = static_cast<int32_t>(packed.steps);
        }
    }
};

/// Fills cuDNN's weight space, which must be zeroed first. The input is already projected, so the input weights are an
/// identity matrix that selects each gate's columns.
struct PackRnnWeightsKernel {
    PackedSteps packed;
    std::array<int64_t, 4> inputWeights, recurrentWeights, recurrentBias;
    In kernel, bias;
    Out weights;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index units = packed.units, width = packed.width();
        for (const Index i : indices) {
            const Index from = i / width, column = i % width, unit = column % units, ourGate = column / units;
            // cuDNN swaps a GRU's z and r.
            const Index gate = packed.gates == 3 && ourGate < 2 ? 1 - ourGate : ourGate;
            weights.set(static_cast<Index>(recurrentWeights[gate]) + unit * units + from, kernel.get<float>(i));
            if (from > 0) continue;
            weights.set(static_cast<Index>(inputWeights[gate]) + unit * width + column, 1.0F);
            weights.set(static_cast<Index>(recurrentBias[gate]) + unit, bias.getOr(column, 0.0F));
        }
    }
};

/// Packs the projected input [rows, steps, width] into cuDNN's x [steps, rows, width].
struct PackRnnInputKernel {
    PackedSteps packed;
    /// Large enough to saturate any gate, but finite: an infinity times the identity matrix's zeros would be NaN.
    float saturation;
    In projected;
    Out x;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index width = packed.width();
        for (const Index i : indices) {
            const Index packedStep = i / width / packed.rows, row = i / width % packed.rows, column = i % width;
            if (packedStep >= packed.length(row)) {
                x.set(i, packed.gates == 3 ? 0 : column / packed.units == 1 ? saturation : -saturation);
                continue;
            }
            const auto sum =
                projected.get<float>((row * packed.steps + packed.stepOf(row, packedStep)) * width + column);
            x.set(i, sum > saturation ? saturation : sum < -saturation ? -saturation : sum);
        }
    }
};

/// Unpacks cuDNN's y into the output sequence, the h that enters each step, and the last h.
struct UnpackRnnOutputKernel {
    PackedSteps packed;
    bool repeatsOutput;
    In y, firstH;
    Out sequence, previousH, lastH;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index units = packed.units;
        for (const Index i : indices) {
            const Index row = i / units / packed.steps, step = i / units % packed.steps,
                        stateIndex = row * units + i % units;
            const auto stateAfter = [&](Index count) {
                return count == 0 ? firstH.getOr(stateIndex, 0.0F)
                                  : y.get<float>((count - 1) * packed.rows * units + stateIndex);
            };
            const Index validCount = packed.upTo(row, step), before = packed.before(row, step);
            if (sequence.exists())
                sequence.set(i, validCount > before || (repeatsOutput && validCount > 0) ? stateAfter(validCount) : 0);
            if (previousH.exists()) previousH.set(i, stateAfter(before));
            if (lastH.exists() && step + 1 == packed.steps) lastH.set(stateIndex, stateAfter(validCount));
        }
    }
};

/// Recomputes a GRU's reset gate, which the gradient of the recurrent GEMM needs and cuDNN does not expose.
struct GruResetGateKernel {
    PackedSteps packed;
    ElementFunction gate;
    In projected, sums, bias;
    float* resetGates;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index column = packed.units + i % packed.units, at = i / packed.units * packed.width() + column;
            const float sum = sums.get<float>(at) + bias.getOr(column, 0.0F) + projected.get<float>(at);
            math::withEvaluator<float>(gate, [&](const auto& evaluator) { resetGates[i] = evaluator.value(sum); });
        }
    }
};

/// Packs the gradients of the output sequence and of the last h into cuDNN's dy.
struct PackRnnOutputGradKernel {
    PackedSteps packed;
    bool repeatsOutput;
    In dsequence, dlastH;
    Out dy;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index units = packed.units;
        for (const Index i : indices) {
            const Index packedStep = i / units / packed.rows, row = i / units % packed.rows,
                        length = packed.length(row);
            float sum = packedStep + 1 == length ? dlastH.getOr(row * units + i % units, 0.0F) : 0;
            if (packedStep < length) {
                const Index first = packed.stepOf(row, packedStep),
                            next = packedStep + 1 == length ? packed.steps : packed.stepOf(row, packedStep + 1);
                for (Index step = first; step < (repeatsOutput ? next : first + 1); ++step)
                    sum += dsequence.getOr((row * packed.steps + step) * units + i % units, 0.0F);
            }
            dy.set(i, sum);
        }
    }
};

/// Unpacks cuDNN's dx and dhx into the gradients of the projected input, the recurrent GEMM's result and the first h.
struct UnpackRnnInputGradKernel {
    PackedSteps packed;
    In dx, dhx, dlastH;
    const float* resetGates;
    Out dprojected, dproduct, dfirstH;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index units = packed.units, width = packed.width();
        for (const Index i : indices) {
            const Index row = i / width / packed.steps, step = i / width % packed.steps, column = i % width;
            const Index packedStep = packed.before(row, step), stateIndex = row * units + column;
            const bool isValid = packed.upTo(row, step) > packedStep;
            const float dsum = isValid ? dx.get<float>((packedStep * packed.rows + row) * width + column) : 0;
            if (dprojected.exists()) dprojected.set(i, dsum);
            if (dproduct.exists())
                dproduct.set(
                    i, isValid && column >= 2 * units ? dsum * resetGates[i / width * units + column % units] : dsum);
            if (dfirstH.exists() && step == 0 && column < units)
                dfirstH.set(stateIndex, (packed.length(row) == 0 ? dlastH : dhx).getOr(stateIndex, 0.0F));
        }
    }
};

}  // namespace mantissa::gpu
