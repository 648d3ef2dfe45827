// Depthwise convolutions, a vector of channels at a time. oneDNN's kernel gradient is several times slower for a
// kernel of five, and its bfloat16 kernels need copies in float32.

#include <cstring>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

using Wide = float __attribute__((vector_size(64)));
using Narrow = float __attribute__((vector_size(32)));

constexpr int64_t kFewestChannels = sizeof(Wide) / sizeof(float);

/// Sums that stay in registers.
template <class Vector, size_t Count>
class Sums {
public:
    static constexpr int64_t kLanes = sizeof(Vector) / sizeof(float), kWidth = Count * kLanes;

    explicit Sums(const float* start) {
        for (size_t v = 0; v < Count; ++v) std::memcpy(&sums_[v], start + v * kLanes, sizeof(Vector));
    }

    void addProducts(const float* first, const float* second) {
        for (size_t v = 0; v < Count; ++v) {
            Vector a, b;
            std::memcpy(&a, first + v * kLanes, sizeof(Vector));
            std::memcpy(&b, second + v * kLanes, sizeof(Vector));
            sums_[v] += a * b;
        }
    }

    void store(float* to) const {
        for (size_t v = 0; v < Count; ++v) std::memcpy(to + v * kLanes, &sums_[v], sizeof(Vector));
    }

private:
    std::array<Vector, Count> sums_;
};

/// Calls work(type of Sums, first channel) until all are covered. The last call may overlap the one before it.
template <class Vector, class Work>
void inStretchesOf(int64_t channels, const Work& work) {
    constexpr int64_t kLanes = Sums<Vector, 1>::kLanes;
    int64_t first = 0;
    for (; first + 4 * kLanes <= channels; first += 4 * kLanes) work(std::type_identity<Sums<Vector, 4>>{}, first);
    for (; first + 2 * kLanes <= channels; first += 2 * kLanes) work(std::type_identity<Sums<Vector, 2>>{}, first);
    for (; first < channels; first += kLanes)
        work(std::type_identity<Sums<Vector, 1>>{}, std::min(first, channels - kLanes));
}

template <class Work>
void inStretches(int64_t channels, const Work& work) {
    if (vectorSet() == VectorSet::Avx512) return vectorised([=] { inStretchesOf<Wide>(channels, work); });
    vectorised([=] { inStretchesOf<Narrow>(channels, work); });
}

/// Where a tap and the pixel under it lie along one axis, in elements.
struct Link {
    int64_t tap, source;
};

/// By place in the result.
using Links = std::vector<std::vector<Link>>;

