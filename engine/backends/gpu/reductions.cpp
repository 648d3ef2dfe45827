#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Extremum& op) {
    const MiddleAxis axis{static_cast<Index>(shape(op.x)[1]), static_cast<Index>(shape(op.x)[2])};
    dispatchComputeType([&]<class T>(T) {
        reduce(ReduceConfig::of(size(op.y), axis.length, axis.inner > 1),
               ExtremumKernel<T>{T(op.isMaximum ? 1 : -1), axis, in(op.x), out(op.y), at<int32_t>(op.indices)});
    });
}

void Launcher::operator()(const CumulativeSum& op) {
    const MiddleAxis axis{static_cast<Index>(shape(op.x)[1]), static_cast<Index>(shape(op.x)[2])};
    forEach(size(op.y) / axis.length, CumulativeSumKernel{op.reversed, op.sumFormat, axis, in(op.x), out(op.y)});
}

void Launcher::operator()(const Penalty& op) {
    dispatchComputeType([&]<class T>(T) {
        reduce(ReduceConfig::of(1, size(op.x), false),
               PenaltyKernel<T>{op.regularizer, at<StepScalars>(op.scalars), in(op.x), out(op.y), out(op.dx)});
    });
}

void Launcher::operator()(const SquareSum& op) {
    inDouble_ = true;
    const View squares = op.terms.size() == 1 ? view(op.y) : scratchView({std::ssize(op.terms)}, Storage::Float64);
    auto* next = reinterpret_cast<double*>(squares.address);
    forEachTensor(SquareSumKernel{}, op.terms, [&](TensorId term) {
        return std::pair(SquareSumKernel::Tensor{in(term), {}, isDryRun() ? nullptr : next++}, size(term));
    });
    if (op.terms.size() > 1) combine(false, {&squares, 1}, std::array{1.0}, squares.shape, view(op.y));
}

void Launcher::operator()(const std::vector<Amax>& ops) {
    dispatchComputeType([&]<class T>(T) {
        forEachTensor(AmaxKernel<T>{}, ops, [&](const Amax& op) {
            return std::pair(typename AmaxKernel<T>::Tensor{in(op.x), at<double>(op.y)}, size(op.x));
        });
    });
}

void Launcher::operator()(const std::vector<Distance>& ops) {
    forEachTensor(SquareSumKernel{}, ops, [&](const Distance& op) {
        return std::pair(SquareSumKernel::Tensor{in(op.x), in(op.reference), at<double>(op.y)}, size(op.x));
    });
}

void Launcher::operator()(const CheckFinite& op) {
    for (size_t first = 0; first == 0 || first < op.checks.size(); first += CheckFiniteKernel::kMaxChecks) {
        CheckFiniteKernel body{{}, {}, at<StepScalars>(op.scalars), at<double>(op.foundInf), at<double>(op.y)};
        const size_t count = std::min(op.checks.size() - first, CheckFiniteKernel::kMaxChecks);
        for (size_t i = 0; i < count; ++i) {
            body.checks[i] = op.checks[first + i];
            body.amaxes[i] = at<double>(body.checks[i].peak);
        }
        reduce(ReduceConfig::of(1, static_cast<int64_t>(count), false, 1), body);
    }
    skipFlag_ = at<double>(op.foundInf);
}

}  // namespace mantissa::gpu
