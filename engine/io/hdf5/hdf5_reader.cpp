// A child process walks the file and pipes one record for each object to the parent, which checks every size in them.

#include <algorithm>
#include <array>

#include "engine/io/child_process.h"
#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/hdf5/hdf5_handle.h"
#include "engine/numerics/rounding.h"

namespace mantissa {
namespace {

constexpr size_t kMiB = size_t{1} << 20U;

enum class Record : uint8_t { Group, Text, Error, Floats, Doubles, Integers, End };

/// Returns the most bytes that a file of this size may decompress to. A dataset can claim any size without storing a
/// byte.
size_t budgetFor(std::string_view image) {
    return 32 * kMiB + 16 * image.size();
}

/// Runs in the child. It reads the file with libhdf5, and sends each record as a type, a path and a payload.
class Hdf5Sender {
public:
    Hdf5Sender(const WriteBytes& write, size_t budget) : write_(write), bytesLeft_(budget) {}

    void run(std::string_view image) {
        checkHdf5(H5PLset_loading_state(0));  // Otherwise a file could make libhdf5 load a filter plug-in.
        const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
        checkHdf5(H5Pset_fapl_core(*access, 1, false));
        checkHdf5(H5Pset_file_image(*access, const_cast<char*>(image.data()), image.size()));  // This copies it.
        const Hdf5Handle file(H5Fopen(kHdf5ImageName, H5F_ACC_RDONLY, *access));
        using Links = std::vector<std::pair<std::string, bool>>;
        Links links;
        const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* found) {
            static_cast<Links*>(found)->emplace_back(std::string("/") + name, link->type == H5L_TYPE_HARD);
            return herr_t{0};
        };
        checkHdf5(H5Lvisit(*file, H5_INDEX_NAME, H5_ITER_NATIVE, collect, &links));
        sendAttributes(*file, "");
        for (const auto& link : links) {
            const auto error = whyRefused([&] {
                if (!link.second) refuse("{} is a link, which a Keras model may not hold.", link.first);
                sendObject(*file, link.first);
            });
            if (!error) continue;
            begin(Record::Error, link.first);
            send(std::span(*error));
        }
        begin(Record::End, "");
    }

private:
    template <class T>
    void send(std::span<const T> values) {
        const uint64_t count = values.size();
        write_({reinterpret_cast<const char*>(&count), sizeof count});
        write_({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    }

    void begin(Record record, const std::string& path) {
        write_({reinterpret_cast<const char*>(&record), 1});
        send(std::span(path));
    }

    void sendObject(hid_t file, const std::string& path) {
        const Hdf5Handle object(H5Oopen(file, path.c_str(), H5P_DEFAULT));
        if (H5Iget_type(*object) == H5I_DATASET) return sendDataset(*object, path);
        begin(Record::Group, path);
        sendAttributes(*object, path);
    }

    void sendAttributes(hid_t group, const std::string& path) {
        std::vector<std::string> names;
        const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* found) {
            static_cast<std::vector<std::string>*>(found)->emplace_back(name);
            return herr_t{0};
        };
        checkHdf5(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names));
        for (const std::string& name : names) {
            const Hdf5Handle attribute(H5Aopen(group, name.c_str(), H5P_DEFAULT));
            for (const std::string& text : readStrings(*attribute)) {
                begin(Record::Text, fmt::format("{}@{}", path, name));
                send(std::span(text));
            }
        }
    }

    std::vector<std::string> readStrings(hid_t attribute) {
        const Hdf5Handle type(H5Aget_type(attribute)), space(H5Aget_space(attribute));
        if (H5Tget_class(*type) != H5T_STRING) return {};
        const size_t count = elementCount(shapeOf(*space)), width = H5Tget_size(*type);
        chargeBudget(count, width + sizeof(std::string));
        std::vector<std::string> texts(count);
        if (count == 0) return texts;
        if (H5Tis_variable_str(*type) > 0) {
            std::vector<char*> pointers(count);  // The end of the process frees them.
            checkHdf5(H5Aread(attribute, *type, static_cast<void*>(pointers.data())));
            for (size_t i = 0; i < count; ++i) texts[i] = pointers[i] == nullptr ? "" : pointers[i];
            return texts;
        }
        std::string all(count * width, '\0');
        checkHdf5(H5Aread(attribute, *type, all.data()));
        for (size_t i = 0; i < count; ++i) {
            texts[i] = all.substr(i * width, width);
            texts[i].resize(std::min(width, texts[i].find('\0')));
        }
        return texts;
    }

    static Shape shapeOf(hid_t space) {
        std::array<hsize_t, H5S_MAX_RANK> sizes{};
        const int rank = H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
        checkHdf5(rank);
        Shape shape(sizes.begin(), sizes.begin() + rank);
        requireWithinLimits(shape);
        return shape;
    }

    /// Takes `count` values out of the byte budget, and refuses the dataset if they exceed it.
    void chargeBudget(size_t count, size_t bytesEach) {
        if (count > bytesLeft_ / bytesEach) refuse("it claims {} values, which is more than the file can hold.", count);
        bytesLeft_ -= count * bytesEach;
    }

