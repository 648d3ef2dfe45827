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
    dispatchComputeType([&]<class T>(T) { forEach(size(op.y), MapKernel<T>{op.function, in(op.x), out(op.y)}); });
}

void Launcher::operator()(const MapGrad& op) {
    dispatchComputeType(
        [&]<class T>(T) { forEach(size(op.dx), MapGradKernel<T>{op.function, in(op.x), in(op.dy), out(op.dx)}); });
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
            const TensorType& type = tensors_[result];
            body.steps.at(i++) = {formula, isStored ? out(result) : Out(nullptr, type.storage, type.format)};
        }
        forEach(elementCount(loop.shape), body);
    });
}

void Launcher::operator()(const Round& op) {
    dispatchComputeType([&]<class T>(T) {
        forEach(size(op.y), RoundKernel<T>{op, at<StepScalars>(op.scalars), in(op.x), out(op.y, op.rule)});
    });
}

void Launcher::operator()(const Quantize& op) {
    float* amax = nullptr;
    if (math::Quantizer::needsTensorAmax(op.quantization)) {
        amax = scratchArray<float>(1);
        reduce(ReduceConfig::of(1, size(op.x), false), FiniteAmaxKernel{in(op.x), amax});
    }
    const auto length = static_cast<Index>(shape(op.x)[1]), inner = static_cast<Index>(shape(op.x)[2]);
    const auto block = static_cast<Index>(std::max<int64_t>(op.quantization.block, 1));
    forEach(shape(op.x)[0] * ((length + block - 1) / block) * inner,
            QuantizeKernel{{op.quantization, 0}, amax, length, inner, block, in(op.x), out(op.y)});
}

void Launcher::operator()(const Dropout& op) {
    const auto width = static_cast<Index>(size(op.x) / shape(op.x).front());
    dispatchComputeType([&]<class T>(T) {
        forEach(size(op.y), DropoutKernel<T>{op, at<StepScalars>(op.scalars), width, static_cast<T>(op.keepScale()),
                                             in(op.x), out(op.y)});
    });
}

}  // namespace mantissa::gpu
