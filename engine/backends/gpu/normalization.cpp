#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Moments& op) {
    const auto channels = static_cast<Index>(shape(op.x).back()), rows = size(op.x) / channels;
    inArithmetic([&]<class T>(T) {
        T* const means = scratchOf<T>(channels);
        const RowMask mask = rowMask(op.mask, rows);
        reduce(Tiling::of(channels, rows, true), Averaging<T>{false, mask, channels, in(op.x), means, out(op.mean)});
        reduce(Tiling::of(channels, rows, true), Averaging<T>{true, mask, channels, in(op.x), means, out(op.variance)});
    });
}

void Launcher::operator()(const BatchNorm& op) {
    inArithmetic([&]<class T>(T) {
        const Standardiser<T> of{static_cast<Index>(shape(op.x).back()),
                                 static_cast<T>(op.epsilon),
                                 in(op.x),
                                 in(op.mean),
                                 in(op.variance),
                                 in(op.gamma)};
        forEach(size(op.y), Normalizing<T>{of, in(op.beta), op.then, out(op.y)});
    });
}

void Launcher::operator()(const BatchNormGrad& op) {
    const auto channels = static_cast<Index>(shape(op.x).back()), rows = size(op.x) / channels;
    inArithmetic([&]<class T>(T) {
        const Standardiser<T> of{channels,    static_cast<T>(op.epsilon), in(op.x), in(op.mean), in(op.variance),
                                 in(op.gamma)};
        auto* const sums = scratchOf<Two<T>>(channels);
        if (op.ownStatistics || op.dbeta != kNoTensor || op.dgamma != kNoTensor)
            reduce(Tiling::of(channels, rows, true),
                   NormalizingSums<T>{of, in(op.dy), sums, out(op.dbeta), out(op.dgamma)});
        if (op.dx != kNoTensor)
            forEach(size(op.dx), NormalizingBack<T>{of, in(op.dy), op.ownStatistics ? sums : nullptr,
                                                    rowMask(op.mask, rows), out(op.dx)});
    });
}

template <class T>
RowSpreading<T> Launcher::spreadOfRows(TensorId x, bool centres, double epsilon) {
    const auto width = static_cast<Index>(shape(x).back()), rows = size(x) / width;
    RowSpreading<T> body{RowSpreading<T>::Mean, centres, width, epsilon, in(x), scratchOf<RowSpread<T>>(rows)};
    for (const auto stage : {RowSpreading<T>::Mean, RowSpreading<T>::Spread}) {
        body.stage = stage;
        reduce(Tiling::of(rows, width, false, 2), body);
    }
    return body;
}

void Launcher::operator()(const LayerNorm& op) {
    inArithmetic([&]<class T>(T) {
        RowSpreading<T> of = spreadOfRows<T>(op.x, op.centres, op.epsilon);
        of.gamma = in(op.gamma);
        forEach(size(op.y), Standardizing<T>{of, in(op.beta), out(op.y)});
    });
}

void Launcher::operator()(const LayerNormGrad& op) {
    inArithmetic([&]<class T>(T) {
        RowSpreading<T> of = spreadOfRows<T>(op.x, op.centres, op.epsilon);
        const Index rows = size(op.x) / of.width;
        std::tie(of.stage, of.gamma, of.dy) = std::tuple(RowSpreading<T>::Gradient, in(op.gamma), in(op.dy));
        reduce(Tiling::of(of.width, rows, true), StandardizingSums<T>{of, out(op.dbeta), out(op.dgamma)});
        if (op.dx == kNoTensor) return;
        reduce(Tiling::of(rows, of.width, false, 2), of);
        forEach(size(op.dx), Standardizing<T>{of, {}, out(op.dx)});
    });
}

void Launcher::softmax(TensorId x, TensorId dy, TensorId y) {
    const auto width = static_cast<Index>(shape(x).back()), rows = size(x) / width;
    const Tiling tiling = Tiling::of(rows, width, false, 2);
    const View tops = scratchView({rows}, wideStorage());
    inArithmetic([&]<class T>(T) {
        if (dy == kNoTensor) reduce(tiling, RowMaxKernel<T>{false, width, in(x), tops.out()});
        const SoftmaxSums<T> sums{width, in(x), in(dy), reinterpret_cast<const T*>(tops.address), scratchOf<T>(rows)};
        reduce(tiling, sums);
        forEach(size(y), Softmaxing<T>{sums, out(y)});
    });
}

void Launcher::operator()(const Softmax& op) {
    softmax(op.x, kNoTensor, op.y);
}

void Launcher::operator()(const SoftmaxGrad& op) {
    softmax(op.y, op.dy, op.dx);
}

}  // namespace mantissa::gpu
