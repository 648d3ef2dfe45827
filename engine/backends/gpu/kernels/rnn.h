#pragma once

#include "engine/backends/gpu/kernels/tiles.h"
#include "engine/ops/math/rnn_cells.h"

namespace mantissa::gpu {

/// Gives the shared cell code in ops/math access to one unit of one row. Its arrays have one element. The larger
/// methods are out of line because they have many callers, and inlining them all would take minutes to compile.
template <class T>
struct UnitLane {
    const Out* tensors;
    const Rounder *stateRounding, *stepRounding;
    const StepScalars* stepScalars;
    Index unit;

    MANTISSA_INLINE bool isSet(TensorId mask, int64_t index) const {
        return static_cast<const int32_t*>(tensors[mask].address)[index] != 0;
    }
    MANTISSA_INLINE const StepScalars& scalars(TensorId) const { return *stepScalars; }

    template <class Body>
    MANTISSA_INLINE void each(const Body& body) const {
        body(0);
    }
    MANTISSA_INLINE void load(TensorId id, int64_t first, T* to) const {
        *to = id == kNoTensor ? 0 : tensors[id].in().template get<T>(static_cast<Index>(first) + unit);
    }
    MANTISSA_INLINE void store(TensorId id, int64_t first, const T* from) const {
        if (id != kNoTensor) storeElement(tensors[id], static_cast<Index>(first) + unit, *from);
    }
    MANTISSA_INLINE void round(T* x, RandomKey key) const { *x = roundedByRule(*stateRounding, *x, key, unit); }
    MANTISSA_INLINE void roundToNearest(T* x) const { *x = (*stepRounding)(*x); }
    MANTISSA_INLINE void apply(const ElementFunction& function, T* x) const {
        // The gates' usual functions are inlined, so that the four can overlap.
        *x = function.kind == Function::Sigmoid ? math::sigmoid(*x)
             : function.kind == Function::Tanh  ? math::tanh(*x)
                                                : valueAndDerivative(function, *x).first;
    }
    MANTISSA_INLINE void activate(const ElementFunction& function, T* x, T* derivative) const {
        const SumPair<T> both = valueAndDerivative(function, *x);
        *x = both.first;
        *derivative = both.second;
    }

private:
    MANTISSA_OUT_OF_LINE static T roundedByRule(const Rounder& rounded, T value, RandomKey key, Index counter) {
        return rounded(value, key.bits32(counter));
    }
    MANTISSA_OUT_OF_LINE static void storeElement(const Out& tensor, Index index, T value) { tensor.set(index, value); }
    MANTISSA_OUT_OF_LINE static SumPair<T> valueAndDerivative(const ElementFunction& function, T x) {
        SumPair<T> both;
        math::withEvaluator<T>(function,
                               [&](const auto& evaluator) { both = {evaluator.value(x), evaluator.gradient(x, 1)}; });
        return both;
    }
};

/// A time step's product with the recurrent kernel, as a part of the launch for the phase that follows it.
struct FusedRnnProduct {
    static constexpr Index kMaxGates = 4;

    Storage storage;
    /// `kernel` has a row for each unit of each of the `gates`. There is no product if that is 0.
    HalfMatrix operand, kernel;
    Index gates;
};

/// The element-wise work of one phase of an RNN's time step. A block takes 16 units of 16 rows, with a thread for each.
template <class T, class Op>
struct RnnStep {
    static constexpr Index kTileElements = kTileSize * kTileSize;
    static constexpr bool kCanFuse = std::is_same_v<T, float>;
    static constexpr size_t kSharedBytes =
        kCanFuse ? FusedRnnProduct::kMaxGates * kWarpsPerBlock * kTileElements * sizeof(float) : 0;
    static_assert(kTileElements == kThreadsPerBlock);

