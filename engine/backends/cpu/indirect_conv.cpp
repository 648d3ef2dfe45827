// Convolutions as indirect GEMMs, on channels-last tensors as they lie. Unlike oneDNN's, they multiply no padding and
// reorder nothing but the kernel.

#include "engine/backends/cpu/conv_geometry.h"
#include "engine/backends/cpu/gemm/blocking.h"
#include "engine/backends/cpu/gemm/gemm.h"
#include "engine/backends/cpu/gemm/indirect_gemm.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/onednn.h"
#include "engine/backends/cpu/per_channel.h"

namespace mantissa::cpu {
namespace {

/// The steps that are summed in registers, and the size in floats of a block of B, which stays in the L2 cache.
constexpr int64_t kSteps = 256, kPackedBFloats = 32 * 1024;
/// This many cost one of parallelFor()'s elements.
constexpr int64_t kMultiplyAddsPerElement = 16;

/// Returns one empty list for each of `count` things. The lists belong to the calling thread, and keep their memory.
template <class Item>
std::span<std::vector<Item>> emptyLists(size_t count) {
    thread_local std::vector<std::vector<Item>> lists;
    if (lists.size() < count) lists.resize(count);
    for (size_t i = 0; i < count; ++i) lists[i].clear();
    return std::span(lists).first(count);
}

/// Interleaves two arrays of bfloat16 values into pairs. For use inside vectorized().
void pairUp(const uint16_t* low, const uint16_t* high, Word* words, int64_t count) {
    simdFor(count, [=](int64_t i) { words[i] = std::bit_cast<Word>(low[i] | static_cast<uint32_t>(high[i]) << 16U); });
}

/// The forward pass or the image's gradient. A row is a target pixel, and a step is one source channel, or a pair of
/// them, under one tap.
class SlidingKernel {
public:
    SlidingKernel(const Conv& op, const std::vector<TensorType>& tensors, const MicroKernel& microKernel,
                  OneDnn& oneDnn)
        : op_(op),
          oneDnn_(oneDnn),
          microKernel_(microKernel),
          geometry_(op, tensors[op.image].shape),
          isForward_(op.pass == Conv::Pass::Forward),
          source_(tensors, isForward_ ? op.image : op.features),
          target_(tensors, op.result()),
          kernel_(tensors, op.kernel),
          bias_(tensors, op.bias),
          channels_(tensors[isForward_ ? op.image : op.features].shape[3]),
          depth_(microKernel.usesBfloat16Pairs() ? ceilDiv(channels_, 2) : channels_),
          width_(tensors[op.result()].shape[3]),
          taps_(op.window.rows.size * op.window.columns.size) {
        oneDnn.reserveWorkspace(GemmOperand::packedBSize(microKernel_, width_, taps_ * depth_) * sizeof(float));
        for (const std::vector<ConvGeometry::Tap>& taps : geometry_.groups) {
            std::vector<IndirectStep>& steps = steps_.emplace_back();
            for (const auto& [tap, distance] : taps) {
                for (int64_t c = 0; c < depth_; ++c)
                    steps.push_back({static_cast<int32_t>(distance * depth_ + c),
                                     static_cast<int32_t>((tap * depth_ + c) * microKernel_.nr())});
            }
        }
    }

    void operator()(Addresses at) const {
        constexpr int64_t kBandPixels = 400;
        packKernel(at);
        const float* const bias = readChannels(bias_, at, width_, 4);
        const int64_t lineLength = geometry_.columns.targets(), lines = target_.size() / width_ / lineLength;
        const int64_t bands = std::min(lines, ceilDiv(lines * lineLength, kBandPixels * threadCount()) * threadCount());
        parallelFor(bands, target_.size() / bands * (taps_ * depth_ / kMultiplyAddsPerElement + 1),
                    [&](int64_t, int64_t band) { convolve(at, partOf(lines, 1, band, bands), bias); });
    }

private:
    bool padsPairs() const { return microKernel_.usesBfloat16Pairs() && channels_ % 2 == 1; }

    /// Returns the packed kernel from a column on. Its rows are the source's channels under each tap.
    std::pair<float*, int64_t> panelsFrom(int64_t column) const {
        const int64_t stride = GemmOperand::packedBLayout(microKernel_, nullptr, taps_ * depth_).panelStride;
        return {reinterpret_cast<float*>(oneDnn_.workspace()) + column / microKernel_.nr() * stride, stride};
    }

