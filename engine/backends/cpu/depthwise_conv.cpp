// Depthwise convolutions, vectorised over the channels. oneDNN is not used because its weight gradient is several times
// slower for a 5 x 5 kernel, and its bfloat16 kernels need copies in float32.
//
// The target is processed row by row. conv_geometry.h says what the source and the target are.

#include "engine/backends/cpu/conv_geometry.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/per_channel.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kMinChannels = 16, kMaxKernelSize = 5;
constexpr int64_t kOutside = -1;

/// The offsets, in elements, of one row of the kernel and of the source row that it multiplies.
struct RowOffsets {
    int64_t tap, source;
};

/// For one target column, the offset in elements of the source pixel under each tap of a kernel row, or kOutside.
using ColumnOffsets = std::array<int64_t, kMaxKernelSize>;

/// The arguments for processing one row of the target.
struct RowArgs {
    std::span<const RowOffsets> kernelRows;
    std::span<const ColumnOffsets> columns;
    int64_t channels;
    const float* source;  // The base of the source offsets.
    float *taps, *row;
    const float* bias;  // Null for the weight gradient, which reads `row` and accumulates into `taps`.
    PrefetchHints hints;
};

/// The micro-kernel. The weights for one vector of channels, or their gradients, stay in registers along a whole row.
template <class Isa, int64_t Height, int64_t Width>
class RowKernel {
public:
    using Vector = typename Isa::Vector;
    static constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);

    static void run(const RowArgs& args) {
        PrefetchHints hints = args.hints;
        for (int64_t first = 0; first < args.channels; first += kLanes) {
            // The last vector may overlap the one before it.
            RowKernel taps(args, std::min(first, args.channels - kLanes));
            args.bias != nullptr ? taps.convolve(hints) : taps.accumulateWeightGradient(hints, first - taps.first_);
        }
    }

private:
    RowKernel(const RowArgs& args, int64_t first) : args_(args), first_(first) {
        for (int64_t r = 0; r < Height; ++r) rows_[r] = args.source + args.kernelRows[r].source + first;
    }

    float* tapAt(int64_t index) const {
        return args_.taps + args_.kernelRows[index / Width].tap + index % Width * args_.channels + first_;
    }

    /// Calls use(kernel row, index of the tap, source pixel) for each tap, and prefetches one vector from each hint.
    template <class Use>
    void forEachTap(const ColumnOffsets& columnOffsets, PrefetchHints& hints, const Use& use) const {
        for (PrefetchHint& hint : hints)
            __builtin_prefetch(std::exchange(hint.start, hint.start + hint.elementBytes * kLanes), 0, 2);
#pragma GCC unroll 5
        for (int64_t c = 0; c < Width; ++c) {
            if (columnOffsets[c] == kOutside) continue;
#pragma GCC unroll 5
            for (int64_t r = 0; r < Height; ++r) {
                Vector pixel;
                Isa::load(pixel, rows_[r] + columnOffsets[c], kLanes);
                use(r, r * Width + c, pixel);
            }
        }
    }

    void convolve(PrefetchHints& hints) const {
        Vector taps[Height * Width], bias;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 25
        for (int64_t i = 0; i < Height * Width; ++i) Isa::load(taps[i], tapAt(i), kLanes);
        Isa::load(bias, args_.bias + first_, kLanes);
        float* out = args_.row + first_;
        for (const int64_t channels = args_.channels; const ColumnOffsets& columnOffsets : args_.columns) {
            Vector sums[Height] = {bias};  // NOLINT(modernize-avoid-c-arrays)
            forEachTap(columnOffsets, hints, [&](int64_t r, int64_t tap, const Vector& pixel) {
                Isa::multiplyAdd(sums[r], taps[tap], pixel);
            });
#pragma GCC unroll 5
            for (int64_t r = 1; r < Height; ++r) sums[0] += sums[r];
            Isa::store(sums[0], std::exchange(out, out + channels), kLanes);
        }
    }

    void accumulateWeightGradient(PrefetchHints& hints, int64_t lanesDone) const {
        Vector sums[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays)
        const float* dy = args_.row + first_;
        for (const int64_t channels = args_.channels; const ColumnOffsets& columnOffsets : args_.columns) {
            Vector gradient;
            Isa::load(gradient, std::exchange(dy, dy + channels), kLanes);
            forEachTap(columnOffsets, hints, [&](int64_t, int64_t tap, const Vector& pixel) {
                Isa::multiplyAdd(sums[tap], gradient, pixel);
            });
        }
#pragma GCC unroll 25
        for (int64_t i = 0; i < Height * Width; ++i) {
            Vector partial;
            Isa::load(partial, tapAt(i), kLanes);
            sums[i] += partial;
            Isa::store(sums[i], tapAt(i), kLanes);
            if (lanesDone > 0) Isa::store(partial, tapAt(i), lanesDone);
        }
    }

    const RowArgs& args_;
    int64_t first_;
    std::array<const float*, Height> rows_{};
};

