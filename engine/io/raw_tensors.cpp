#include "engine/io/raw_tensors.h"

#include <zlib.h>
#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/numerics/rounding.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

template <class Integer>
Array::Values integersFrom(std::span<const std::byte> bytes) {
    std::vector<Integer> given(bytes.size() / sizeof(Integer));
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(given.data()));
    if (std::ranges::all_of(given, [](Integer value) { return std::in_range<int32_t>(value); }))
        return std::vector<int32_t>(given.begin(), given.end());
    return std::vector<double>(given.begin(), given.end());
}

template <class Number>
void appendAs(double value, std::string& bytes) {
    const auto number = static_cast<Number>(std::is_integral_v<Number> ? std::clamp(value, -0x1p62, 0x1p62) : value);
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

struct RawDtype {
    size_t bytes;
    std::optional<ElementType> element;  // Empty for a type that no Array holds.
    Array::Values (*convert)(std::span<const std::byte>);
    void (*append)(double, std::string&);
};

const RawDtype& rawDtype(const std::string& name) {
    static const std::map<std::string, RawDtype> dtypes{
        {"F64", {8, ElementType::Float64, nullptr, appendAs<double>}},
        {"F32", {4, ElementType::Float32, nullptr, appendAs<float>}},
        {"F16",
         {2, ElementType::Float16, nullptr,
          [](double value, std::string& bytes) {
              appendAs<uint16_t>(packFloat16(static_cast<float>(roundTo(value, kFloat16))), bytes);
          }}},
        {"BF16",
         {2, ElementType::Bfloat16, nullptr,
          [](double value, std::string& bytes) {
              appendAs<uint16_t>(packBfloat16(static_cast<float>(roundTo(value, kBfloat16))), bytes);
          }}},
        {"I64", {8, {}, integersFrom<int64_t>, appendAs<int64_t>}},
        {"I32", {4, ElementType::Int32, nullptr, appendAs<int32_t>}},
        {"I16", {2, {}, integersFrom<int16_t>, appendAs<int16_t>}},
        {"I8", {1, {}, integersFrom<int8_t>, appendAs<int8_t>}},
        {"U64", {8, {}, integersFrom<uint64_t>, appendAs<uint64_t>}},
        {"U32", {4, {}, integersFrom<uint32_t>, appendAs<uint32_t>}},
        {"U16", {2, {}, integersFrom<uint16_t>, appendAs<uint16_t>}},
        {"U8", {1, ElementType::Uint8, nullptr, appendAs<uint8_t>}},
        {"BOOL", {1, ElementType::Uint8, nullptr, appendAs<uint8_t>}}};
    const auto found = dtypes.find(name);
    if (found == dtypes.end()) refuse("its dtype {} is not supported. Convert it to float32.", name);
    return found->second;
}

constexpr size_t kRawChunkBytes = size_t{1} << 18U;

uint32_t crcOf(const OpenFile& file, const ZipReader::Location& entry) {
    std::vector<std::byte> chunk(std::min<uint64_t>(kRawChunkBytes, entry.size));
    uLong crc = 0;
    for (uint64_t done = 0; done < entry.size; done += chunk.size()) {
        const std::span part = std::span(chunk).first(std::min<uint64_t>(chunk.size(), entry.size - done));
        file.read(entry.offset + done, part);
        crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
    }
    return crc;
}

}  // namespace

RawBytes RawBytes::ofEntry(const ZipReader& archive, const std::shared_ptr<const OpenFile>& file,
                           const std::string& name, uint64_t limit) {
    if (const std::optional<ZipReader::Location> entry = archive.locate(name)) {
        if (entry->offset > file->size() || entry->size > file->size() - entry->offset)
            refuse("the file is cut off. Copy or save it again.");
        const auto verify = [file, name, at = *entry, isVerified = std::make_shared<std::atomic<bool>>()] {
            if (!*isVerified && crcOf(*file, at) != at.crc)
                refuse("{}: {} is damaged, as its checksum is wrong. Copy or save the file again.", file->name(), name);
            *isVerified = true;
        };
        return {file, entry->offset, entry->size, verify};
    }
    const auto unpacked = std::make_shared<OpenFile>();
    const ReadBytes read = archive.stream(name);
    std::vector<char> chunk(kRawChunkBytes);
    while (const size_t count = read(chunk)) {
        unpacked->append(std::as_bytes(std::span(chunk).first(count)));
        if (unpacked->size() > limit)
            refuse("it unpacks to far more than its tensor. Save the file without compression.");
    }
    return {unpacked, 0, unpacked->size()};
}

size_t bytesOfDtype(const std::string& dtype) {
    return rawDtype(dtype).bytes;
}

Array readRawTensor(const RawBytes& bytes, const std::string& dtype, const Shape& shape) {
    constexpr int64_t kFewestLeftInFile = 1 << 14;
    requireWithinLimits(shape);
    const RawDtype& type = rawDtype(dtype);
    const int64_t count = elementCount(shape);
    if (count * type.bytes > bytes.size)
        refuse("it is {}, but the file has only {} bytes for it.", describe(shape), bytes.size);
    if (type.element && count >= kFewestLeftInFile && dtype.find('F') != std::string::npos)
        return {shape, FileElements{bytes.file, bytes.offset, count, *type.element, bytes.verify}};
    if (bytes.verify) bytes.verify();
    std::vector<std::byte> all(count * type.bytes);
    bytes.file->read(bytes.offset, all);
    return {shape, type.element ? valuesFromBytes(*type.element, all) : type.convert(all)};
}

void writeRawTensor(const Array& array, const std::string& dtype, const WriteBytes& write) {
    const RawDtype& type = rawDtype(dtype);
    if (type.element == heldTypeOf(array.values))
        return forEachPartAsBytes(array.values, [&](std::span<const std::byte> part) {
            write({reinterpret_cast<const char*>(part.data()), part.size()});
        });
    forEachPart(array.values, [&](const Array::Values& part) {
        std::string bytes;
        visitValues(
            [&](const auto& values) {
                for (const double value : values) type.append(value, bytes);
            },
            part);
        write(bytes);
    });
}

}  // namespace mantissa
