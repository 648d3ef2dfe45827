#include "engine/ops/upload_download.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace mantissa {
namespace {

constexpr size_t kChunkElements = 2048;

template <class Stored, class Given, class Convert>
void uploadAs(const std::vector<Given>& values, Buffer& buffer, size_t offset, Convert convert) {
    std::array<Stored, kChunkElements> chunk{};
    for (size_t done = 0; done < values.size(); done += chunk.size()) {
        const size_t count = std::min(chunk.size(), values.size() - done);
        std::transform(values.data() + done, values.data() + done + count, chunk.data(), convert);
        buffer.write(offset + done * sizeof(Stored), std::as_bytes(std::span(chunk.data(), count)));
    }
}

template <class Given>
void uploadValues(const std::vector<Given>& values, const TensorType& type, Buffer& buffer, size_t offset) {
    if (std::is_same_v<Given, float> && type.storage == Storage::Float32 && type.format == kFloat32)
        return buffer.write(offset, std::as_bytes(std::span(values)));
    const auto rounded = [&](Given value) { return static_cast<float>(roundTo(value, type.format)); };
    switch (type.storage) {
        case Storage::Float64: return uploadAs<double>(values, buffer, offset, [](Given v) { return double(v); });
        case Storage::Int32: return uploadAs<int32_t>(values, buffer, offset, [](Given v) { return int32_t(v); });
        case Storage::Bfloat16:
            return uploadAs<uint16_t>(values, buffer, offset, [&](Given v) { return packBfloat16(rounded(v)); });
        case Storage::Float16:
            return uploadAs<uint16_t>(values, buffer, offset, [&](Given v) { return packFloat16(rounded(v)); });
        case Storage::Float32:
            if (type.format != kFloat32) return uploadAs<float>(values, buffer, offset, rounded);
            return uploadAs<float>(values, buffer, offset, [](Given v) { return float(v); });
    }
}

template <class Stored>
std::vector<Stored> readAll(const TensorType& type, const Readable& buffer, size_t offset) {
    std::vector<Stored> values(static_cast<size_t>(type.size()));
    buffer.read(offset, std::as_writable_bytes(std::span(values)));
    return values;
}

}  // namespace

void upload(const Array& array, const TensorType& type, Buffer& buffer, size_t offset) {
    if (array.size() != type.size()) throw std::logic_error("an array does not fit its tensor");
    forEachPart(array.values, [&](const Array::Values& part) {
        visitValues(
            [&](const auto& values) {
                uploadValues(values, type, buffer, offset);
                offset += values.size() * bytesPerElement(type.storage);
            },
            part);
    });
}

Array download(const TensorType& type, const Readable& buffer, size_t offset) {
    switch (type.storage) {
        case Storage::Float64: return {type.shape, readAll<double>(type, buffer, offset)};
        case Storage::Float32: return {type.shape, readAll<float>(type, buffer, offset)};
        case Storage::Int32: return {type.shape, readAll<int32_t>(type, buffer, offset)};
        case Storage::Bfloat16:
        case Storage::Float16: break;
    }
    const auto packed = readAll<uint16_t>(type, buffer, offset);
    std::vector<float> values(packed.size());
    if (type.storage == Storage::Float16) {
        std::ranges::transform(packed, values.begin(), [](uint16_t bits) { return widenFloat16(bits); });
    } else {
        std::ranges::transform(packed, values.begin(), [](uint16_t bits) { return widenBfloat16(bits); });
    }
    return {type.shape, std::move(values)};
}

}  // namespace mantissa