    void packKernel(Addresses at) const {
        const int64_t nr = microKernel_.nr(), panels = ceilDiv(width_, nr);
        // Each tap has a matrix [channels, width], or backward [width, channels]. Forward they lie end to end as one,
        // unless each needs a zero to finish its last pair.
        const int64_t pieces = isForward_ && !padsPairs() ? 1 : taps_, steps = taps_ * depth_ / pieces,
                      terms = taps_ * channels_ / pieces;
        parallelFor(panels, taps_ * depth_ * nr, [&](int64_t, int64_t panel) {
            for (int64_t piece = 0; piece < pieces; ++piece) {
                const GemmOperand b{kernel_.storage(), width_, terms, isForward_,
                                    kernel_.addressOf(at, piece * terms * width_)};
                b.packB(microKernel_, {panel * nr, std::min(nr, width_ - panel * nr)}, {0, steps},
                        panelsFrom(panel * nr).first + piece * steps * nr);
            }
        });
    }

    const Word* sourceWords(Addresses at, Range pixels) const {
        if (!microKernel_.usesBfloat16Pairs())
            return source_.read(at, {pixels.first * channels_, pixels.count * channels_}, 0);
        const std::byte* const stored = source_.addressOf(at, pixels.first * channels_);
        if (!padsPairs()) return reinterpret_cast<const Word*>(stored);
        Word* const padded = scratch(0, pixels.count * depth_);
        const size_t bytes = channels_ * sizeof(uint16_t);
        for (int64_t pixel = 0; pixel < pixels.count; ++pixel) {
            padded[(pixel + 1) * depth_ - 1] = 0;
            std::memcpy(padded + pixel * depth_, stored + pixel * bytes, bytes);
        }
        return padded;
    }

    void convolve(Addresses at, Range lines, const float* bias) const {
        const int64_t sourceLine = geometry_.columns.sources * depth_,
                      targetLine = geometry_.columns.targets() * width_;
        const Range read = geometry_.sourceLines(lines), written{lines.first * targetLine, lines.count * targetLine};
        const Word* const source =
            sourceWords(at, {read.first * geometry_.columns.sources, read.count * geometry_.columns.sources});
        float* const sums = target_.outputBuffer(at, written, 1);
        const std::span rows = emptyLists<IndirectRow>(steps_.size());
        geometry_.forEachPixel(lines, [&](int64_t group, int64_t from, int64_t to) {
            rows[group].push_back({from * depth_ - read.first * sourceLine, to * width_ - written.first});
        });
        const int64_t nr = microKernel_.nr(), kc = balancedBlockSize(taps_ * depth_, kSteps, 1);
        forEachBlock({0, width_}, balancedBlockSize(width_, kPackedBFloats / kc, nr), [&](Range columns) {
            const auto [panels, panelStride] = panelsFrom(columns.first);
            for (int64_t first = 0; first < taps_ * depth_; first += kc) {
                for (size_t group = 0; group < rows.size(); ++group) {
                    const auto stepFrom = [&](int64_t step) {
                        return std::ranges::lower_bound(steps_[group], step * nr, {}, &IndirectStep::b);
                    };
                    multiplyIndirect(microKernel_, {source,
                                                    {panels, nr, panelStride},
                                                    sums + columns.first,
                                                    rows[group],
                                                    {stepFrom(first), stepFrom(first + kc)},
                                                    columns.count,
                                                    first == 0 ? bias + columns.first : nullptr});
                }
            }
        });
        target_.write(at, written, sums, op_.activation);
    }

    Conv op_;
    OneDnn& oneDnn_;  // Its workspace holds the packed kernel.
    const MicroKernel& microKernel_;
    ConvGeometry geometry_;
    bool isForward_;
    FloatAccessor source_, target_, kernel_, bias_;
    int64_t channels_;  // Of the source.
    int64_t depth_;     // The words that hold a source pixel's channels.
    int64_t width_;     // The target's channels.
    int64_t taps_;
    std::vector<std::vector<IndirectStep>> steps_;  // By group of pixels.
};

/// The kernel's gradient. A row is one channel of the image under one tap, and a step is a pixel of the features. A
/// bfloat16 pair holds the same element of an image from each half of the batch.
class WeightGradientKernel {
public:
    WeightGradientKernel(const Conv& op, const std::vector<TensorType>& tensors, const MicroKernel& microKernel)
        : microKernel_(microKernel),
          geometry_(op, tensors[op.image].shape),
          image_(tensors, op.image),
          features_(tensors, op.features),
          kernel_(tensors, op.kernel),
          channels_(tensors[op.image].shape[3]),
          filters_(tensors[op.features].shape[3]),
          isByTap_(channels_ >= kLineFloats),
          // With an even number of cache lines from pixel to pixel, a channel would crowd into a few cache sets.
          pixelStride_(isByTap_ ? ceilDiv(channels_, kLineFloats) / 2 * 2 * kLineFloats + kLineFloats : channels_),
          rows_(isByTap_ ? kernel_.size() / channels_ / filters_ : geometry_.groups.size()) {
        for (int64_t list = 0; list < std::ssize(rows_); ++list) {
            for (const auto& [tap, distance] :
                 isByTap_ ? std::vector{ConvGeometry::Tap{list, 0}} : geometry_.groups[list]) {
                for (int64_t c = 0; c < channels_; ++c)
                    rows_[list].push_back({distance * pixelStride_ + c, (tap * channels_ + c) * filters_});
            }
        }
    }

