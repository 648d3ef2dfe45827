#pragma once

#include "engine/data/survey.h"
#include "engine/diagnostics/preview/picture.h"
#include "engine/model/graph.h"

namespace mantissa {

inline constexpr size_t kPreviewRows = 8;

/// What a preview is to show: the data if there is any, else the pictures, else the test chart.
struct SampleChoice {
    DataSpec data{};
    std::vector<Path> pictures{};
    /// Whether pictures and the chart keep their own size, whatever the model's input declares.
    bool fullSize = false;
    /// The values that their black and white are given, which are those of the model's own data.
    std::array<double, 2> scale{0, 255};

    bool operator==(const SampleChoice&) const = default;
};

struct Samples {
    /// A few pictures are repeated, so that each is seen under several draws.
    std::vector<std::shared_ptr<const Picture>> rows;
    std::vector<std::string> notices{};
};

/// As the pipeline's input takes them. Throws an InputError that names the file.
Samples loadSamples(const Graph& pipeline, const SampleChoice& choice, const Cancelled& cancelled = {});

/// For SampleChoice::scale. The survey may be null.
std::array<double, 2> scaleOfPictures(const DataSurvey* survey);

/// By its name.
bool isPictureFile(const Path& path);

}  // namespace mantissa
