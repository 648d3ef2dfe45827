#include "app/jobs/array_rounding.h"

#include "engine/backends/reference/reference_backend.h"
#include "engine/ops/operations.h"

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

Array quantizeArray(const Array& array, const Quantization& quantization) {
    std::vector<float> given = rounded<float>(array, kFloat32, {}, RandomKey()), result(given.size());
    if (!given.empty()) {
        const int64_t length = array.shape.empty() ? 1 : array.shape.back();
        const TensorType type{{array.size() / length, length, 1}};
        const std::array addresses{reinterpret_cast<std::byte*>(given.data()),
                                   reinterpret_cast<std::byte*>(result.data())};
        runOnReference(Quantize{quantization, 0, 1}, {type, type}, addresses);
    }
    return {array.shape, std::move(result)};
}

}  // namespace mantissa
