// Element-wise primitives and their fused chains. A chain is interpreted one cache-sized block at a time: each step is
// one SIMD loop over the block, so the intermediate values never leave the L1 cache.

#include <utility>

#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kChainBlock = 512;

using BlockLoop = void (*)(const float* a, const float* b, const float* c, float* y, int64_t count);

template <PointwiseFunction Function>
void blockLoop(const float* a, const float* b, const float* c, float* y, int64_t count) {
    forEach(count, [=](int64_t i) { y[i] = math::pointwise(Function, a[i], b[i], c[i]); });
}

template <size_t... Index>
constexpr std::array<BlockLoop, sizeof...(Index)> blockLoops(std::index_sequence<Index...>) {
    return {blockLoop<static_cast<PointwiseFunction>(Index)>...};
}

class PointwiseKernel {
public:
    PointwiseKernel(const FusedPointwise& op, const std::vector<TensorType>& tensors)
        : loop_(op, tensors), size_(elementCount(loop_.shape)) {
        for (const PointwiseLoop::Input& input : loop_.inputs) inputs_.emplace_back(tensors, input.tensor);
        for (const PointwiseLoop::Step& step : loop_.steps) results_.emplace_back(tensors, step.result);
        for (const double value : loop_.constants)
            constants_.insert(constants_.end(), kChainBlock, static_cast<float>(value));
    }

    void operator()(Addresses at) const {
        parallelRanges(size_, kChainBlock, std::ssize(results_), [&](int64_t, Range range) {
            float* buffer = scratch(0, PointwiseLoop::kMaxRegisters * kChainBlock);
            std::array<const float*, PointwiseLoop::kMaxRegisters> registers{};
            const float** next = registers.data();
            for (size_t i = 0; i < inputs_.size(); ++i, buffer += kChainBlock) *next++ = load(at, i, range, buffer);
            for (size_t i = 0; i < constants_.size(); i += kChainBlock) *next++ = &constants_[i];
            for (size_t i = 0; i < results_.size(); ++i, buffer += kChainBlock)
                *next++ = runStep(at, i, range, registers.data(), buffer);
        });
    }

private:
    /// Returns a block of an input: in place if it can be, and otherwise converted and broadcast into `buffer`.
    const float* load(Addresses at, size_t index, Range range, float* buffer) const {
        const FloatAccessor& input = inputs_[index];
        if (input.size() == size_ && input.storage() == Storage::Float32) return input.read(at, range, 0);
        const Shape& strides = loop_.inputs[index].strides;
        const int64_t run = input.size() == size_ || input.size() == 1 ? size_ : loop_.shape.back();
        const bool isOneRow = input.size() == run && strides.back() != 0;
        for (int64_t done = 0; done < range.count;) {
            // A short row, such as a value for each colour, is repeated by doubling what has been read.
            if (isOneRow && done >= run) {
                const int64_t period = done - done % run, count = std::min(period, range.count - done);
                std::copy_n(buffer + done - period, count, buffer + done);
                done += count;
                continue;
            }
            const int64_t position = range.first + done, count = std::min(range.count - done, run - position % run);
            const bool repeats = strides.back() == 0;
            readRun(at, input, {stridedOffset(position, loop_.shape, strides), repeats ? 1 : count}, buffer + done);
            if (repeats) forEach(count, [to = buffer + done, value = buffer[done]](int64_t i) { to[i] = value; });
            done += count;
        }
        return buffer;
    }

    static void readRun(Addresses at, const FloatAccessor& input, Range range, float* to) {
        if (input.storage() != Storage::Int32) return input.readInto(at, range, to);
        const auto* const from = reinterpret_cast<const int32_t*>(input.addressOf(at, range.first));
        forEach(range.count, [=](int64_t i) { to[i] = static_cast<float>(from[i]); });
    }

    /// Computes, rounds and perhaps stores one step. Returns where its rounded result is.
    const float* runStep(Addresses at, size_t index, Range range, const float* const* registers, float* buffer) const {
        static constexpr auto kLoops = blockLoops(std::make_index_sequence<kPointwiseFunctions>());
        const auto& [formula, tensor, isStored] = loop_.steps[index];
        const FloatAccessor& result = results_[index];
        float* const y = isStored && result.storage() == Storage::Float32 ? result.outputBuffer(at, range, 0) : buffer;
        const float *const a = registers[formula.operands[0]], *const b = registers[formula.operands[1]];
        switch (formula.kind) {
            using enum PointwiseLoop::Formula::Kind;
            case Map: applyFunction(formula.activation, a, y, range.count); break;
            case MapGrad: applyGradient(formula.activation, a, b, y, range.count, {}); break;
            case Pointwise:
                kLoops[static_cast<size_t>(formula.function)](a, b, registers[formula.operands[2]], y, range.count);
                break;
        }
        if (isStored && result.is16Bit()) result.write(at, range, y);
        if (isStored && result.storage() == Storage::Int32) {
            forEach(range.count,
                    [y, to = integersAt(at, tensor) + range.first](int64_t i) { to[i] = static_cast<int32_t>(y[i]); });
        }
        if (index + 1 < results_.size() || y != buffer) result.round(y, y, range.count);
        return y;
    }

    PointwiseLoop loop_;
    int64_t size_;
    std::vector<FloatAccessor> inputs_, results_;
    CacheAlignedVector<float> constants_;  // A whole block of each.
};

}  // namespace

Executable KernelFactory::operator()(const Pointwise& op) const {
    return PointwiseKernel(FusedPointwise::of(op, tensors_), tensors_);
}

Executable KernelFactory::operator()(const FusedPointwise& op) const {
    return PointwiseKernel(op, tensors_);
}

}  // namespace mantissa::cpu