    template <class T>
    std::vector<T> readDataset(hid_t dataset, hid_t type, const Shape& shape) {
        chargeBudget(elementCount(shape), std::max(sizeof(T), sizeof(float)));
        std::vector<T> values(elementCount(shape));
        if (!values.empty()) checkHdf5(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
        return values;
    }

    void sendDataset(hid_t dataset, const std::string& path) {
        const Hdf5Handle creation(H5Dget_create_plist(dataset));
        if (H5Pget_layout(*creation) == H5D_VIRTUAL || H5Pget_external_count(*creation) != 0)
            refuse("it is kept in another file, which a Keras model may not do.");
        const Hdf5Handle space(H5Dget_space(dataset)), type(H5Dget_type(dataset));
        const Shape shape = shapeOf(*space);
        const auto sendAs = [&](Record record, const auto& values) {
            begin(record, path);
            send(std::span(shape));
            send(std::span(values));
        };
        const H5T_class_t kind = H5Tget_class(*type);
        const size_t bytes = H5Tget_size(*type);
        if (kind == H5T_OPAQUE && bytes == 2) {  // Keras's bfloat16.
            const std::vector<uint16_t> bits = readDataset<uint16_t>(dataset, *type, shape);
            std::vector<float> values(bits.size());
            std::ranges::transform(bits, values.begin(), widenBfloat16);
            return sendAs(Record::Floats, values);
        }
        if (kind == H5T_INTEGER)
            return sendAs(Record::Integers, readDataset<int32_t>(dataset, H5T_NATIVE_INT32, shape));
        if (kind != H5T_FLOAT) refuse("it does not hold numbers.");
        if (bytes == sizeof(double))
            return sendAs(Record::Doubles, readDataset<double>(dataset, H5T_NATIVE_DOUBLE, shape));
        sendAs(Record::Floats, readDataset<float>(dataset, H5T_NATIVE_FLOAT, shape));
    }

    const WriteBytes& write_;
    size_t bytesLeft_;
};

/// Runs in the parent, and rebuilds the contents from the child's records.
class Hdf5Receiver {
public:
    Hdf5Receiver(const ReadBytes& read, size_t budget) : read_(read), bytesLeft_(budget) {}

    Hdf5Contents run() {
        for (Hdf5Contents contents;;) {
            Record record{};
            fill(&record, 1);
            const auto path = take<std::string>();
            switch (record) {
                case Record::Group: contents.groups.insert(path); break;
                case Record::Text: contents.attributes[path].push_back(take<std::string>()); break;
                case Record::Error: contents.errors[path] = take<std::string>(); break;
                case Record::Floats: contents.arrays[path] = takeArray<float>(); break;
                case Record::Doubles: contents.arrays[path] = takeArray<double>(); break;
                case Record::Integers: contents.arrays[path] = takeArray<int32_t>(); break;
                case Record::End: return contents;
                default: require(false);
            }
        }
    }

private:
    static void require(bool holds) { checkHdf5(holds ? 0 : -1); }

    void fill(void* destination, size_t bytes) {
        require(bytes <= bytesLeft_ && read_({static_cast<char*>(destination), bytes}) == bytes);
        bytesLeft_ -= bytes;
    }

    template <class Container>
    Container take() {
        constexpr size_t kElementBytes = sizeof(typename Container::value_type);
        uint64_t count = 0;
        fill(&count, sizeof count);
        require(count <= bytesLeft_ / kElementBytes);
        Container values(count, 0);
        fill(values.data(), count * kElementBytes);
        return values;
    }

    template <class T>
    Array takeArray() {
        auto shape = take<Shape>();
        requireWithinLimits(shape);
        auto values = take<std::vector<T>>();
        require(std::ssize(values) == elementCount(shape));
        return {std::move(shape), std::move(values)};
    }

    const ReadBytes& read_;
    size_t bytesLeft_;
};

}  // namespace

const Array& Hdf5Contents::array(const std::string& path) const {
    if (const auto found = arrays.find(path); found != arrays.end()) return found->second;
    for (const auto& [failed, why] : errors) {
        if (path == failed || path.starts_with(failed + '/')) throw InputError(why);
    }
    refuse("it is missing: there is no {}.", path);
}

bool isHdf5(std::string_view start) {
    constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
    constexpr size_t kMinUserBlock = 512;
    // A zip archive may hold an HDF5 file just where a user block would end.
    if (start.starts_with("PK\3\4")) return false;
    for (size_t offset = 0; offset < start.size(); offset = std::max(kMinUserBlock, 2 * offset)) {
        if (start.substr(offset).starts_with(kSignature)) return true;
    }
    return false;
}

Hdf5Contents readHdf5(std::string_view image) {
    const size_t budget = budgetFor(image);
    const ChildLimits limits{static_cast<unsigned>(2 + image.size() / (2 * kMiB)), 256 * kMiB + 3 * budget};
    const auto lock = lockHdf5();
    Hdf5Contents contents;
    runInChild(
        limits, [&](const WriteBytes& write) { Hdf5Sender(write, budget).run(image); },
        [&](const ReadBytes& read) { contents = Hdf5Receiver(read, 2 * budget).run(); });
    return contents;
}

}  // namespace mantissa
