#include "engine/backends/cpu/narrow_update.h"

#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {
namespace {

/// Rounds the result of an operation on bfloat16 values. A NaN among those has no low bits that could carry.
struct Bfloat16Steps {
    float operator()(float value) const {
        const auto bits = std::bit_cast<uint32_t>(value);
        return std::bit_cast<float>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) & 0xFFFF'0000U);
    }
};

/// One element's contribution to an UpdateTally, packed so that a single sum over a block counts both.
struct PackedTally {
    static constexpr int32_t kLost = 1 << 15;
    static_assert(kBlock < kLost);

    static int32_t of(bool isAttempted, bool isUnchanged) {
        return (isAttempted ? 1 : 0) * (isUnchanged ? kLost + 1 : 1);
    }
    static UpdateTally unpack(int32_t sum) {
        const int32_t lost = sum / kLost;
        return {static_cast<double>(sum % kLost), static_cast<double>(lost)};
    }
};

class NarrowUpdateKernel {
public:
    NarrowUpdateKernel(const Update& op, const UpdateAccessors& accessors)
        : op_(op), accessors_(accessors), tallies_(maxParts()) {}

    void operator()(Addresses at) {
        const StepScalars& scalars = stepScalarsAt(at, op_.scalars);
        const Step step =
            op_.step<float>(scalars, op_.sumOfSquares == kNoTensor ? 0 : *hostScalarsAt(at, op_.sumOfSquares));
        std::ranges::fill(tallies_, UpdateTally{});
        math::withOptimizer<float>(op_.context(scalars), [&](const auto& optimizer) {
            parallelRanges(accessors_.variable.size(), kBlock, [&](int64_t part, Range range) {
                tallies_[part] += PackedTally::unpack(update(at, range, step, optimizer));
            });
        });
        storeTally(op_, tallies_, at);
    }

private:
    using Step = math::UpdateStep<float>;

    template <class Optimizer>
    int32_t update(Addresses at, Range range, const Step& step, const Optimizer& optimizer) const {
        const StepRounder& round = op_.arithmetic.round;
        const bool isPlain = round.rule() == RoundingRule{} && op_.storageRounding == RoundingRule{};
        if (isPlain && isAllBfloat16()) {
            return step.decays() ? updatePacked<true>(at, range, step, optimizer)
                                 : updatePacked<false>(at, range, step, optimizer);
        }
        const auto inSimd = [&](const auto& body) {
            return vectorized([body, count = range.count] { return simdSum<int32_t>(count, body); });
        };
        if (isPlain && FastRounder::supports(round.format()) && round.format().top != Format::Top::Numbers) {
            const auto fast = [rounder = FastRounder(round.format())](float value) { return rounder.nearest(value); };
            return updateWidened(at, range, step, optimizer, fast, inSimd);
        }
        return updateWidened(at, range, step, optimizer, round,
                             [&](const auto& body) { return simdSum<int32_t>(range.count, body); });
    }

    bool isAllBfloat16() const {
        const auto fits = [](const FloatAccessor& each) {
            return !each.exists() || each.storage() == Storage::Bfloat16;
        };
        return op_.arithmetic.round.format() == kBfloat16 && fits(accessors_.gradient) && fits(accessors_.variable) &&
               std::ranges::all_of(accessors_.slots, fits);
    }

    /// Returns the gradient as the optimizer takes it, unscaled and clipped.
    const uint16_t* packedGradient(Addresses at, Range range, const Step& step) const {
        if (step.keepsGradient())
            return reinterpret_cast<const uint16_t*>(accessors_.gradient.addressOf(at, range.first));
        auto* const packed = reinterpret_cast<uint16_t*>(scratch(4, range.count));
        forEach(range.count, [=, given = accessors_.gradient.read(at, range, 0)](int64_t i) {
            packed[i] = packBfloat16(step.unscaleAndClip(Bfloat16Steps(), given[i]));
        });
        return packed;
    }

