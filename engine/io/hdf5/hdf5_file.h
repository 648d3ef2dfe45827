#pragma once

// Reads and writes HDF5 files that are held in memory. An object's path begins with a slash. Each function throws
// InputError.

#include <set>
#include <string_view>

#include "engine/ops/array.h"

namespace mantissa {

struct Hdf5Contents {
    std::set<std::string> groups{};
    /// The datasets, by path. float64 stays float64, other floating-point types become float32, and integers become
    /// int32.
    std::map<std::string, Array> arrays{};
    /// The groups' string attributes, by "GROUP@NAME". The root's are "@NAME".
    std::map<std::string, std::vector<std::string>> attributes{};
    /// For each dataset or link that was not read, the reason.
    std::map<std::string, std::string> errors{};

    /// Returns the dataset at `path`, or throws an InputError that says why there is none.
    const Array& array(const std::string& path) const;
};

/// Whether the first few kilobytes of a file are those of HDF5.
bool isHdf5(std::string_view start);

/// Parses the bytes of an HDF5 file. libhdf5 trusts its input, so it runs in a child process with limits on time and
/// memory. Like Keras, this follows no link or external storage that could lead to another file.
Hdf5Contents readHdf5(std::string_view image);

/// Returns the bytes of an HDF5 file with these groups and arrays. Attributes are not written.
std::string hdf5Image(const Hdf5Contents& contents);

}  // namespace mantissa
