#include <numeric>

#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

double* figuresAt(Addresses addresses, TensorId id) {
    return reinterpret_cast<double*>(addresses[id]);
}

using Slots = std::array<float*, OptimizerRule::kMaxSlots>;

void applyRule(const OptimizerRule& rule, const math::Stepper<float>& stepper, int64_t count, const float* gradient,
               float* weight, const Slots& slots) {
    float* const a = slots[0];
    float* const b = slots[1];
    float* const c = slots[2];
    if (rule.isAdam()) {
        forEach(count, [=](int64_t i) { weight[i] = stepper.adam(weight[i], gradient[i], a[i], b[i], c[i]); });
    } else if (rule.kind == OptimizerKind::RmsProp) {
        forEach(count, [=](int64_t i) { weight[i] = stepper.rmsProp(weight[i], gradient[i], a[i], b[i], c[i]); });
    } else {
        forEach(count, [=](int64_t i) { weight[i] = stepper.sgd(weight[i], gradient[i], a[i]); });
    }
}

}  // namespace

Executable KernelMaker::operator()(const Loss& op) const {
    return [op, width = shape(op.x).back(), x = port(op.x), target = port(op.target), dx = port(op.dx),
            sums = std::vector<math::RowScore>(maxParts())](Addresses at) mutable {
        const int64_t rows = x.size() / width, targetWidth = target.size() / rows;
        const double factor = op.weight * controlsAt(at, op.controls).lossScale / static_cast<double>(rows);
        std::ranges::fill(sums, math::RowScore{});
        parallelFor(rows, width, [&](int64_t part, int64_t index) {
            const Range range{index * width, width};
            const math::LossRow<float> row{x.read(at, range, 0), target.read(at, {index * targetWidth, targetWidth}, 1),
                                           scratch(2, width), width};
            sums[part] += vectorised([=] { return math::scoreRow(op.function, row); });
            if (!dx.exists()) return;
            forEach(width, [=](int64_t i) { row.gradient[i] = static_cast<float>(row.gradient[i] * factor); });
            dx.write(at, range, row.gradient);
        });
        math::RowScore total;
        for (const math::RowScore& sum : sums) total += sum;
        *reinterpret_cast<math::RowScore*>(at[op.score]) = total.over(static_cast<double>(rows));
    };
}

// Magnitudes order as their bits do, with NaN above infinity.
Executable KernelMaker::operator()(const Peak& op) const {
    return [y = op.y, x = port(op.x), peaks = std::vector<int32_t>(maxParts())](Addresses at) mutable {
        std::ranges::fill(peaks, 0);
        parallelRanges(x.size(), 4 * kBlock, [&](int64_t part, Range range) {
            const int32_t peak = vectorised([in = x.read(at, range, 0), count = range.count] {
                int32_t largest = 0;
                for (int64_t i = 0; i < count; ++i)
                    largest = std::max(largest, std::bit_cast<int32_t>(std::abs(in[i])));
                return largest;
            });
            if (peak > peaks[part]) peaks[part] = peak;
        });
        *figuresAt(at, y) = std::bit_cast<float>(std::ranges::max(peaks));
    };
}

Executable KernelMaker::operator()(const Distance& op) const {
    using Squares = std::pair<double, double>;
    return [y = op.y, x = port(op.x), reference = port(op.reference),
            sums = std::vector<Squares>(maxParts())](Addresses at) mutable {
        std::ranges::fill(sums, Squares{});
        parallelRanges(x.size(), 4 * kBlock, [&](int64_t part, Range range) {
            const auto [apart, length] =
                vectorised([a = x.read(at, range, 0), b = reference.read(at, range, 1), count = range.count] {
                    double differences = 0, references = 0;
#pragma omp simd reduction(+ : differences, references)
                    for (int64_t i = 0; i < count; ++i) {
                        const double wide = b[i], difference = a[i] - wide;
                        differences += difference * difference;
                        references += wide * wide;
                    }
                    return Squares{differences, references};
                });
            sums[part].first += apart;
            sums[part].second += length;
        });
        double* const result = figuresAt(at, y);
        result[0] = result[1] = 0;
        for (const auto& [apart, length] : sums) {
            result[0] += apart;
            result[1] += length;
        }
    };
}

Executable KernelMaker::operator()(const Update& op) const {
    const std::array slots{port(op.slots[0]), port(op.slots[1]), port(op.slots[2])};
    return [op, slots, gradient = port(op.gradient), variable = port(op.variable)](Addresses at) {
        const Controls& now = controlsAt(at, op.controls);
        const math::Stepper<float> stepper(op.rule, now.learningRate, now.iteration, now.lossScale);
        parallelRanges(variable.size(), kBlock, [&](int64_t, Range range) {
            Slots values{};
            for (size_t s = 0; s < slots.size(); ++s) {
                values[s] = slots[s].exists() ? slots[s].read(at, range, 2 + s) : scratch(2 + s, range.count);
                if (!slots[s].exists()) std::fill_n(values[s], range.count, 0.0F);
            }
            float* const weights = variable.read(at, range, 1);
            applyRule(op.rule, stepper, range.count, gradient.read(at, range, 0), weights, values);
            variable.write(at, range, weights);
            for (size_t s = 0; s < slots.size(); ++s) {
                if (slots[s].exists()) slots[s].write(at, range, values[s]);
            }
        });
    };
}

}  // namespace mantissa::cpu
