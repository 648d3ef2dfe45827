#pragma once

// Lists a folder of images with a sub-folder for each class, like torchvision's ImageFolder.

#include "engine/data/array_loader.h"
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
    /// The class names: first those that the spec's weights were trained on, then the other sub-folders that hold
    /// images. Empty if the images lie in the folder itself.
    std::vector<std::string> classes;
    /// Each file that was left out, and why.
    std::vector<std::string> notices;
};

/// Whether the first files are decoded as they are listed, so that a damaged one never counts as a row.
enum class ImageCheck { Decode, HeaderOnly };

/// Lists and labels the images. A `train` folder beside `val`, `test` or the like supplies its own validation set.
/// Throws an InputError that names the folder.
ImageFolder listImages(const DataSpec& spec, const Cancelled& cancelled = {}, ImageCheck check = ImageCheck::Decode);

/// Lists every image under the folder, however it is arranged, as unlabelled `training` entries. This is for inference.
ImageFolder listEveryImage(const Path& folder, const Cancelled& cancelled = {});

/// Returns the median height and the median width.
ImageHeader medianImageSize(const std::vector<ImageEntry>& images);

std::string describeLeftOut(const Path& path, const std::string& why);

/// Calls `work` with each index below `count`, on several threads.
void forEachInParallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace mantissa
