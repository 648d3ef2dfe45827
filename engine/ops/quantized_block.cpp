#include "engine/ops/quantized_block.h"

#include <algorithm>
#include <sstream>

#include "engine/numerics/number_representation.h"
#include "engine/ops/fake_quantize.h"
#include "engine/support/error.h"

namespace mantissa {

QuantizedBlock QuantizedBlock::of(std::string_view numbers, const Recipe& recipe) {
    QuantizedBlock block{recipe[OperandRole::FpropInput]};
    Quantization& quantization = block.quantization;
    if (!quantization.isScaled()) refuse("{} gives a layer's input no scale.", recipe.name());
    const size_t most =
        quantization.blockLength > 0 ? std::min<size_t>(quantization.blockLength, kMaxValues) : kMaxValues;
    std::string spaced(numbers);
    std::ranges::replace(spaced, ',', ' ');
    std::istringstream words(spaced);
    for (std::string word; words >> word;) {
        if (block.given.size() == most) refuse("a block of {} has room for {} numbers here.", recipe.baseName(), most);
        block.given.push_back(static_cast<float>(roundTo(parseNumber(word), kFloat32)));
        if (!std::isfinite(block.given.back()))
            refuse("{} is not a finite float32, so it has no say in a scale.", word);
    }
    if (block.given.empty()) refuse("give some numbers, with spaces between them.");

    quantization.hadamard = false;
    FakeQuantized result = fakeQuantize(block.given, {1, std::ssize(block.given), 1}, quantization);
    std::tie(block.stored, block.scale, block.flushed, block.saturated) =
        std::tuple(std::move(result.values), result.scales.front(), result.flushed, result.saturated);
    return block;
}

double QuantizedBlock::relativeError() const {
    double errors = 0, values = 0;
    for (size_t i = 0; i < given.size(); ++i) {
        errors = std::hypot(errors, double{stored[i]} - given[i]);
        values = std::hypot(values, given[i]);
    }
    return values == 0 ? 0 : errors / values;
}

std::string QuantizedBlock::describeScale() const {
    return quantization.scaleFormat == Quantization::ScaleFormat::E8m0 ? fmt::format("2^{}", std::ilogb(scale))
                                                                       : fmt::format("{:.4g}", scale);
}

}  // namespace mantissa
