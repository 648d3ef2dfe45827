#include "app/jobs/array_rounding.h"

#include "engine/ops/fake_quantize.h"

namespace mantissa {
namespace {

template <class Stored>
std::vector<Stored> rounded(const Array& array, Format format, const RoundingRule& rule, RandomKey key) {
    std::vector<Stored> values(array.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = static_cast<Stored>(roundTo(array.at(i), format, rule, key.bits32(static_cast<uint32_t>(i))));
    return values;
}

}  // namespace

Array roundArray(const Array& array, Format format, const RoundingRule& rule, RandomKey key) {
    if (format == kFloat64) return {array.shape, rounded<double>(array, format, rule, key)};
    return {array.shape, rounded<float>(array, format, rule, key)};
}

Array quantizeArray(const Array& array, const Quantization& quantization, RandomKey key) {
    std::vector<float> values = rounded<float>(array, kFloat32, {}, key);
    if (values.empty()) return {array.shape, std::move(values)};
    const int64_t length = array.shape.empty() ? 1 : array.shape.back();
    return {array.shape,
            fakeQuantize(std::move(values), {array.size() / length, length, 1}, quantization, {.key = key}).values};
}

}  // namespace mantissa
