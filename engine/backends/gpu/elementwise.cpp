#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Constant& op) {
    for (size_t first = 0; first < op.values.size(); first += FillConstantKernel::kMaxValues) {
        const auto values =
            std::span(op.values).subspan(first, std::min(FillConstantKernel::kMaxValues, op.values.size() - first));
        FillConstantKernel body{{}, static_cast<Index>(first), out(op.y)};
        std::ranges::copy(values, body.values.begin());
        forEach(std::ssize(values), body);
    }
}

void Launcher::operator()(const Map& op) {
    if (op.function.isIdentity()) return (*this)(std::vector{op});
    dispatchComputeType(
        [&]<class T>(T) { forEachPack(size(op.y), MapKernel<T>{op.function, in(op.x), {}, out(op.y)}); });
}

void Launcher::operator()(const std::vector<Map>& ops) {
    std::map<Format, std::vector<Map>> byFormat;
    for (const Map& op : ops) byFormat[tensors_[op.y].format].push_back(op);
    dispatchComputeType([&]<class T>(T) {
        const auto describe = [&](const Map& op) {
            return std::pair(typename CastKernel<T>::Tensor{in(op.x), out(op.y)}, size(op.y));
        };
        for (const auto& [format, casts] : byFormat)
            forEachTensor(CastKernel<T>{Rounder(format)}, casts, describe, false);
    });
}

void Launcher::operator()(const MapGrad& op) {
    dispatchComputeType(
        [&]<class T>(T) { forEachPack(size(op.dx), MapKernel<T>{op.function, in(op.x), in(op.dy), out(op.dx)}); });
}

void Launcher::operator()(const FusedPointwise& op) {
    const PointwiseLoop loop(op, tensors_);
    const auto count = [](const auto& list) { return static_cast<Index>(list.size()); };
    const auto innermostFirst = [](const Shape& values) {
        std::array<Index, kMaxRank> reversed{};
        std::ranges::reverse_copy(values, reversed.begin());
        return reversed;
    };
    dispatchComputeType([&]<class T>(T) {
        PointwiseKernel<T> body{count(loop.shape),
                                count(loop.inputs),
                                count(loop.constants),
                                count(loop.steps),
                                innermostFirst(loop.shape),
                                {},
                                {},
                                {}};
        for (size_t i = 0; i < loop.inputs.size(); ++i)
            body.inputs.at(i) = {in(loop.inputs[i].tensor), innermostFirst(loop.inputs[i].strides)};
        for (size_t i = 0; i < loop.constants.size(); ++i) body.constants.at(i) = static_cast<T>(loop.constants[i]);
        for (size_t i = 0; const auto& [formula, result, isStored] : loop.steps) {
            body.steps.at(i++) = {formula, isStored ? out(result) : Out{{}, Rounder(tensors_[result].format)}};
        }
        forEachPack(elementCount(loop.shape), loop.shape.back(), body);
    });
}

void Launcher::operator()(const Round& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y), RoundKernel<T>{op, at<StepScalars>(op.scalars), in(op.x), out(op.y, op.rule)});
    });
}

void Launcher::operator()(const Dropout& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y), size(op.x) / shape(op.x).front(),
                    DropoutKernel<T>{op, at<StepScalars>(op.scalars), static_cast<T>(op.keepScale()), op.threshold(),
                                     in(op.x), out(op.y)});
    });
}

}  // namespace mantissa::gpu
