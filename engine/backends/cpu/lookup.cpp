#include <utility>

#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

Executable KernelMaker::operator()(const Gather& op) const {
    return [op, ids = tensors_[op.ids], sizes = shape(op.table), table = port(op.table), y = port(op.y)](Addresses at) {
        const int64_t width = sizes[1];
        parallelFor(ids.size(), width, [&](int64_t, int64_t place) {
            const int64_t row = Gather::rowOf(Elements(ids, at[op.ids])[place], sizes[0]);
            float* const values = row < 0 ? scratch(0, width) : table.read(at, {row * width, width}, 0);
            if (row < 0) std::fill_n(values, width, std::numeric_limits<float>::quiet_NaN());
            y.write(at, {place * width, width}, values);
        });
    };
}

// Each row of the table has a chain of the places that name it, so that it is summed by one thread, in one order.
Executable KernelMaker::operator()(const GatherGrad& op) const {
    return [op, ids = tensors_[op.ids], width = shape(op.dtable)[1], dy = port(op.dy), dtable = port(op.dtable),
            firsts = std::vector<int64_t>(shape(op.dtable)[0]), nexts = std::vector<int64_t>(tensors_[op.ids].size()),
            totals = std::vector<double>(maxParts() * shape(op.dtable)[1])](Addresses at) mutable {
        std::ranges::fill(firsts, -1);
        for (int64_t place = std::ssize(nexts); place-- > 0;) {
            const int64_t row = Gather::rowOf(Elements(ids, at[op.ids])[place], std::ssize(firsts));
            if (row >= 0) nexts[place] = std::exchange(firsts[row], place);
        }
        parallelFor(
            std::ssize(firsts), (dy.size() + dtable.size()) / std::ssize(firsts), [&](int64_t part, int64_t row) {
                double* const total = &totals[part * width];
                std::fill_n(total, width, 0);
                for (int64_t place = firsts[row]; place >= 0; place = nexts[place])
                    forEach(width,
                            [total, in = dy.read(at, {place * width, width}, 0)](int64_t i) { total[i] += in[i]; });
                float* const out = dtable.prepare(at, {row * width, width}, 0);
                forEach(width, [=](int64_t i) { out[i] = static_cast<float>(total[i]); });
                dtable.write(at, {row * width, width}, out);
            });
    };
}

}  // namespace mantissa::cpu
