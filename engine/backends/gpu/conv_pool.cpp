#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

Sliding slidingOver(const Window& window, const Shape& image) {
    return {Slide::of(window.rows, image[1]), Slide::of(window.columns, image[2])};
}

}  // namespace

void Launcher::operator()(const Conv& op) {
    // cuDNN may pack groups into one matrix with zeros between them, which would spread an infinity across groups.
    if (op.groups > 1) return convolveDirectly(op);
    for (const bool mayBeNarrow : {true, false}) {
        const Convolution call = convolutionFor(op, tensors_, hasTf32_, mayBeNarrow);
        if (const std::optional<size_t> workspace = device_.prepare(call))
            return convolveByLibrary(op, call, *workspace);
    }
    convolveDirectly(op);
}

void Launcher::convolveByLibrary(const Conv& op, const Convolution& call, size_t workspace) {
    using enum Conv::Pass;
    const Shape lead{0, op.window.rows.padBefore - call.padding[0], op.window.columns.padBefore - call.padding[1], 0};
    const Shape padded = call.image.shapeInMemory();
    // The library may write a tensor of the program's only if its own rounding is the format's.
    const auto ownOrScratch = [&](TensorId id, const Shape& wanted, bool isResult) {
        const View own = view(id);
        const bool roundsAlike = own.format == formatOf(call.storage);
        return own.shape == wanted && own.storage == call.storage && (roundsAlike || !isResult)
                   ? std::pair(own, true)
                   : std::pair(scratchView(wanted, call.storage), false);
    };
    const auto [image, imageIsOwn] = ownOrScratch(op.image, padded, op.pass == ImageGradient);
    const auto [features, featuresAreOwn] = ownOrScratch(op.features, shape(op.features), op.pass == Forward);
    const View kernel = scratchView(call.kernel.shapeInMemory(), call.storage);

    if (op.pass != ImageGradient && !imageIsOwn)
        gather({view(op.image), {}, {0, -lead[1], -lead[2], 0}}, padded, image);
    if (op.pass != KernelGradient) gather({view(op.kernel), {3, 0, 1, 2}}, kernel.shape, kernel);
    if (op.pass != Forward && !featuresAreOwn) gather({view(op.features)}, features.shape, features);
    std::byte* const room = takeScratch(workspace);
    if (!addresses_.empty()) device_.run(call, image.address, kernel.address, features.address, room);

    if (op.pass == ImageGradient && !imageIsOwn) gather({image, {}, lead}, shape(op.image), view(op.image));
    if (op.pass == KernelGradient) gather({kernel, {1, 2, 3, 0}}, shape(op.kernel), view(op.kernel));
    if (op.pass == Forward && (!featuresAreOwn || op.bias != kNoTensor))
        return finish(features, op.bias, op.then, op.features);
    if (!op.then.isIdentity()) finish(view(op.result()), kNoTensor, op.then, op.result());
}

void Launcher::convolveDirectly(const Conv& op) {
    const auto channels = static_cast<Index>(shape(op.image)[3]), filters = static_cast<Index>(shape(op.features)[3]),
               groups = static_cast<Index>(op.groups);
    const int64_t taps = op.window.rows.size * op.window.columns.size;
    const int64_t terms = op.pass == Conv::Pass::KernelGradient
                              ? size(op.features) / filters
                              : taps * (op.pass == Conv::Pass::Forward ? channels : filters) / groups;
    inArithmetic([&]<class T>(T) {
        reduce(Tiling::of(size(op.result()), terms, true, kNaiveTermsPerThread),
               Convolving<T>{op.pass, slidingOver(op.window, shape(op.image)), channels, filters, channels / groups,
                             filters / groups, in(op.image), in(op.kernel), in(op.features), in(op.bias), op.then,
                             out(op.result())});
    });
}

void Launcher::operator()(const Pool& op) {
    inArithmetic([&]<class T>(T) {
        forEach(size(op.y), Pooling<T>{op.kind, slidingOver(op.window, shape(op.x)), static_cast<Index>(shape(op.x)[3]),
                                       in(op.x), out(op.y), at<int32_t>(op.winners)});
    });
}

void Launcher::operator()(const PoolGrad& op) {
    inArithmetic([&]<class T>(T) {
        forEach(size(op.dx),
                PoolingBack<T>{op.kind, slidingOver(op.window, shape(op.dx)), static_cast<Index>(shape(op.dx)[3]),
                               in(op.dy), at<int32_t>(op.winners), out(op.dx)});
    });
}

}  // namespace mantissa::gpu