Links linksAlong(const WindowAxis& axis, int64_t inputs, bool towardsImage, int64_t tapStride, int64_t sourceStride) {
    Links links(towardsImage ? inputs : axis.outputSize(inputs));
    for (int64_t output = 0; output < axis.outputSize(inputs); ++output) {
        for (int64_t tap = 0; tap < axis.size; ++tap) {
            const int64_t input = axis.inputAt(output, tap);
            if (input >= 0 && input < inputs)
                links[towardsImage ? input : output].push_back(
                    {tap * tapStride, (towardsImage ? output : input) * sourceStride});
        }
    }
    return links;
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
          rows_(linksAlong(op.window.rows, tensors[op.image].shape[1], towardsImage_,
                           op.window.columns.size * channels_, sourceRow_)),
          columns_(linksAlong(op.window.columns, tensors[op.image].shape[2], towardsImage_, channels_, channels_)),
          totals_(op.pass == Conv::Pass::KernelGradient ? kernel_.size() : 1) {}

    void operator()(Addresses at) {
        if (op_.pass == Conv::Pass::KernelGradient) return sumKernel(at);
        const float* const kernel = readChannels(kernel_, at, kernel_.size(), 3);
        const float* const bias = readChannels(bias_, at, channels_, 4);
        forEachBandOfRows(at, [&](int64_t, const Band& band) {
            for (int64_t row = band.rows.first; row < band.rows.first + band.rows.count; ++row) {
                const Range range = rowsOf(band.image, {row, 1});
                float* const out = lined_.prepare(at, range, 1);
                filterRow(band, row, kernel, bias, out);
                lined_.write(at, range, out, op_.then);
            }
        });
    }

private:
    struct Band {
        int64_t image;
        Range rows;
        const float* source;  // From element `skipped` of its image on.
        int64_t skipped;
    };

    Range rowsOf(int64_t image, Range rows) const {
        const int64_t length = std::ssize(columns_) * channels_;
        return {(image * std::ssize(rows_) + rows.first) * length, rows.count * length};
    }

    template <class Body>
    void forEachBandOfRows(Addresses at, const Body& body) const {
        constexpr int64_t kBandElements = 1 << 16;
        const int64_t height = std::ssize(rows_), each = source_.size() / images_;
        const int64_t bands =
            std::clamp<int64_t>(std::max(each, lined_.size() / images_) / kBandElements, 1, (height + 3) / 4);
        parallelFor(
            images_ * bands, lined_.size() / images_ / bands * (kernel_.size() / channels_),
            [&](int64_t part, int64_t item) {
                const int64_t image = item / bands, first = item % bands * height / bands,
                              end = (item % bands + 1) * height / bands;
                int64_t low = each, high = 0;
                for (int64_t row = first; row < end; ++row) {
                    for (const Link& link : rows_[row])
                        std::tie(low, high) =
                            std::pair(std::min(low, link.source), std::max(high, link.source + sourceRow_));
                }
                low = std::min(low, high);
                body(part,
                     Band{image, {first, end - first}, source_.read(at, {image * each + low, high - low}, 0), low});
            });
    }

    void filterRow(const Band& band, int64_t row, const float* kernel, const float* bias, float* out) const {
        inStretches(channels_, [=, &down = rows_[row], &columns = columns_, channels = channels_]<class S>(
                                   std::type_identity<S>, int64_t first) {
            float* next = out + first;
            for (const std::vector<Link>& across : columns) {
                S sums(bias + first);
                for (const Link& line : down) {
                    const float* const pixels = band.source + (line.source - band.skipped + first);
                    const float* const taps = kernel + line.tap + first;
                    for (const Link& link : across) sums.addProducts(pixels + link.source, taps + link.tap);
                }
                sums.store(next);
                next += channels;
            }
        });
    }

    void sumKernel(Addresses at) {
        const int64_t size = kernel_.size();
        forEachBandOfRows(at, [&](int64_t part, const Band& band) {
            float* const sums = scratch(2, size);
            sumBand(band, lined_.read(at, rowsOf(band.image, band.rows), 1), sums);
            forEach(size, [=, totals = totals_.strip(part)](int64_t i) { totals[i] += sums[i]; });
        });
        const double* const totals = totals_.collect();
        writeChannels(kernel_, at, [&](int64_t i) { return totals[i]; });
    }

    void sumBand(const Band& band, const float* gradient, float* sums) const {
        const WindowAxis across = op_.window.columns;
        const int64_t width = std::ssize(columns_), inputs = sourceRow_ / channels_;
        const auto firstOutputAt = [=](int64_t input, int64_t tap) {
            return std::min(width,
                            (std::max<int64_t>(0, input - across.inputAt(0, tap)) + across.stride - 1) / across.stride);
        };
        std::vector<std::pair<int64_t, int64_t>> outputs;
        outputs.reserve(across.size);
        for (int64_t tap = 0; tap < across.size; ++tap)
            outputs.emplace_back(firstOutputAt(0, tap), firstOutputAt(inputs, tap));
        inStretches(channels_, [=, &outputs, &rows = rows_, channels = channels_, size = kernel_.size()]<class S>(
                                   std::type_identity<S>, int64_t first) {
            for (int64_t tap = first; tap < size; tap += channels) std::fill_n(sums + tap, S::kWidth, 0.0F);
            for (int64_t row = 0; row < band.rows.count; ++row) {
                const float* const given = gradient + row * width * channels + first;
                for (const Link& line : rows[band.rows.first + row]) {
                    const float* const pixels = band.source + (line.source - band.skipped + first);
                    for (int64_t tap = 0; tap < across.size; ++tap) {
                        float* const place = sums + line.tap + tap * channels + first;
                        S sum(place);
                        for (int64_t output = outputs[tap].first; output < outputs[tap].second; ++output)
                            sum.addProducts(given + output * channels, pixels + across.inputAt(output, tap) * channels);
                        sum.store(place);
                    }
                }
            }
        });
    }

    Conv op_;
    bool towardsImage_;
    FloatPort source_, lined_, kernel_, bias_;
    int64_t images_, channels_, sourceRow_;
    Links rows_, columns_;
    ChannelSums totals_;  // By element of the kernel.
};

}  // namespace

Executable KernelMaker::depthwise(const Conv& op) const {
    const bool suits =
        op.groups >= kFewestChannels && op.groups == shape(op.image)[3] && op.groups == shape(op.features)[3];
    return suits ? Depthwise(op, tensors_) : Executable();
}

}  // namespace mantissa::cpu