    /// Works on the 16-bit values in place, in one loop.
    template <bool Decays, class Optimizer>
    int32_t updatePacked(Addresses at, Range range, const Step& step, const Optimizer& optimizer) const {
        const auto slot = [&](size_t s) -> uint16_t* {
            if (s >= Optimizer::kSlots) return nullptr;
            if (accessors_.slots[s].exists())
                return reinterpret_cast<uint16_t*>(accessors_.slots[s].addressOf(at, range.first));
            return std::fill_n(reinterpret_cast<uint16_t*>(scratch(1 + s, range.count)), range.count, 0) - range.count;
        };
        const auto* const stored = reinterpret_cast<const uint16_t*>(accessors_.gradient.addressOf(at, range.first));
        const uint16_t* const gradient = packedGradient(at, range, step);
        uint16_t *const a = slot(0), *const b = slot(1), *const c = slot(2);
        auto* const weights = reinterpret_cast<uint16_t*>(accessors_.variable.addressOf(at, range.first));
        return vectorized([=, count = range.count] {
            return simdSum<int32_t>(count, [=](int64_t i) {
                constexpr Bfloat16Steps kRound;
                float first = widenBfloat16(a[i]), second = 0, third = 0;
                if constexpr (Optimizer::kSlots > 1) second = widenBfloat16(b[i]);
                if constexpr (Optimizer::kSlots > 2) third = widenBfloat16(c[i]);
                const float change = optimizer.update(kRound, widenBfloat16(gradient[i]), first, second, third);
                a[i] = packBfloat16(first);
                if constexpr (Optimizer::kSlots > 1) b[i] = packBfloat16(second);
                if constexpr (Optimizer::kSlots > 2) c[i] = packBfloat16(third);
                const float before = widenBfloat16(weights[i]);
                // Without decay, only the last step can round.
                const float after =
                    Decays ? step.apply(kRound, before, change) : kRound(step.apply(math::Unrounded(), before, change));
                weights[i] = packBfloat16(after);
                return PackedTally::of(step.isNonZero(before, change, widenBfloat16(stored[i])), after == before);
            });
        });
    }

    /// Works on floats, for any format and storage. sumOver(body) adds up body(i) over the range.
    template <class Optimizer, class Round, class SumOver>
    int32_t updateWidened(Addresses at, Range range, const Step& step, const Optimizer& optimizer, const Round& round,
                          const SumOver& sumOver) const {
        const auto slot = [&](size_t s) -> float* {
            if (accessors_.slots[s].exists()) return accessors_.slots[s].read(at, range, 1 + s);
            return std::fill_n(scratch(1 + s, range.count), range.count, 0.0F) - range.count;
        };
        const std::array slots{slot(0), slot(1), slot(2)};
        const float* const gradient = accessors_.gradient.read(at, range, 0);
        float* const weights = accessors_.variable.read(at, range, 4);
        const int32_t tally = sumOver([=, a = slots[0], b = slots[1], c = slots[2]](int64_t i) {
            const float before = weights[i];
            const float change = optimizer.update(round, step.unscaleAndClip(round, gradient[i]), a[i], b[i], c[i]);
            const float after = weights[i] = step.apply(round, before, change);
            return PackedTally::of(step.isNonZero(before, change, gradient[i]), after == before);
        });
        for (size_t s = 0; s < slots.size(); ++s) {
            if (accessors_.slots[s].exists()) accessors_.slots[s].writeByRule(at, range, slots[s], op_.key, 0);
        }
        accessors_.variable.writeByRule(at, range, weights, op_.key, 0);
        return tally;
    }

    Update op_;
    UpdateAccessors accessors_;
    std::vector<UpdateTally> tallies_;  // One for each parallel part.
};

}  // namespace

Executable makeNarrowUpdate(const Update& op, const UpdateAccessors& accessors) {
    return NarrowUpdateKernel(op, accessors);
}

}  // namespace mantissa::cpu