    /// Threads share out the pixels if the kernel is small enough for each to have sums of its own, and else the
    /// filters.
    void operator()(Addresses at) const {
        constexpr int64_t kLargestCopied = 1 << 18;
        const int64_t size = kernel_.size(), lineLength = geometry_.columns.targets(), nr = microKernel_.nr();
        const int64_t lines = features_.size() / filters_ / lineLength / (microKernel_.usesBfloat16Pairs() ? 2 : 1),
                      bandLines = std::max<int64_t>(1, kSteps / lineLength);
        const int64_t columnParts = size > kLargestCopied ? std::min(threadCount(), ceilDiv(filters_, nr)) : 1;
        const int64_t lineParts = std::clamp<int64_t>(lines / bandLines, 1, threadCount() / columnParts);
        float* const sums = kernel_.outputBuffer(at, {0, size}, 3);
        float* const otherSums = scratch(4, (lineParts - 1) * size);
        const auto sumsOf = [&](int64_t part) { return part == 0 ? sums : otherSums + (part - 1) * size; };
        parallelFor(lineParts * columnParts, features_.size() * (size / filters_ / kMultiplyAddsPerElement + 1),
                    [&](int64_t, int64_t part) {
                        const Range own = partOf(lines, 1, part / columnParts, lineParts),
                                    filters = partOf(filters_, nr, part % columnParts, columnParts);
                        float* const ownSums = sumsOf(part / columnParts);
                        for (int64_t first = filters.first; first < size; first += filters_)
                            std::fill_n(ownSums + first, filters.count, 0.0F);
                        forEachBlock(own, balancedBlockSize(own.count, bandLines, 1),
                                     [&](Range band) { accumulate(at, band, filters, ownSums); });
                    });
        parallelRanges(size, kBlock, [&](int64_t, Range range) {
            float* const total = sums + range.first;
            for (int64_t part = 1; part < lineParts; ++part)
                forEach(range.count, [total, more = sumsOf(part) + range.first](int64_t i) { total[i] += more[i]; });
            kernel_.write(at, range, total);
        });
    }

private:
    static constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);

    const Word* copyImage(Addresses at, Range pixels) const {
        Word* const copy = scratch(0, pixels.count * pixelStride_);
        const int64_t rows = isByTap_ ? pixels.count : 1;
        const Range first{pixels.first * channels_, pixels.count * channels_ / rows};
        if (!microKernel_.usesBfloat16Pairs()) {
            image_.readRows(at, first, rows, first.count, copy, pixelStride_);
            return copy;
        }
        vectorized([=, low = reinterpret_cast<const uint16_t*>(image_.addressOf(at, first.first)),
                    half = image_.size() / 2, stride = pixelStride_] {
            for (int64_t row = 0; row < rows; ++row)
                pairUp(low + row * first.count, low + row * first.count + half, copy + row * stride, first.count);
        });
        return copy;
    }

    PanelsB packFeatures(Addresses at, Range pixels, Range columns) const {
        Word* const buffer = scratch(kPackedBSlot, GemmOperand::packedBSize(microKernel_, columns.count, pixels.count));
        if (!microKernel_.usesBfloat16Pairs()) {
            const GemmOperand dy{features_.storage(), filters_, features_.size() / filters_, true,
                                 features_.addressOf(at, 0)};
            return dy.packB(microKernel_, columns, pixels, buffer);
        }
        const PanelsB panels = GemmOperand::packedBLayout(microKernel_, buffer, pixels.count);
        const auto* const corner =
            reinterpret_cast<const uint16_t*>(features_.addressOf(at, pixels.first * filters_ + columns.first));
        vectorized([=, half = features_.size() / 2, stride = filters_, nr = microKernel_.nr()] {
            for (int64_t pixel = 0; pixel < pixels.count; ++pixel) {
                for (int64_t column = 0; column < columns.count; column += nr) {
                    const uint16_t* const low = corner + pixel * stride + column;
                    pairUp(low, low + half, buffer + column / nr * panels.panelStride + pixel * nr,
                           std::min(nr, columns.count - column));
                }
            }
        });
        return panels;
    }