    RnnSchedule<Op> schedule;
    std::array<Out, RnnSchedule<Op>::kMaxTensors> tensors;
    Rounder stateRounding, stepRounding;  // By the recurrence's rule, and to nearest.
    const StepScalars* stepScalars;
    T* states;  // [math::kStateArrays, rows, units]
    FusedRnnProduct product{};
    RnnPhase phase = RnnPhase::Begin;
    int64_t step = 0;
    Index rows = static_cast<Index>(schedule.rows), units = static_cast<Index>(schedule.units);

    Index blocks() const { return ceilDiv(rows, kTileSize) * ceilDiv(units, kTileSize); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        const Index firstRow = block.index / ceilDiv(units, kTileSize) * kTileSize,
                    firstUnit = block.index % ceilDiv(units, kTileSize) * kTileSize;
        auto* const partials = static_cast<float*>(block.shared);
        if (kCanFuse && product.gates > 0) {
            block.forEachWarp([&](const auto& warp) { multiply(warp, firstRow, firstUnit, partials); });
            block.synchronize();
        }
        block.forEachThread([&](Index thread) {
            const Index row = firstRow + thread / kTileSize, unit = firstUnit + thread % kTileSize;
            if (row >= rows || unit >= units) return;
            std::array<T, math::kStateArrays> own{};
            std::array<T, math::kScratchArrays> scratch{};
            const auto stateAt = [&](Index array) -> T& { return states[(array * rows + row) * units + unit]; };
            if (phase != RnnPhase::Begin) repeat<math::kStateArrays>([&](Index array) { own[array] = stateAt(array); });
            for (Index gate = 0; kCanFuse && gate < product.gates; ++gate) {
                float sum = 0;
                repeat<kWarpsPerBlock>(
                    [&](Index warp) { sum += partials[(gate * kWarpsPerBlock + warp) * kTileElements + thread]; });
                static_cast<float*>(tensors[schedule.sums].address)[(row * product.gates + gate) * units + unit] = sum;
            }
            math::runPhase<T>(schedule, UnitLane<T>{tensors.data(), &stateRounding, &stepRounding, stepScalars, unit},
                              phase, {row, step, own.data(), scratch.data(), 1});
            repeat<math::kStateArrays>([&](Index array) { stateAt(array) = own[array]; });
        });
    }

    /// The warps divide the product's inner axis among them, and each leaves a tile for each gate.
    template <class Warp>
    MANTISSA_INLINE void multiply(const Warp& warp, Index firstRow, Index firstUnit, float* partials) const {
        // The backward product has one gate and a long inner axis, and the forward one the reverse. Either way a warp
        // has several loads in flight.
        constexpr Index kGates = std::is_same_v<Op, Rnn> ? FusedRnnProduct::kMaxGates : 1,
                        kPanels = FusedRnnProduct::kMaxGates / kGates;
        std::array<typename Warp::Tile, kGates> tiles{};
        for (Index first = warp.index * kPanelWidth; first < product.operand.columns;
             first += kPanels * kWarpsPerBlock * kPanelWidth) {
            std::array<typename Warp::Panel, kPanels> operands{};
            std::array<typename Warp::Panel, kPanels * kGates> kernels{};
            repeat<kPanels * kGates>([&](Index i) {
                const Index column = first + i / kGates * kWarpsPerBlock * kPanelWidth;
                if (i % kGates == 0) operands[i / kGates] = warp.load(product.operand, firstRow, column);
                kernels[i] = warp.load(product.kernel, i % kGates * units + firstUnit, column);
            });
            repeat<kPanels * kGates>([&](Index i) {
                warp.addProduct(product.storage, tiles[i % kGates], operands[i / kGates], kernels[i]);
            });
        }
        repeat<kGates * Warp::kRows * Warp::kColumns>([&](Index i) {
            const Index c = i % Warp::kColumns, r = i / Warp::kColumns % Warp::kRows,
                        gate = i / Warp::kColumns / Warp::kRows;
            partials[(gate * kWarpsPerBlock + warp.index) * kTileElements + warp.rowOf(r) * kTileSize +
                     warp.columnOf(c)] = tiles[gate][r][c];
        });
    }
};

}  // namespace mantissa::gpu
