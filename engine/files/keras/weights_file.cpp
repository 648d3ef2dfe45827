#include "engine/files/keras/weights_file.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "engine/numerics/rounding.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using Handle = std::shared_ptr<const hid_t>;

void check(int64_t status) {
    if (status < 0) refuse("the weights are damaged or cut off. Save the model again.");
}

Handle own(hid_t id) {
    check(id);
    return {new hid_t(id), [](const hid_t* held) {
                H5Idec_ref(*held);
                delete held;
            }};
}

std::mutex& libraryMutex() {
    static std::mutex mutex;
    return mutex;
}

Handle openDataset(hid_t file, const std::string& key) {
    std::string reached;
    for (const auto& part : std::filesystem::path(key).relative_path()) {
        reached += "/" + part.string();
        if (H5Lexists(file, reached.c_str(), H5P_DEFAULT) <= 0) refuse("it is missing: there is no ", key, ".");
        H5L_info_t link{};
        check(H5Lget_info(file, reached.c_str(), &link, H5P_DEFAULT));
        if (link.type != H5L_TYPE_HARD) refuse(reached, " is a link, which a Keras model may not hold.");
    }
    Handle dataset = own(H5Dopen2(file, key.c_str(), H5P_DEFAULT));
    const Handle creation = own(H5Dget_create_plist(*dataset));
    if (H5Pget_layout(*creation) == H5D_VIRTUAL || H5Pget_external_count(*creation) != 0) {
        refuse("it is kept in another file, which a Keras model may not do.");
    }
    return dataset;
}

Shape shapeOf(hid_t dataset) {
    const Handle space = own(H5Dget_space(dataset));
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank = H5Sget_simple_extent_dims(*space, sizes.data(), nullptr);
    check(rank);
    return {sizes.begin(), sizes.begin() + rank};
}

template <class T>
std::vector<T> readAs(hid_t dataset, hid_t type, const Shape& shape) {
    std::vector<T> values(elementCount(shape));
    check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
    return values;
}

}  // namespace

WeightsFile::WeightsFile(std::string_view image) : library_(libraryMutex()) {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    const Handle access = own(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_fapl_core(*access, 1, false));
    check(H5Pset_file_image(*access, const_cast<char*>(image.data()), image.size()));  // It is copied, not changed.
    // The library refuses an image whose name is that of a real file, which this one cannot be.
    file_ = own(H5Fopen("/dev/null/weights", H5F_ACC_RDONLY, *access));
}

Array WeightsFile::read(const std::string& key, const Shape& shape, bool isCount) const {
    const Handle dataset = openDataset(*file_, key);
    if (const Shape saved = shapeOf(*dataset); saved != shape) {
        refuse("it was saved as ", describe(saved), ", but the layer needs ", describe(shape), ".");
    }
    const Handle type = own(H5Dget_type(*dataset));
    const H5T_class_t kind = H5Tget_class(*type);
    const size_t bytes = H5Tget_size(*type);
    if (kind == H5T_OPAQUE && bytes == 2) {  // Keras's bfloat16.
        std::vector<float> values(elementCount(shape));
        std::ranges::transform(readAs<uint16_t>(*dataset, *type, shape), values.begin(), widenBfloat16);
        return {shape, std::move(values)};
    }
    if (kind == H5T_INTEGER && isCount) return {shape, readAs<int32_t>(*dataset, H5T_NATIVE_INT32, shape)};
    if (kind != H5T_FLOAT) refuse("it is not floating-point. Quantised models are not supported.");
    if (bytes == sizeof(double)) return {shape, readAs<double>(*dataset, H5T_NATIVE_DOUBLE, shape)};
    return {shape, readAs<float>(*dataset, H5T_NATIVE_FLOAT, shape)};
}

}  // namespace mantissa
