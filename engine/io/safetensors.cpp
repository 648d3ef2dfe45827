#include "engine/io/safetensors.h"

#include <algorithm>

#include "engine/io/json.h"
#include "engine/io/raw_tensors.h"
#include "engine/support/error.h"

namespace mantissa {

std::vector<NamedArray> loadSafetensors(const Path& path, const std::function<bool(const std::string&)>& wanted) {
    requireReadableFile(path);
    const auto file = std::make_shared<const OpenFile>(path);
    uint64_t length = 0;
    if (file->size() > sizeof(length)) file->read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length == 0 || length > kMaxJsonBytes) refuse("this is not a safetensors file, or its header is damaged.");
    if (length > file->size() - sizeof(length)) refuse("the file is cut off. Copy or save it again.");
    std::string json(length, '\0');
    file->read(sizeof(length), std::as_writable_bytes(std::span(json)));
    const Value header = parseJson(json);
    const uint64_t start = sizeof(length) + length;

    std::vector<NamedArray> arrays;
    uint64_t unclaimed = file->size() - start;  // Tensors may not overlap, so that a small file cannot fill the memory.
    for (const auto& entry : JsonCursor(header).members()) {
        const JsonCursor& tensor = entry.second;
        if (entry.first == "__metadata__" || (wanted && !wanted(entry.first))) continue;
        within(fmt::format("tensor '{}'", entry.first), [&] {
            Shape shape;
            for (const JsonCursor& size : tensor["shape"].items()) shape.push_back(size.integer(0, kMaxElements));
            requireWithinLimits(shape);
            const std::vector<JsonCursor> ends = tensor["data_offsets"].items();
            if (ends.size() != 2) tensor["data_offsets"].refuseAsNot("[begin, end]");
            constexpr int64_t kMaxOffset = int64_t{1} << 53;
            const uint64_t begin = ends[0].integer(0, kMaxOffset), end = ends[1].integer(0, kMaxOffset);
            const std::string dtype = tensor["dtype"].string();
            if (end - begin != elementCount(shape) * bytesOfDtype(dtype))
                refuse("its offsets do not suit its shape of {}.", describe(shape));
            if (start + end > file->size() || end - begin > unclaimed)
                refuse("the file is cut off. Copy or save it again.");
            unclaimed -= end - begin;
            arrays.push_back({entry.first, readRawTensor({file, start + begin, end - begin}, dtype, shape)});
        });
    }
    return arrays;
}

void writeSafetensors(std::vector<SafetensorsEntry> entries, const WriteBytes& write) {
    // With the widest elements first, every tensor is aligned.
    std::ranges::stable_sort(entries, std::greater(),
                             [](const SafetensorsEntry& entry) { return bytesOfDtype(entry.dtype); });
    JsonFields fields{{"__metadata__", Config{{"format", "pt"}, {"written_by", "Mantissa"}}}};
    for (int64_t offset = 0; const auto& [name, dtype, array] : entries) {
        const int64_t begin = std::exchange(offset, offset + array->size() * static_cast<int64_t>(bytesOfDtype(dtype)));
        fields.emplace_back(name, Config{{"dtype", dtype},
                                         {"shape", Value::List(array->shape.begin(), array->shape.end())},
                                         {"data_offsets", Value::List{begin, offset}}});
    }
    constexpr size_t kAlignment = 64;
    std::string header = jsonLine(fields);
    header.append(kAlignment - (sizeof(uint64_t) + header.size()) % kAlignment, ' ');
    const uint64_t length = header.size();
    write({reinterpret_cast<const char*>(&length), sizeof(length)});
    write(header);
    for (const SafetensorsEntry& entry : entries) writeRawTensor(*entry.array, entry.dtype, write);
}

}  // namespace mantissa
