#pragma once

#include "engine/data/data_summary.h"
#include "engine/diagnostics/preview/float_image.h"
#include "engine/model/graph.h"

namespace mantissa {

inline constexpr size_t kPreviewSampleCount = 8;

/// Where a preview's images come from: the data if there is any, else the image files, else the test chart.
struct PreviewSampleSource {
    DataSpec data{};
    std::vector<Path> imagePaths{};
    /// Whether the files and the chart keep their own size, whatever the model's input declares.
    bool fullSize = false;
    /// The values that black and white map to in the files and the chart, chosen to match the model's own data.
    std::array<double, 2> scale{0, 255};

    bool operator==(const PreviewSampleSource&) const = default;
};

/// The images that a preview shows.
struct PreviewSamples {
    /// If there are only a few images, they are repeated, so that each is seen under several random draws.
    std::vector<std::shared_ptr<const FloatImage>> rows;
    std::vector<std::string> notices{};
};

/// Loads the images at the size that the pipeline's input takes. Throws an InputError that names the file.
PreviewSamples loadSamples(const Graph& pipeline, const PreviewSampleSource& choice, const Cancelled& cancelled = {});

/// Returns the value range of the data's images, for PreviewSampleSource::scale. The summary may be null.
std::array<double, 2> imageValueRangeOf(const DataSummary* dataSummary);

/// Whether the path has an image file's extension, and is not a folder.
bool isImageFile(const Path& path);

}  // namespace mantissa
