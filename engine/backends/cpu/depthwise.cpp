// Depthwise convolutions, a vector of channels at a time. oneDNN's kernel gradient is several times slower for a
// kernel of five, and its bfloat16 kernels need copies in float32.

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/kernel_maker.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kFewestChannels = 16, kLargestKernel = 5;
constexpr int64_t kOutside = -1;

/// Where a row of taps and the row of pixels under it lie, in elements.
struct Link {
    int64_t tap, source;
};

/// The pixel under each tap of a row, in elements.
using Across = std::array<int64_t, kLargestKernel>;

/// Calls link(place in the result, tap, place in the source) along one axis.
template <class Visit>
void forEachLink(const WindowAxis& axis, int64_t inputs, bool towardsImage, const Visit& link) {
    for (int64_t output = 0; output < axis.outputSize(inputs); ++output) {
        for (int64_t tap = 0; tap < axis.size; ++tap) {
            const int64_t input = axis.inputAt(output, tap);
            if (input >= 0 && input < inputs) link(towardsImage ? input : output, tap, towardsImage ? output : input);
        }
    }
}

/// One row of the features, or of the image's gradient.
struct RowWork {
    std::span<const Link> down;
    std::span<const Across> columns;
    int64_t channels;
    const float* source;  // What the links count from.
    float *taps, *row;
    const float* bias;  // Null where the row is given, and the taps' gradient is added to.
    Ahead ahead;
};

/// The taps of a vector of channels, or their gradients, stay in registers along a whole row.
template <class With, int64_t Height, int64_t Width>
class Taps {
public:
    using Vector = typename With::Vector;
    static constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);

    static void run(const RowWork& work) {
        Ahead ahead = work.ahead;
        for (int64_t first = 0; first < work.channels; first += kLanes) {
            // The last vector may overlap the one before it.
            Taps taps(work, std::min(first, work.channels - kLanes));
            work.bias != nullptr ? taps.filter(ahead) : taps.correlate(ahead, first - taps.first_);
        }
    }

private:
    Taps(const RowWork& work, int64_t first) : work_(work), first_(first) {
        for (int64_t r = 0; r < Height; ++r) rows_[r] = work.source + work.down[r].source + first;
    }

    float* tapAt(int64_t index) const {
        return work_.taps + work_.down[index / Width].tap + index % Width * work_.channels + first_;
    }

    /// Calls use(row, index of the tap, its pixel), and fetches a vector of what is to come.
    template <class Use>
    void forEachTap(const Across& across, Ahead& ahead, const Use& use) const {
        for (Upcoming& each : ahead)
            __builtin_prefetch(std::exchange(each.start, each.start + each.bytesEach * kLanes), 0, 2);
#pragma GCC unroll 5
        for (int64_t c = 0; c < Width; ++c) {
            if (across[c] == kOutside) continue;
#pragma GCC unroll 5
            for (int64_t r = 0; r < Height; ++r) {
                Vector pixel;
                With::load(pixel, rows_[r] + across[c], kLanes);
                use(r, r * Width + c, pixel);
            }
        }
    }

    void filter(Ahead& ahead) const {
        Vector taps[Height * Width], bias;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 25
        for (int64_t i = 0; i < Height * Width; ++i) With::load(taps[i], tapAt(i), kLanes);
        With::load(bias, work_.bias + first_, kLanes);
        float* out = work_.row + first_;
        for (const int64_t channels = work_.channels; const Across& across : work_.columns) {
            Vector sums[Height] = {bias};  // NOLINT(modernize-avoid-c-arrays)
            forEachTap(across, ahead, [&](int64_t r, int64_t tap, const Vector& pixel) {
                With::addProduct(sums[r], taps[tap], pixel);
            });
#pragma GCC unroll 5
            for (int64_t r = 1; r < Height; ++r) sums[0] += sums[r];
            With::store(sums[0], std::exchange(out, out + channels), kLanes);
        }
    }

    void correlate(Ahead& ahead, int64_t lanesDone) const {
        Vector sums[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays)
        const float* given = work_.row + first_;
        for (const int64_t channels = work_.channels; const Across& across : work_.columns) {
            Vector gradient;
            With::load(gradient, std::exchange(given, given + channels), kLanes);
            forEachTap(across, ahead, [&](int64_t, int64_t tap, const Vector& pixel) {
                With::addProduct(sums[tap], gradient, pixel);
            });
        }
#pragma GCC unroll 25
        for (int64_t i = 0; i < Height * Width; ++i) {
            Vector soFar;
            With::load(soFar, tapAt(i), kLanes);
            sums[i] += soFar;
            With::store(sums[i], tapAt(i), kLanes);
            if (lanesDone > 0) With::store(soFar, tapAt(i), lanesDone);
        }
    }

    const RowWork& work_;
    int64_t first_;
    std::array<const float*, Height> rows_{};
};

