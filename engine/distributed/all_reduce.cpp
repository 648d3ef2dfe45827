#include "engine/distributed/all_reduce.h"

#include <algorithm>
#include <bit>
#include <iomanip>
#include <sstream>

#include "engine/numerics/rounding.h"

namespace mantissa {
namespace {

/// A wire format that sends values unchanged.
template <class Number>
struct PlainWire {
    using Value = Number;

    Number pack(Number value) const { return value; }
    Number unpack(Number value) const { return value; }
};

/// A wire format that sends floats as bfloat16 or float16.
template <bool IsBfloat16>
struct HalfWire {
    using Value = float;

    uint16_t pack(float value) const {
        const float rounded = rounder.nearest(value);
        return IsBfloat16 ? packBfloat16(rounded) : packFloat16(rounded);
    }
    float unpack(uint16_t bits) const { return IsBfloat16 ? widenBfloat16(bits) : widenFloat16(bits); }

    // It saturates, because the last bit of a mean, or a scale that is no power of two, can take a value out of range.
    FloatRounder rounder{IsBfloat16 ? kBfloat16 : kFloat16, {.saturates = true}};
};

/// An all-reduce in two parts: a reduce-scatter, done as an all-to-all and a local sum, and then an all-gather.
template <class Wire>
void allReduceMean(ProcessGroup& workers, const std::vector<Array*>& arrays, const std::vector<double>& weights,
                   double scale) {
    using Value = Wire::Value;
    const Wire wire;
    const auto factor = static_cast<Value>(scale);
    size_t total = 0;
    for (const Array* array : arrays) total += array->size();
    if (total == 0) return;
    const size_t chunkSize = (total + weights.size() - 1) / weights.size();
    std::vector<decltype(wire.pack(0))> sent(chunkSize * weights.size());
    auto next = sent.begin();
    for (const Array* array : arrays) {
        next = std::ranges::transform(std::get<std::vector<Value>>(array->values), next, [&](Value value) {
                   return wire.pack(value * factor);
               }).out;
    }
    workers.allToAll(std::as_writable_bytes(std::span(sent)));
    std::vector<Value> sums(chunkSize);
    for (size_t rank = 0; rank < weights.size(); ++rank) {
        const auto weight = static_cast<Value>(weights[rank]);
        for (size_t i = 0; i < chunkSize && weight > 0; ++i)
            sums[i] += weight * wire.unpack(sent[rank * chunkSize + i]);
    }
    std::ranges::transform(sums, sent.begin() + workers.rank() * chunkSize, [&](Value sum) { return wire.pack(sum); });
    workers.allGather(std::as_writable_bytes(std::span(sent)));
    next = sent.begin();
    for (Array* array : arrays) {
        for (Value& value : std::get<std::vector<Value>>(array->values)) value = wire.unpack(*next++) / factor;
    }
}

std::string serializeCause(const Cause& cause) {
    const auto& [kind, tensor, value, format, row, rank] = cause.finding;
    std::ostringstream encoded;
    const auto add = [&](const std::string& field) { encoded << std::quoted(field) << ' '; };
    for (const std::string& field : {cause.layer, kStepPasses.of(cause.pass), cause.message, kFindingKinds.of(kind),
                                     tensor, value ? std::to_string(std::bit_cast<int64_t>(*value)) : "",
                                     format ? format->name() : "", row ? std::to_string(*row) : ""})
        add(field);
    std::ranges::for_each(cause.poisoned, add);
    return encoded.str();
}

Cause parseCause(const std::string& encoded) {
    std::istringstream stream(encoded);
    std::vector<std::string> fields;
    for (std::string field; stream >> std::quoted(field);) fields.push_back(field);
    Cause cause{
        fields.at(0), kStepPasses.parse(fields.at(1)), fields.at(2), {kFindingKinds.parse(fields.at(3)), fields.at(4)}};
    if (!fields.at(5).empty()) cause.finding.value = std::bit_cast<double>(std::stoll(fields[5]));
    if (!fields.at(6).empty()) cause.finding.format = Format::parse(fields[6]);
    if (!fields.at(7).empty()) cause.finding.row = std::stoll(fields[7]);
    cause.poisoned.assign(fields.begin() + 8, fields.end());
    return cause;
}

}  // namespace

void averageOverWorkers(ProcessGroup& workers, std::vector<AllReduceTensor>& tensors,
                        const std::vector<double>& weights, double scale) {
    std::vector<Array*> doubles, floats, float16s, bfloat16s;
    for (auto& [array, narrow] : tensors) {
        (std::holds_alternative<std::vector<double>>(array.values) ? doubles
         : narrow && kFloat16.holds(*narrow)                       ? float16s
         : narrow && kBfloat16.holds(*narrow)                      ? bfloat16s
                                                                   : floats)
            .push_back(&array);
    }
    allReduceMean<PlainWire<double>>(workers, doubles, weights, 1);
    allReduceMean<PlainWire<float>>(workers, floats, weights, 1);
    allReduceMean<HalfWire<false>>(workers, float16s, weights, scale);
    allReduceMean<HalfWire<true>>(workers, bfloat16s, weights, scale);
}

std::optional<Cause> gatherFirstCause(ProcessGroup& workers, const std::optional<Cause>& own) {
    for (const std::string& encoded : workers.gather(own ? serializeCause(*own) : "")) {
        if (!encoded.empty()) return parseCause(encoded);
    }
    return std::nullopt;
}

}  // namespace mantissa
