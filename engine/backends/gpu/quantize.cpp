#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Quantize& op) {
    const Quantization& quantization = op.quantization;
    const Shape& lines = shape(op.x);
    const auto transform = [&](const View& from, const View& to, bool isInverse) {
        const auto length = static_cast<Index>(lines[1]), inner = static_cast<Index>(lines[2]);
        forEach(lines[0] * ceilDiv(length, math::kHadamardSize) * inner,
                HadamardKernel{length, inner, isInverse, from.in(), to.out()});
    };
    const View x = quantization.hadamard ? scratchView(lines, Storage::Float32) : view(op.x);
    if (quantization.hadamard) transform(view(op.x), x, false);

    auto* amax = at<float>(op.tensorAmax);
    if (quantization.usesTensorAmax() && op.tensorAmax == kNoTensor) {
        amax = scratchArray<float>(1);
        reduce(ReduceConfig::of(1, ceilDiv(size(op.x), kPackSize), false), FiniteAmaxKernel{size(op.x), x.in(), amax});
    }

    const math::Quantizer quantizer(quantization, op.tensorScale != kNoTensor);
    const ScaleTiles tiles = ScaleTiles::of(lines, quantization);
    math::Scale* scales = nullptr;
    if (quantization.granularity != Quantization::Granularity::Tensor) {
        scales = scratchArray<math::Scale>(tiles.count());
        reduce(ReduceConfig::of(tiles.count(), tiles.tileRows * tiles.tileColumns, tiles.tileColumns == 1),
               TileScaleKernel{quantizer, TileLayout::of(tiles), amax, x.in(), scales});
    }
    forEachPack(x.size(), tiles.columns,
                QuantizeKernel{op, quantizer, TileLayout::of(tiles), at<StepScalars>(op.scalars), amax, scales, x.in(),
                               out(op.y), out(op.tensorScale)});
    if (quantization.hadamard && op.undoesHadamard) transform(view(op.y), view(op.y), true);
}

}  // namespace mantissa::gpu