template <int64_t Height, int64_t Width>
void runRow(const RowWork& work) {
    if constexpr (Height > 1) {
        if (std::ssize(work.down) < Height) return runRow<Height - 1, Width>(work);
    }
    withInstructions([&work]<class With>(With) { Taps<With, Height, Width>::run(work); });
}

/// Goes through the rows of the features, or of the image's gradient, in bands that fit the cache.
class Depthwise {
public:
    Depthwise(const Conv& op, const std::vector<TensorType>& tensors)
        : op_(op),
          towardsImage_(op.pass == Conv::Pass::ImageGradient),
          source_(tensors, towardsImage_ ? op.features : op.image),
          lined_(tensors, towardsImage_ ? op.image : op.features),
          kernel_(tensors, op.kernel),
          bias_(tensors, op.bias),
          images_(tensors[op.image].shape[0]),
          channels_(op.groups),
          sourceRow_(tensors[towardsImage_ ? op.features : op.image].shape[2] * channels_),
          totals_(op.pass == Conv::Pass::KernelGradient ? kernel_.size() : 1) {
        const Shape &image = tensors[op.image].shape, &lined = tensors[towardsImage_ ? op.image : op.features].shape;
        rows_.resize(lined[1]);
        columns_.assign(lined[2], {kOutside, kOutside, kOutside, kOutside, kOutside});
        forEachLink(op.window.rows, image[1], towardsImage_, [&](int64_t row, int64_t tap, int64_t source) {
            rows_[row].push_back({tap * op.window.columns.size * channels_, source * sourceRow_});
        });
        forEachLink(op.window.columns, image[2], towardsImage_,
                    [&](int64_t column, int64_t tap, int64_t source) { columns_[column][tap] = source * channels_; });
    }

    void operator()(Addresses at) {
        if (op_.pass == Conv::Pass::KernelGradient) return sumKernel(at);
        float* const kernel = kernel_.read(at, {0, kernel_.size()}, 3);
        const float* const bias = readChannels(bias_, at, channels_, 4);
        forBands(1, [&](int64_t, Range bands) {
            forEachRow(at, bandAt(bands.first), [&](Range range, RowWork work) {
                std::tie(work.taps, work.bias, work.row) = std::tuple(kernel, bias, lined_.prepare(at, range, 1));
                for (int64_t first = 0; work.down.empty() && first < range.count; first += channels_)
                    std::copy_n(bias, channels_, work.row + first);
                run(work);
                lined_.write(at, range, work.row, op_.then);
            });
        });
    }

private:
    struct Band {
        int64_t image;
        Range rows;
        Range source;  // Within its image.
    };

    int64_t bandsInAnImage() const {
        constexpr int64_t kBandElements = 1 << 16;
        return std::clamp<int64_t>(std::max(source_.size(), lined_.size()) / images_ / kBandElements, 1,
                                   (std::ssize(rows_) + 7) / 8);
    }

    Band bandAt(int64_t index) const {
        const int64_t height = std::ssize(rows_), bands = bandsInAnImage();
        const int64_t first = index % bands * height / bands, end = (index % bands + 1) * height / bands;
        int64_t low = source_.size() / images_, high = 0;
        for (int64_t row = first; row < end; ++row) {
            for (const Link& link : rows_[row])
                std::tie(low, high) = std::pair(std::min(low, link.source), std::max(high, link.source + sourceRow_));
        }
        low = std::min(low, high);
        return {index / bands, {first, end - first}, {low, high - low}};
    }

