#pragma once

// Opens Keras's two file formats: the `.keras` zip archive, and the legacy HDF5 file with a whole model.

#include "engine/io/disk.h"
#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/keras/version.h"
#include "engine/model/config_value.h"

namespace mantissa {

/// The parsed contents of a file in either format.
struct KerasFile {
    KerasVersion version;
    Value model;     // The model's config.
    Value compiled;  // The arguments of compile(), or null.
    Hdf5Contents arrays;
    bool isArchive;
    Value metadata{};  // An archive's metadata.json.
    /// The text of each vocabulary.txt among an archive's assets, by its layer's group in the weights.
    std::map<std::string, std::string> vocabularies{};
};

/// Returns whether the file begins with HDF5's signature. Throws InputError if it cannot be read.
bool startsAsHdf5(const Path& path);

/// Tells the format by the file's content. Throws InputError.
KerasFile readKerasFile(const Path& path);

}  // namespace mantissa
