#pragma once

#include "engine/data/data_files.h"
#include "engine/data/images/image_file.h"

namespace mantissa {

inline constexpr size_t kMaxImageFiles = 2'000'000;

struct ImageEntry {
    Path path;
    int32_t label;  // An index into the classes, or 0 where there are none.
    ImageHeader header{};
};

/// The images under a folder, in the order of their paths.
struct ImageFolder {
    std::vector<ImageEntry> training;
    std::vector<ImageEntry> validation;
    /// The names of the sub-folders that hold images. Empty if the images lie in the folder itself.
    std::vector<std::string> classes;
    /// Each file that was left out, and why.
    std::vector<std::string> notices;
};

/// A folder of `train` and `val` or `test` brings its own validation set. Throws an InputError that names the folder.
ImageFolder listImages(const DataSpec& spec, const Cancelled& cancelled = {});

/// The middle height and the middle width.
ImageHeader usualSize(const std::vector<ImageEntry>& images);

std::string describeLeftOut(const Path& path, const std::string& why);

/// Calls `work` with each index below `count`, on several threads.
void forEachInParallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace mantissa