    /// Calls body(part, some bands).
    template <class Body>
    void forBands(int64_t together, const Body& body) const {
        const int64_t bands = images_ * bandsInAnImage();
        parallelRanges(bands, together, lined_.size() / bands * (kernel_.size() / channels_), body);
    }

    /// Calls body(the row's elements, its work so far). A packed source is widened as the rows come to need it.
    template <class Body>
    void forEachRow(Addresses at, const Band& band, const Body& body) const {
        const int64_t length = std::ssize(columns_) * channels_, origin = band.image * (source_.size() / images_);
        float* const source =
            source_.prepare(at, {origin + band.source.first, band.source.count}, 0) - band.source.first;
        int64_t ready = band.source.first;
        for (int64_t row = band.rows.first; row < band.rows.first + band.rows.count; ++row) {
            int64_t needed = ready;
            for (const Link& link : rows_[row]) needed = std::max(needed, link.source + sourceRow_);
            if (source_.isPacked()) source_.readInto(at, {origin + ready, needed - ready}, source + ready);
            ready = needed;
            const Range range{(band.image * std::ssize(rows_) + row) * length, length};
            Upcoming coming = source_.after(at, {origin + ready - sourceRow_, sourceRow_}), later = coming;
            // The source of a strided row is several times as long.
            const int64_t pace = towardsImage_ ? 0 : op_.window.rows.stride * op_.window.columns.stride / 2;
            coming.bytesEach = later.bytesEach *=
                std::clamp<int64_t>(pace, 1, 4 / std::max<int64_t>(coming.bytesEach, 1));
            later.start += pace > 0 ? length * later.bytesEach : 0;
            body(range, RowWork{rows_[row],
                                columns_,
                                channels_,
                                source,
                                nullptr,
                                nullptr,
                                nullptr,
                                {coming, later, lined_.after(at, range)}});
        }
    }

    void run(const RowWork& work) const {
        if (!work.down.empty()) op_.window.columns.size == 3 ? runRow<3, 3>(work) : runRow<5, 5>(work);
    }

    void sumKernel(Addresses at) {
        constexpr int64_t kPixelsSummedInFloats = 512;
        const int64_t size = kernel_.size(), pixels = lined_.size() / images_ / channels_;
        const int64_t together =
            std::max<int64_t>(1, std::min(kPixelsSummedInFloats / pixels, images_ / threadCount()));
        forBands(together, [&](int64_t part, Range bands) {
            float* const sums = scratch(2, size);
            std::fill_n(sums, size, 0.0F);
            for (int64_t band = bands.first; band < bands.first + bands.count; ++band) {
                forEachRow(at, bandAt(band), [&](Range range, RowWork work) {
                    std::tie(work.taps, work.row) = std::pair(sums, lined_.read(at, range, 1));
                    run(work);
                });
            }
            forEach(size, [=, totals = totals_.strip(part)](int64_t i) { totals[i] += sums[i]; });
        });
        const double* const totals = totals_.collect();
        writeChannels(kernel_, at, [&](int64_t i) { return totals[i]; });
    }

    Conv op_;
    bool towardsImage_;
    FloatPort source_, lined_, kernel_, bias_;
    int64_t images_, channels_, sourceRow_;
    std::vector<std::vector<Link>> rows_;
    std::vector<Across> columns_;
    ChannelSums totals_;  // By element of the kernel.
};

}  // namespace

Executable KernelMaker::depthwise(const Conv& op) const {
    const bool suits =
        op.groups >= kFewestChannels && op.groups == shape(op.image)[3] && op.groups == shape(op.features)[3];
    const int64_t size = op.window.columns.size;
    return suits && (size == 3 || size == 5) && op.window.rows.size <= size ? Depthwise(op, tensors_) : Executable();
}

}  // namespace mantissa::cpu
