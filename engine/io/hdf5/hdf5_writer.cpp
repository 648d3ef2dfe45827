#include <array>

#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/hdf5/hdf5_handle.h"

namespace mantissa {

std::string hdf5Image(const Hdf5Contents& contents) {
    constexpr size_t kGrowthBytes = size_t{1} << 20U;
    const auto lock = lockHdf5();
    const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS)), linking(H5Pcreate(H5P_LINK_CREATE)),
        creation(H5Pcreate(H5P_DATASET_CREATE));
    checkHdf5(H5Pset_fapl_core(*access, kGrowthBytes, false));
    checkHdf5(H5Pset_create_intermediate_group(*linking, 1));
    checkHdf5(H5Pset_obj_track_times(*creation, false));
    const Hdf5Handle file(H5Fcreate(kHdf5ImageName, H5F_ACC_TRUNC, H5P_DEFAULT, *access));
    for (const std::string& path : contents.groups) {
        const Hdf5Handle group(H5Gcreate2(*file, path.c_str(), *linking, H5P_DEFAULT, H5P_DEFAULT));
    }
    // In the order of Array::Values.
    const std::array types{H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_INT32, H5T_NATIVE_UINT8};
    for (const auto& [path, array] : contents.arrays) {
        const std::vector<hsize_t> sizes(array.shape.begin(), array.shape.end());
        const Hdf5Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
        const hid_t type = types.at(static_cast<size_t>(heldTypeOf(array.values)));
        const Hdf5Handle dataset(H5Dcreate2(*file, path.c_str(), type, *space, *linking, *creation, H5P_DEFAULT));
        visitValues(
            [&](const auto& values) {
                checkHdf5(H5Dwrite(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
            },
            array.values);
    }
    checkHdf5(H5Fflush(*file, H5F_SCOPE_GLOBAL));
    const ssize_t size = H5Fget_file_image(*file, nullptr, 0);
    checkHdf5(size);
    std::string image(size, '\0');
    checkHdf5(H5Fget_file_image(*file, image.data(), image.size()));
    return image;
}

}  // namespace mantissa