template <int64_t Height, int64_t Width>
void runRow(const RowArgs& args) {
    if constexpr (Height > 1) {
        if (std::ssize(args.kernelRows) < Height) return runRow<Height - 1, Width>(args);
    }
    dispatchIsa([&args]<class Isa>(Isa) { RowKernel<Isa, Height, Width>::run(args); });
}

/// Runs any pass of a depthwise convolution over the target's rows, in bands that fit the cache.
class DepthwiseKernel {
public:
    DepthwiseKernel(const Conv& op, const std::vector<TensorType>& tensors)
        : op_(op),
          isImageGradient_(op.pass == Conv::Pass::ImageGradient),
          source_(tensors, isImageGradient_ ? op.features : op.image),
          target_(tensors, isImageGradient_ ? op.image : op.features),
          kernel_(tensors, op.kernel),
          bias_(tensors, op.bias),
          images_(tensors[op.image].shape[0]),
          channels_(op.groups),
          sourceRowSize_(tensors[isImageGradient_ ? op.features : op.image].shape[2] * channels_),
          totals_(op.pass == Conv::Pass::KernelGradient ? kernel_.size() : 1) {
        const Shape &image = tensors[op.image].shape,
                    &target = tensors[isImageGradient_ ? op.image : op.features].shape;
        rows_.resize(target[1]);
        columns_.assign(target[2], {kOutside, kOutside, kOutside, kOutside, kOutside});
        forEachValidTap(op.window.rows, image[1], isImageGradient_, [&](int64_t row, int64_t tap, int64_t source) {
            rows_[row].push_back({tap * op.window.columns.size * channels_, source * sourceRowSize_});
        });
        forEachValidTap(
            op.window.columns, image[2], isImageGradient_,
            [&](int64_t column, int64_t tap, int64_t source) { columns_[column][tap] = source * channels_; });
    }

    void operator()(Addresses at) {
        if (op_.pass == Conv::Pass::KernelGradient) return weightGradient(at);
        float* const kernel = kernel_.read(at, {0, kernel_.size()}, 3);
        const float* const bias = readChannels(bias_, at, channels_, 4);
        parallelBands(1, [&](int64_t, Range bands) {
            forEachRow(at, bandAt(bands.first), [&](Range range, RowArgs args) {
                std::tie(args.taps, args.bias, args.row) = std::tuple(kernel, bias, target_.outputBuffer(at, range, 1));
                for (int64_t first = 0; args.kernelRows.empty() && first < range.count; first += channels_)
                    std::copy_n(bias, channels_, args.row + first);
                run(args);
                target_.write(at, range, args.row, op_.activation);
            });
        });
    }

private:
    struct Band {
        int64_t image;
        Range rows;
        Range source;  // The source elements that the band reads, from the start of its image.
    };

    int64_t bandsPerImage() const {
        constexpr int64_t kBandElements = 1 << 16;
        return std::clamp<int64_t>(std::max(source_.size(), target_.size()) / images_ / kBandElements, 1,
                                   (std::ssize(rows_) + 7) / 8);
    }

    Band bandAt(int64_t index) const {
        const int64_t height = std::ssize(rows_), bands = bandsPerImage();
        const int64_t first = index % bands * height / bands, end = (index % bands + 1) * height / bands;
        int64_t low = source_.size() / images_, high = 0;
        for (int64_t row = first; row < end; ++row) {
            for (const RowOffsets& offsets : rows_[row])
                std::tie(low, high) =
                    std::pair(std::min(low, offsets.source), std::max(high, offsets.source + sourceRowSize_));
        }
        low = std::min(low, high);
        return {index / bands, {first, end - first}, {low, high - low}};
    }

