#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::stridedCopy(const Source& from, const Shape& size, const View& to, int64_t start) {
    const Shape fromStrides = broadcastStrides(from.view.shape), toStrides = broadcastStrides(to.shape);
    dispatchComputeType([&]<class T>(T) {
        StridedCopyKernel<T> body{{}, 0, 0, static_cast<Index>(start), from.view.in(), to.out()};
        for (size_t axis = size.size(); axis-- > 0;) {
            const size_t source = from.order.empty() ? axis : from.order[axis];
            body.axes.at(body.rank++) = {static_cast<Index>(size[axis]), static_cast<Index>(fromStrides[source]),
                                         static_cast<Index>(toStrides[axis]),
                                         from.shifts.empty() ? 0 : static_cast<int32_t>(from.shifts[axis]),
                                         static_cast<Index>(from.view.shape[source])};
            if (source != from.reversed) continue;
            auto& backwards = body.axes.at(body.rank - 1);
            body.fromStart = backwards.fromStride * (backwards.extent - 1);
            backwards.fromStride = -backwards.fromStride;
        }
        forEach(elementCount(size), body);
    });
}

void Launcher::operator()(const Concat& op) {
    View y = view(op.y);
    const int64_t outer = elementCount(y.shape, 0, op.axis);
    y.shape = {outer, y.size() / outer};
    for (int64_t start = 0; const TensorId id : op.parts) {
        View part = view(id);
        part.shape = {outer, part.size() / outer};
        stridedCopy({part}, part.shape, y, start);
        start += part.shape[1];
    }
}

void Launcher::operator()(const Slice& op) {
    Shape shifts(shape(op.x).size());
    shifts[op.axis] = op.start;
    stridedCopy({view(op.x), {}, shifts}, shape(op.y), view(op.y));
}

void Launcher::operator()(const Transpose& op) {
    stridedCopy({view(op.x), op.order, {}, op.reversed}, shape(op.y), view(op.y));
}

void Launcher::combine(bool isProduct, std::span<const View> terms, std::span<const double> weights,
                       const Shape& fullShape, const View& y) {
    CombinedAxes kept, reduced;
    const CombinedAxes *last = nullptr, *innermost = &kept;
    for (size_t axis = fullShape.size(); axis-- > 0;) {
        if (fullShape[axis] == 1) continue;
        CombinedAxes& axes = y.shape[axis] == 1 ? reduced : kept;
        const auto strideOf = [&](size_t term) {
            return static_cast<Index>(broadcastStrides(terms[term].shape)[axis]);
        };
        // Coalesce neighbouring axes that are contiguous in every term, which saves the kernel a division.
        bool merges = last == &axes;
        for (size_t t = 0; merges && t < terms.size(); ++t)
            merges = strideOf(t) == axes.strides[t][axes.rank - 1] * axes.sizes[axes.rank - 1];
        if (!merges) {
            for (size_t t = 0; t < terms.size(); ++t) axes.strides[t][axes.rank] = strideOf(t);
            axes.sizes[axes.rank++] = 1;
        }
        axes.sizes[axes.rank - 1] *= static_cast<Index>(fullShape[axis]);
        if (last == nullptr) innermost = &axes;
        last = &axes;
    }
    dispatchComputeType([&]<class T>(T) {
        CombineKernel<T> body{isProduct, static_cast<Index>(terms.size()), {}, {}, kept, reduced, y.out()};
        for (size_t t = 0; t < terms.size(); ++t)
            std::tie(body.terms[t], body.weights[t]) = std::pair(terms[t].in(), static_cast<T>(weights[t]));
        reduce(ReduceConfig::of(y.size(), elementCount(fullShape) / y.size(), innermost == &kept), body);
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
