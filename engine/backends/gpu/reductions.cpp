#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

ReduceConfig oneSum(int64_t terms) {
    return ReduceConfig::of(1, terms, false);
}

}  // namespace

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
        reduce(oneSum(size(op.x)),
               PenaltyKernel<T>{op.regularizer, at<StepScalars>(op.scalars), in(op.x), out(op.y), out(op.dx)});
    });
}

void Launcher::operator()(const SquareSum& op) {
    for (size_t t = 0; t < op.terms.size(); ++t)
        reduce(oneSum(size(op.terms[t])), SquareSumKernel{in(op.terms[t]), {}, t > 0, at<double>(op.y)});
}

void Launcher::operator()(const Amax& op) {
    dispatchComputeType(
        [&]<class T>(T) { reduce(oneSum(size(op.x)), RowMaxKernel<T>{true, size(op.x), in(op.x), out(op.y)}); });
}

void Launcher::operator()(const Distance& op) {
    reduce(oneSum(size(op.x)), SquareSumKernel{in(op.x), in(op.reference), false, at<double>(op.y)});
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
