#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::combine(bool isProduct, std::span<const View> terms, std::span<const double> weights,
                       const Shape& fullShape, const View& y) {
    CombinedAxes kept, reduced;
    CombinedAxes *last = nullptr, *innermost = &kept;
    for (size_t axis = fullShape.size(); axis-- > 0;) {
        if (fullShape[axis] == 1) continue;
        CombinedAxes& axes = y.shape[axis] == 1 ? reduced : kept;
        const auto strideOf = [&](size_t term) {
            return static_cast<Index>(broadcastStrides(terms[term].shape)[axis]);
        };
        // Coalesce neighbouring axes that are contiguous in every term, which saves the kernel a division.
        bool merges = last == &axes;
        for (size_t t = 0; merges && t < terms.size(); ++t)
            merges = strideOf(t) == axes.list[axes.rank - 1].strides[t] * axes.list[axes.rank - 1].size;
        if (!merges) {
            for (size_t t = 0; t < terms.size(); ++t) axes.list[axes.rank].strides[t] = strideOf(t);
            ++axes.rank;
        }
        axes.list[axes.rank - 1].size *= static_cast<Index>(fullShape[axis]);
        if (last == nullptr) innermost = &axes;
        last = &axes;
    }
    const bool keepsInnermost = innermost == &kept;
    const CombinedAxes::Axis packed = innermost->removeInnermost();
    const int64_t packs = ceilDiv(packed.size, kPackSize), length = elementCount(fullShape) / y.size();
    const ReduceConfig config = keepsInnermost ? ReduceConfig::of(y.size() / packed.size * packs, length, true)
                                               : ReduceConfig::of(y.size(), length / packed.size * packs, false, 2);
    dispatchComputeType([&]<class T>(T) {
        CombineKernel<T> body{
            isProduct, static_cast<Index>(terms.size()), {}, {}, keepsInnermost, packed, kept, reduced, y.out()};
        for (size_t t = 0; t < terms.size(); ++t)
            std::tie(body.terms[t], body.weights[t]) = std::pair(terms[t].in(), static_cast<T>(weights[t]));
        reduce(config, body);
    });
}

void Launcher::operator()(const Combine& op) {
    const bool isProduct = op.kind == Combine::Kind::Product;
    const Shape fullShape = broadcastShape(op, tensors_);
    const View partial = op.terms.size() > kMaxTerms ? scratchView(fullShape, computeStorage()) : View{};
    std::vector<View> terms;
    std::vector<double> weights;
    for (size_t t = 0; t < op.terms.size(); ++t) {
        if (terms.size() == kMaxTerms) {
            combine(isProduct, terms, weights, fullShape, partial);
            terms = {partial};
            weights = {1};
        }
        terms.push_back(view(op.terms[t]));
        weights.push_back(op.weight(t));
    }
    combine(isProduct, terms, weights, fullShape, view(op.y));
}

}  // namespace mantissa::gpu
