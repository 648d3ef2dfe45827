#include "engine/io/array_files.h"

#include <QFloat16>
#include <QRegularExpression>
#include <QtEndian>
#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>
#include <utility>

#include "engine/io/file_formats.h"
#include "engine/io/raw_tensors.h"
#include "engine/io/safetensors.h"
#include "engine/io/zip_archive.h"
#include "engine/support/error.h"
#include "engine/training/batches.h"

namespace mantissa {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";

std::string readExactly(const ReadBytes& read, size_t count) {
    std::string bytes(count, '\0');
    if (read(bytes) != count) refuse("the file is cut off. Copy or save it again.");
    return bytes;
}

/// Returns the capacity to reserve for `needed` values: `promised` divided by a power of four. The last growth then
/// lands exactly on `promised`, and copies only a quarter of it.
size_t capacityFor(size_t needed, size_t promised) {
    while (promised / 4 >= needed) promised /= 4;
    return promised;
}

/// Reads values of type `Stored` into an array of `Held`. It reads in chunks, so that a header that promises more than
/// the file holds causes no large allocation.
template <class Stored, class Held>
Array readValues(const ReadBytes& read, const Shape& shape, bool bigEndian) {
    constexpr size_t kChunk = size_t{1} << 16U;
    const auto count = static_cast<size_t>(elementCount(shape));
    std::vector<Held> values;
    while (values.size() < count) {
        const size_t done = values.size(), more = std::min(kChunk, count - done);
        std::string bytes = readExactly(read, more * sizeof(Stored));
        if (values.capacity() < done + more) values.reserve(capacityFor(done + more, count));
        values.resize(done + more);
        for (size_t i = 0; i < more; ++i) {
            char* const element = bytes.data() + i * sizeof(Stored);
            if (bigEndian) std::reverse(element, element + sizeof(Stored));
            // NOLINTNEXTLINE(bugprone-signed-char-misuse): NumPy's int8 is a signed number, not a character.
            values[done + i] = static_cast<Held>(qFromUnaligned<Stored>(element));
        }
    }
    return {shape, std::move(values)};
}

/// Reads values of a NumPy dtype. uint32 and 64-bit integers become doubles, which are exact up to 2^53.
Array readTyped(const ReadBytes& read, const Shape& shape, const std::string& type, bool bigEndian) {
    static const std::map<std::string, Array (*)(const ReadBytes&, const Shape&, bool)> readers{
        {"b1", readValues<uint8_t, uint8_t>},  {"u1", readValues<uint8_t, uint8_t>},
        {"i1", readValues<int8_t, int32_t>},   {"i2", readValues<int16_t, int32_t>},
        {"u2", readValues<uint16_t, int32_t>}, {"i4", readValues<int32_t, int32_t>},
        {"u4", readValues<uint32_t, double>},  {"i8", readValues<int64_t, double>},
        {"u8", readValues<uint64_t, double>},  {"f2", readValues<qfloat16, float>},
        {"f4", readValues<float, float>},      {"f8", readValues<double, double>}};
    const auto reader = readers.find(type);
    if (reader == readers.end()) {
        const bool isText = type.starts_with('U') || type.starts_with('S');
        refuse("its dtype '{}' is not a plain number. {}", type,
               isText ? "Number its words with np.unique(..., return_inverse=True)[1]."
                      : "Save it with .astype('float32').");
    }
    requireWithinLimits(shape);
    return reader->second(read, shape, bigEndian);
}

void fromColumnMajor(Array& array) {
    Shape strides(array.shape.size());
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = elementCount(array.shape, 0, axis);
    visitValues(
        [&](auto& values) {
            const auto columns = values;
            for (int64_t i = 0; i < std::ssize(values); ++i)
                values[i] = columns[stridedOffset(i, array.shape, strides)];
        },
        array.values);
}

/// Reads an .npy header, whose first four bytes the caller has consumed.
ArrayHeader readNpyHeader(const ReadBytes& read) {
    constexpr size_t kMaxHeaderBytes = 1 << 16;
    const char major = readExactly(read, 4)[2];
    const std::string lengthBytes = readExactly(read, major == 1 ? 2 : 4).append(2, '\0');
    const auto length = qFromLittleEndian<uint32_t>(lengthBytes.data());
    if (length > kMaxHeaderBytes) refuse("its header is damaged.");
    const QString header = QString::fromStdString(readExactly(read, length));
    const auto find = [&](const char* pattern) { return QRegularExpression(pattern).match(header); };
    const auto type = find(R"('descr': *'([<>|=]?)([^']*)')"), sizes = find(R"('shape': *\(([0-9, L]*)\))");
    if (!sizes.hasMatch()) refuse("its header is damaged.");
    if (!type.hasMatch()) refuse("it holds records with named fields. Save plain numbers.");

    Shape shape;
    for (const QString& size : sizes.captured(1).split(QRegularExpression("[, L]"), Qt::SkipEmptyParts)) {
        bool fits = false;
        shape.push_back(size.toLongLong(&fits));
        if (!fits) refuse("its header is damaged.");
    }
    return {shape, type.captured(2).toStdString(), type.captured(1) == ">", find("'fortran_order': *True").hasMatch()};
}

ArrayHeader readArrayHeader(const ReadBytes& read) {
    static const std::map<char, std::string> idxTypes{{0x08, "u1"}, {0x09, "i1"}, {0x0B, "i2"},
                                                      {0x0C, "i4"}, {0x0D, "f4"}, {0x0E, "f8"}};
    const std::string magic = readExactly(read, 4);
    if (kNpyMagic.starts_with(magic)) return readNpyHeader(read);
    if (magic[0] != 0 || magic[1] != 0 || !idxTypes.contains(magic[2])) {
        refuse(
            "this is not data that Mantissa reads. Give a .csv, .tsv, .txt, .npz, .safetensors, .npy or IDX file, or a "
            "folder of images. For text under another name, set the task.");
    }
    Shape shape(static_cast<unsigned char>(magic[3]));
    for (int64_t& size : shape) size = qFromBigEndian<uint32_t>(readExactly(read, 4).data());
    return {shape, idxTypes.at(magic[2]), true};
}

/// Refuses a file with bytes after its values. Reaching the end also makes libzip check an entry's checksum.
void requireEnd(const ReadBytes& read, const Shape& shape) {
    std::array<char, 1> extra{};
    if (read(extra) != 0) refuse("it holds more values than its header's shape of {}.", describe(shape));
}

Array readWhole(const ReadBytes& read, const ArrayHeader& header) {
    Array array = readTyped(read, header.shape, header.dtype, header.isBigEndian);
    requireEnd(read, header.shape);
    if (header.isColumnMajor) fromColumnMajor(array);
    return array;
}

Array readArray(const ReadBytes& read) {
    return readWhole(read, readArrayHeader(read));
}

}  // namespace

