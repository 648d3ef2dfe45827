#pragma once

// HDF5 files in memory. Paths begin with a slash. Each function throws InputError.

#include <set>
#include <string_view>

#include "engine/ops/array.h"

namespace mantissa {

struct Hdf5Contents {
    std::set<std::string> groups{};
    /// Doubles stay doubles, other reals become floats, and whole numbers int32.
    std::map<std::string, Array> arrays{};
    /// The groups' attributes that are text, by "GROUP@NAME". The root's are "@NAME".
    std::map<std::string, std::vector<std::string>> texts{};
    /// Why a dataset or a link was not read.
    std::map<std::string, std::string> faults{};

    const Array& array(const std::string& path) const;
};

/// Whether the first few kilobytes of a file are those of HDF5.
bool isHdf5(std::string_view start);

/// The library trusts a file's bytes, so it reads them in a child process, within limits of time and memory. Like
/// Keras, this follows nothing that could lead to another file.
Hdf5Contents readHdf5(std::string_view image);

/// Of the groups and the arrays.
std::string hdf5Image(const Hdf5Contents& contents);

}  // namespace mantissa
