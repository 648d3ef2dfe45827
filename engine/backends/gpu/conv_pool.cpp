#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

WindowGeometry windowGeometry(const Window& window, const Shape& image) {
    return {WindowAxisGeometry::of(window.rows, image[1]), WindowAxisGeometry::of(window.columns, image[2])};
}

}  // namespace

void Launcher::operator()(const Conv& op) {
    const FastPath path = op.pass == Conv::Pass::Forward         ? FastPath::ConvForward
                          : op.pass == Conv::Pass::ImageGradient ? FastPath::ConvImageGradient
                                                                 : FastPath::ConvKernelGradient;
    // cuDNN may pack groups into one matrix with zeros between them, which would spread an infinity across groups.
    if (op.groups > 1 || !capabilities_.has(path)) return convolveNaively(op);
    for (const bool allow16Bit : {capabilities_.has(FastPath::Conv16Bit), false}) {
        const Convolution call = convolutionFor(op, tensors_, capabilities_.isAmpere, allow16Bit);
        if (const std::optional<size_t> workspace = device_.prepare(call))
            return convolveWithCudnn(op, call, *workspace);
    }
    convolveNaively(op);
}

void Launcher::convolveWithCudnn(const Conv& op, const Convolution& call, size_t workspace) {
    using enum Conv::Pass;
    const Shape extraPadding{0, op.window.rows.padBefore - call.padding[0],
                             op.window.columns.padBefore - call.padding[1], 0};
    const Shape padded = call.image.shapeInMemory();
    // cuDNN may write straight to a program tensor only if rounding to the storage is rounding to the tensor's format.
    const auto directOrScratch = [&](TensorId id, const Shape& wanted, Storage storage, bool isResult) {
        const View original = view(id);
        const bool roundsAlike = original.format == formatOf(storage);
        return original.shape == wanted && original.storage == storage && (roundsAlike || !isResult)
                   ? std::pair(original, true)
                   : std::pair(scratchView(wanted, storage), false);
    };
    const auto [image, imageIsDirect] = directOrScratch(op.image, padded, call.storage, op.pass == ImageGradient);
    const auto [features, featuresAreDirect] =
        directOrScratch(op.features, shape(op.features), call.featureStorage, op.pass == Forward);
    const View kernel = scratchView(call.kernel.shapeInMemory(), call.storage);

    if (op.pass != ImageGradient && !imageIsDirect)
        stridedCopy({view(op.image), {}, {0, -extraPadding[1], -extraPadding[2], 0}}, padded, image);
    if (op.pass != KernelGradient) stridedCopy({view(op.kernel), {3, 0, 1, 2}}, kernel.shape, kernel);
    if (op.pass != Forward && !featuresAreDirect) stridedCopy({view(op.features)}, features.shape, features);
    std::byte* const workspaceAddress = allocateScratch(workspace);
    if (!isDryRun()) device_.run(call, image.address, kernel.address, features.address, workspaceAddress);

    if (op.pass == ImageGradient && !imageIsDirect)
        stridedCopy({image, {}, extraPadding}, shape(op.image), view(op.image));
    if (op.pass == KernelGradient) stridedCopy({kernel, {1, 2, 3, 0}}, shape(op.kernel), view(op.kernel));
    if (op.pass == Forward && (!featuresAreDirect || op.bias != kNoTensor))
        return applyEpilogue(features, op.bias, op.activation, op.features);
    if (!op.activation.isIdentity()) applyEpilogue(view(op.result()), kNoTensor, op.activation, op.result());
}

void Launcher::convolveNaively(const Conv& op) {
    const auto channels = static_cast<Index>(shape(op.image)[3]), filters = static_cast<Index>(shape(op.features)[3]),
               groups = static_cast<Index>(op.groups);
    const int64_t taps = op.window.rows.size * op.window.columns.size;
    const int64_t terms = op.pass == Conv::Pass::KernelGradient
                              ? size(op.features) / filters
                              : taps * (op.pass == Conv::Pass::Forward ? channels : filters) / groups;
    dispatchComputeType([&]<class T>(T) {
        reduce(ReduceConfig::of(size(op.result()), terms, true, kNaiveTermsPerThread),
               NaiveConvKernel<T>{op.pass, windowGeometry(op.window, shape(op.image)), channels, filters,
                                  channels / groups, filters / groups, in(op.image), in(op.kernel), in(op.features),
                                  in(op.bias), op.activation, out(op.result())});
    });
}

void Launcher::operator()(const Pool& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y), shape(op.y)[3],
                    PoolKernel<T>{op.kind, windowGeometry(op.window, shape(op.x)), static_cast<Index>(shape(op.x)[3]),
                                  in(op.x), out(op.y), out(op.argmax), FloatRounder(op.sumFormat)});
    });
}

void Launcher::operator()(const PoolGrad& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.dx), shape(op.dx)[3],
                    PoolGradKernel<T>{op.kind, windowGeometry(op.window, shape(op.dx)),
                                      static_cast<Index>(shape(op.dx)[3]), in(op.dy), in(op.argmax), out(op.dx)});
    });
}

}  // namespace mantissa::gpu