std::string npyHeader(const Shape& shape, const Array::Values& values) {
    constexpr std::array kTypes{"<f4", "<f8", "<i4", "|u1"};  // In the order of Array::Values.
    constexpr size_t kPreamble = 10, kAlignment = 64, kRowCountWidth = 21;
    std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                    kTypes.at(static_cast<size_t>(heldTypeOf(values))), joined(shape), shape.size() == 1 ? "," : "");
    if (!shape.empty()) header.append(kRowCountWidth - std::to_string(shape.front()).size(), ' ');
    header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ') += '\n';
    return std::string(kNpyMagic) + std::string{1, 0, char(header.size() % 256), char(header.size() / 256)} + header;
}

std::string_view rawBytesOf(const Array& array) {
    return visitValues(
        [](const auto& values) {
            return std::string_view(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
        },
        array.values);
}

Array loadArray(const Path& path) {
    return within(path.string(), [&] { return readArray(streamFile(path)); });
}

ArrayReader::ArrayReader(const Path& path, const std::optional<std::string>& name)
    : context_(name ? fmt::format("{}: array '{}'", path.string(), *name) : path.string()) {
    if (name && hasExtensionOf(FileKind::Safetensors, path)) {
        whole_ = loadArrayArchive(path, [&](const std::string& other) { return other == *name; }).at(0).array;
        header_.shape = whole_->shape;
        return;
    }
    within(context_, [&] {
        read_ = name ? ZipReader(path, "a NumPy .npz file").stream(*name + ".npy") : streamFile(path);
        header_ = readArrayHeader(read_);
        if (header_.isColumnMajor) whole_ = readWhole(read_, header_);
        if (!header_.shape.empty()) requireWithinLimits(withBatch(1, withoutBatch(header_.shape)));
    });
}

Array ArrayReader::next(int64_t rows) {
    const int64_t first = std::exchange(rowsRead_, rowsRead_ + rows);
    if (whole_) {
        std::vector<int64_t> indices(rows);
        std::iota(indices.begin(), indices.end(), first);
        return selectRows(*whole_, indices);
    }
    return within(context_, [&] {
        Array part = readTyped(read_, withBatch(rows, withoutBatch(header_.shape)), header_.dtype, header_.isBigEndian);
        if (rowsRead_ == header_.shape.front()) requireEnd(read_, header_.shape);
        return part;
    });
}

std::vector<NamedArray> loadNpz(const Path& path, const std::function<bool(const std::string&)>& wanted) {
    return within(path.string(), [&] {
        constexpr std::string_view kSuffix = ".npy";
        const ZipReader archive(path, "a NumPy .npz file");
        const std::vector<std::string> entries = archive.names();
        std::vector<NamedArray> arrays;
        bool holdsArrays = false;
        for (const std::string& entry : entries) {
            if (!entry.ends_with(kSuffix) || entry.starts_with("__MACOSX/")) continue;
            const std::string name = entry.substr(0, entry.size() - kSuffix.size());
            holdsArrays = true;
            if (wanted && !wanted(name)) continue;
            arrays.push_back(
                {name, within(fmt::format("array '{}'", name), [&] { return readArray(archive.stream(entry)); })});
        }
        if (!holdsArrays && !entries.empty()) refuse("this archive holds no NumPy arrays. Save it with numpy.savez.");
        return arrays;
    });
}

std::vector<NamedArray> mapNpz(const Path& path) {
    std::map<std::string, Array> mapped;
    std::vector<NamedArray> arrays;
    within(path.string(), [&] {
        const ZipReader archive(path, "a NumPy .npz file");
        const auto file = std::make_shared<const OpenFile>(path);
        for (const std::string& entry : archive.names()) {
            if (file->size() <= kMaxBytesInMemory || !entry.ends_with(".npy") || !archive.locate(entry)) continue;
            size_t headerBytes = 0;
            const ArrayHeader header = readArrayHeader([&, read = archive.stream(entry)](std::span<char> bytes) {
                headerBytes += bytes.size();
                return read(bytes);
            });
            if (header.dtype != "f4" || header.isBigEndian || header.isColumnMajor) continue;
            RawBytes bytes = RawBytes::ofEntry(archive, file, entry, 0);
            bytes.offset += headerBytes;
            bytes.size -= headerBytes;
            mapped[Path(entry).replace_extension().string()] = readRawTensor(bytes, "F32", header.shape);
        }
    });
    arrays = loadNpz(path, [&](const std::string& name) { return !mapped.contains(name); });
    for (auto& [name, array] : mapped) arrays.push_back({name, std::move(array)});
    return arrays;
}

bool namesArrayArchive(const Path& path) {
    return hasExtensionOf(FileKind::Npz, path) || hasExtensionOf(FileKind::Safetensors, path);
}

std::vector<NamedArray> loadArrayArchive(const Path& path, const std::function<bool(const std::string&)>& wanted) {
    if (!hasExtensionOf(FileKind::Safetensors, path)) return loadNpz(path, wanted);
    const auto plainName = [](const std::string& name) {
        constexpr std::string_view kPrefix = "input.";
        return name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
    };
    return within(path.string(), [&] {
        std::vector<NamedArray> arrays =
            loadSafetensors(path, [&](const std::string& name) { return !wanted || wanted(plainName(name)); });
        for (std::set<std::string> names; auto& [name, array] : arrays) {
            name = plainName(name);
            if (!names.insert(name).second) refuse("it has both '{0}' and 'input.{0}'. Keep one.", name);
            array.values = inMemory(std::move(array.values));
        }
        return arrays;
    });
}

std::vector<std::string> arrayNamesIn(const Path& path) {
    std::vector<std::string> names;
    loadArrayArchive(path, [&](const std::string& name) {
        names.push_back(name);
        return false;
    });
    return names;
}

void saveNpz(const Path& path, const std::vector<NamedArray>& arrays, const std::string& comment) {
    std::vector<ZipEntry> entries;
    entries.reserve(arrays.size());
    for (const auto& [name, array] : arrays)
        entries.push_back({name + ".npy", npyHeader(array.shape, array.values), {}, &array.values});
    saveZip(path, entries, comment);
}

}  // namespace mantissa
