#include <utility>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelFactory::operator()(const Gather& op) const {
    return [op, ids = tensors_[op.ids], sizes = shape(op.table), table = accessor(op.table),
            y = accessor(op.y)](Addresses at) {
        const int64_t width = sizes[1];
        parallelFor(ids.size(), width, [&](int64_t, int64_t position) {
            const int64_t row = Gather::rowOf(Elements(ids, at[op.ids])[position], sizes[0]);
            float* const values = row < 0 ? scratch(0, width) : table.read(at, {row * width, width}, 0);
            if (row < 0) std::fill_n(values, width, std::numeric_limits<float>::quiet_NaN());
            y.write(at, {position * width, width}, values);
        });
    };
}

// The positions are sorted by the row that their id names, so that one thread sums each row, in a fixed order.
Executable KernelFactory::operator()(const ScatterAdd& op) const {
    return [op, ids = tensors_[op.ids], width = shape(op.table)[1], updates = accessor(op.updates),
            table = accessor(op.table), rounder = FloatRounder(op.sumFormat.value_or(kFloat32)),
            sorted = std::vector<std::pair<int64_t, int64_t>>(tensors_[op.ids].size()),
            totals = std::vector<double>(maxParts() * shape(op.table)[1])](Addresses at) mutable {
        for (int64_t position = 0; position < std::ssize(sorted); ++position)
            sorted[position] = {Gather::rowOf(Elements(ids, at[op.ids])[position], table.size() / width), position};
        std::ranges::sort(sorted);
        parallelRanges(table.size(), kBlock, [&](int64_t, Range range) {
            float* const out = table.outputBuffer(at, range, 0);
            std::fill_n(out, range.count, 0.0F);
            table.write(at, range, out);
        });
        parallelFor(std::ssize(sorted), 2 * width, [&](int64_t part, int64_t first) {
            const int64_t row = sorted[first].first;
            if (row < 0 || (first > 0 && sorted[first - 1].first == row)) return;
            double* const total = &totals[part * width];
            std::fill_n(total, width, 0);
            for (int64_t next = first; next < std::ssize(sorted) && sorted[next].first == row; ++next) {
                const float* const in = updates.read(at, {sorted[next].second * width, width}, 0);
                if (op.sumFormat) {
                    forEach(width, [total, in, rounder](int64_t i) {
                        total[i] = rounder.nearest(static_cast<float>(total[i]) + in[i]);
                    });
                } else {
                    forEach(width, [=](int64_t i) { total[i] += in[i]; });
                }
            }
            float* const out = table.outputBuffer(at, {row * width, width}, 0);
            forEach(width, [=](int64_t i) { out[i] = static_cast<float>(total[i]); });
            table.write(at, {row * width, width}, out);
        });
    };
}

}  // namespace mantissa::cpu