    void accumulate(Addresses at, Range lines, Range filters, float* sums) const {
        const int64_t nr = microKernel_.nr();
        const Range read = geometry_.sourceLines(lines),
                    sources{read.first * geometry_.columns.sources, read.count * geometry_.columns.sources},
                    pixels{lines.first * geometry_.columns.targets(), lines.count * geometry_.columns.targets()};
        if (read.count <= 0) return;  // These lines see only padding.
        const Word* const image = copyImage(at, sources);
        const std::span steps = emptyLists<IndirectStep>(rows_.size());
        geometry_.forEachPixel(lines, [&](int64_t group, int64_t from, int64_t to) {
            const auto add = [&](int64_t list, int64_t distance) {
                steps[list].push_back({static_cast<int32_t>((from + distance - sources.first) * pixelStride_),
                                       static_cast<int32_t>((to - pixels.first) * nr)});
            };
            if (!isByTap_) return add(group, 0);
            for (const auto& [tap, distance] : geometry_.groups[group]) add(tap, distance);
        });
        forEachBlock(filters, balancedBlockSize(filters.count, kPackedBFloats / kSteps, nr), [&](Range columns) {
            const PanelsB panels = packFeatures(at, pixels, columns);
            // A few channels at a time go through all the taps, which read the same cache lines.
            constexpr int64_t kChannelsTogether = 96;
            forEachBlock({0, channels_}, kChannelsTogether, [&](Range channels) {
                for (size_t list = 0; list < rows_.size(); ++list) {
                    const std::span rows =
                        isByTap_ ? std::span(rows_[list]).subspan(channels.first, channels.count) : rows_[list];
                    forEachBlock({0, std::ssize(steps[list])}, kSteps, [&](Range block) {
                        multiplyIndirect(microKernel_,
                                         {image, panels, sums + columns.first, rows,
                                          std::span(steps[list]).subspan(block.first, block.count), columns.count});
                    });
                }
            });
        });
    }

    const MicroKernel& microKernel_;
    ConvGeometry geometry_;
    FloatAccessor image_, features_, kernel_;
    int64_t channels_, filters_;
    /// Whether each tap is a product of its own. With too few channels to fill a tile, each group of pixels is one.
    bool isByTap_;
    int64_t pixelStride_;                         // In the copy of the image.
    std::vector<std::vector<IndirectRow>> rows_;  // For each product.
};

}  // namespace

Executable KernelFactory::indirect(const Conv& op) const {
    // The lists of steps grow as the square of the taps, and their offsets have 32 bits.
    constexpr int64_t kMaxTaps = 121, kMaxElements = INT32_MAX / 64;
    const int64_t images = shape(op.image)[0];
    if (op.groups != 1 || op.window.rows.size * op.window.columns.size > kMaxTaps ||
        std::max({tensors_[op.image].size() / images, tensors_[op.features].size() / images,
                  tensors_[op.kernel].size()}) > kMaxElements ||
        tensors_[op.image].size() > INT32_MAX / 4)
        return {};
    const bool isForKernel = op.pass == Conv::Pass::KernelGradient;
    // oneDNN 3.7 gets the forward pass wrong if a stride leaves a narrow image with one column of features.
    const bool isRightInOneDnn =
        op.pass != Conv::Pass::Forward || op.window.columns.stride == 1 || shape(op.features)[2] > 1;
    // With a few weights for each filter, as on a grey image, a tile is mostly overhead. oneDNN then does the forward
    // pass faster, and with AVX-512 the kernel's gradient too.
    constexpr int64_t kFewestWeights = 16;
    if (isRightInOneDnn && elementCount(shape(op.kernel), 0, 3) < kFewestWeights &&
        (isForKernel ? simdLevel() == SimdLevel::Avx512 : op.pass == Conv::Pass::Forward))
        return {};
    const MicroKernel& microKernel =
        selectMicroKernel(tensors_[op.pass == Conv::Pass::ImageGradient ? op.features : op.image].storage,
                          tensors_[isForKernel ? op.features : op.kernel].storage);
    if (microKernel.usesAmx() && isRightInOneDnn) return {};
    if (microKernel.usesAmx()) return SlidingKernel(op, tensors_, MicroKernel::forFloat32(), oneDnn_);
    if (!isForKernel) return SlidingKernel(op, tensors_, microKernel, oneDnn_);
    // An odd batch cannot be split into pairs of images.
    return WeightGradientKernel(op, tensors_, images % 2 == 0 ? microKernel : MicroKernel::forFloat32());
}

}  // namespace mantissa::cpu
