#include "engine/ops/array.h"

#include <algorithm>
#include <cstring>

#include "engine/numerics/rounding.h"
#include "engine/ops/open_file.h"

namespace mantissa {
namespace {

template <class Number>
std::vector<Number> numbersFromBytes(std::span<const std::byte> bytes) {
    std::vector<Number> numbers(bytes.size() / sizeof(Number));
    std::ranges::copy(bytes.first(numbers.size() * sizeof(Number)), reinterpret_cast<std::byte*>(numbers.data()));
    return numbers;
}

template <class Widen>
std::vector<float> widenedFromBytes(std::span<const std::byte> bytes, const Widen& widen) {
    const std::vector<uint16_t> packed = numbersFromBytes<uint16_t>(bytes);
    std::vector<float> values(packed.size());
    std::ranges::transform(packed, values.begin(), widen);
    return values;
}

/// Reads at most `count` elements.
Array::Values readElements(const FileElements& elements, int64_t first, int64_t count) {
    const size_t width = bytesPerElement(elements.type);
    std::vector<std::byte> bytes(std::min(count, elements.count - first) * width);
    elements.file->read(elements.offset + first * width, bytes);
    return valuesFromBytes(elements.type, bytes);
}

}  // namespace

// Loops over elements go in order, so each thread keeps the last block that it read.
double FileElements::at(int64_t index) const {
    constexpr int64_t kBlock = 1024;
    thread_local std::tuple<uint64_t, uint64_t, int64_t, ElementType, int64_t> cachedKey;
    thread_local Array cached;
    if (const auto key = std::tuple(file->id(), offset, count, type, index / kBlock); key != cachedKey) {
        cached.values = readElements(*this, index - index % kBlock, kBlock);
        cachedKey = key;
    }
    return cached.at(index % kBlock);
}

ElementType heldTypeOf(const Array::Values& values) {
    const auto* const elements = std::get_if<FileElements>(&values);
    if (elements == nullptr) return static_cast<ElementType>(values.index());
    return bytesPerElement(elements->type) == 2 ? ElementType::Float32 : elements->type;
}

size_t heldBytesOf(const Array::Values& values) {
    const auto* const elements = std::get_if<FileElements>(&values);
    const size_t count =
        elements != nullptr ? elements->count : visitValues([](const auto& all) { return all.size(); }, values);
    return count * bytesPerElement(heldTypeOf(values));
}

Array::Values valuesFromBytes(ElementType type, std::span<const std::byte> bytes) {
    switch (type) {
        case ElementType::Float32: return numbersFromBytes<float>(bytes);
        case ElementType::Float64: return numbersFromBytes<double>(bytes);
        case ElementType::Int32: return numbersFromBytes<int32_t>(bytes);
        case ElementType::Float16: return widenedFromBytes(bytes, [](uint16_t bits) { return widenFloat16(bits); });
        case ElementType::Bfloat16: return widenedFromBytes(bytes, [](uint16_t bits) { return widenBfloat16(bits); });
        case ElementType::Uint8: break;
    }
    return numbersFromBytes<uint8_t>(bytes);
}

Array::Values inMemory(Array::Values values) {
    const auto* const elements = std::get_if<FileElements>(&values);
    if (elements == nullptr) return values;
    if (elements->verify) elements->verify();
    return readElements(*elements, 0, elements->count);
}

void forEachPart(const Array::Values& values, const std::function<void(const Array::Values&)>& use) {
    constexpr int64_t kPart = 1 << 14;
    const auto* const elements = std::get_if<FileElements>(&values);
    if (elements == nullptr) return use(values);
    if (elements->verify) elements->verify();
    for (int64_t first = 0; first < elements->count; first += kPart) use(readElements(*elements, first, kPart));
}

void forEachPartAsBytes(const Array::Values& values, const std::function<void(std::span<const std::byte>)>& use) {
    forEachPart(values, [&](const Array::Values& part) {
        visitValues([&](const auto& numbers) { use(std::as_bytes(std::span(numbers))); }, part);
    });
}

FileElements appendTo(const std::shared_ptr<OpenFile>& file, const Array::Values& values) {
    FileElements elements{file, file->size(), 0, heldTypeOf(values)};
    forEachPartAsBytes(values, [&](std::span<const std::byte> bytes) { file->append(bytes); });
    elements.count = static_cast<int64_t>((file->size() - elements.offset) / bytesPerElement(elements.type));
    return elements;
}

}  // namespace mantissa