    /// Calls body(part, range of bands) in parallel, with `groupSize` bands in each range.
    template <class Body>
    void parallelBands(int64_t groupSize, const Body& body) const {
        const int64_t bands = images_ * bandsPerImage();
        parallelRanges(bands, groupSize, target_.size() / bands * (kernel_.size() / channels_), body);
    }

    /// Calls body(the row's range in the target, partly filled RowArgs). A 16-bit source is converted to float as the
    /// rows come to need it.
    template <class Body>
    void forEachRow(Addresses at, const Band& band, const Body& body) const {
        const int64_t length = std::ssize(columns_) * channels_, origin = band.image * (source_.size() / images_);
        float* const source =
            source_.outputBuffer(at, {origin + band.source.first, band.source.count}, 0) - band.source.first;
        int64_t ready = band.source.first;
        for (int64_t row = band.rows.first; row < band.rows.first + band.rows.count; ++row) {
            int64_t needed = ready;
            for (const RowOffsets& offsets : rows_[row]) needed = std::max(needed, offsets.source + sourceRowSize_);
            if (source_.is16Bit()) source_.readInto(at, {origin + ready, needed - ready}, source + ready);
            ready = needed;
            const Range range{(band.image * std::ssize(rows_) + row) * length, length};
            PrefetchHint nextHint = source_.hintAfter(at, {origin + ready - sourceRowSize_, sourceRowSize_}),
                         laterHint = nextHint;
            // With a stride, each target row consumes several times as much of the source, so prefetch faster.
            const int64_t prefetchRate = isImageGradient_ ? 0 : op_.window.rows.stride * op_.window.columns.stride / 2;
            nextHint.elementBytes = laterHint.elementBytes *=
                std::clamp<int64_t>(prefetchRate, 1, 4 / std::max<int64_t>(nextHint.elementBytes, 1));
            laterHint.start += prefetchRate > 0 ? length * laterHint.elementBytes : 0;
            body(range, RowArgs{rows_[row],
                                columns_,
                                channels_,
                                source,
                                nullptr,
                                nullptr,
                                nullptr,
                                {nextHint, laterHint, target_.hintAfter(at, range)}});
        }
    }

    void run(const RowArgs& args) const {
        if (!args.kernelRows.empty()) op_.window.columns.size == 3 ? runRow<3, 3>(args) : runRow<5, 5>(args);
    }

    void weightGradient(Addresses at) {
        constexpr int64_t kPixelsSummedInFloats = 512;
        const int64_t size = kernel_.size(), pixels = target_.size() / images_ / channels_;
        const int64_t groupSize =
            std::max<int64_t>(1, std::min(kPixelsSummedInFloats / pixels, images_ / threadCount()));
        parallelBands(groupSize, [&](int64_t part, Range bands) {
            float* const sums = scratch(2, size);
            std::fill_n(sums, size, 0.0F);
            for (int64_t band = bands.first; band < bands.first + bands.count; ++band) {
                forEachRow(at, bandAt(band), [&](Range range, RowArgs args) {
                    std::tie(args.taps, args.row) = std::pair(sums, target_.read(at, range, 1));
                    run(args);
                });
            }
            forEach(size, [=, totals = totals_.strip(part)](int64_t i) { totals[i] += sums[i]; });
        });
        const double* const totals = totals_.reduce();
        writeChannels(kernel_, at, [&](int64_t i) { return totals[i]; });
    }

    Conv op_;
    bool isImageGradient_;
    FloatAccessor source_, target_, kernel_, bias_;
    int64_t images_, channels_, sourceRowSize_;
    std::vector<std::vector<RowOffsets>> rows_;
    std::vector<ColumnOffsets> columns_;
    ChannelSums totals_;  // The weight gradient: a sum for each element of the kernel.
};

}  // namespace

Executable KernelFactory::depthwise(const Conv& op) const {
    const bool isSupported =
        op.groups >= kMinChannels && op.groups == shape(op.image)[3] && op.groups == shape(op.features)[3];
    const int64_t size = op.window.columns.size;
    return isSupported && (size == 3 || size == 5) && op.window.rows.size <= size ? DepthwiseKernel(op, tensors_)
                                                                                  : Executable();
}

}  // namespace mantissa::cpu
