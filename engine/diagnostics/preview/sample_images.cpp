#include "engine/diagnostics/preview/sample_images.h"

#include "engine/data/dataset.h"
#include "engine/data/images/image_file.h"
#include "engine/diagnostics/preview/test_chart.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"

namespace mantissa {
namespace {

Graph inputOnlyGraph(const Graph& pipeline) {
    Graph graph;
    const Source input = graph.add(pipeline.layers.front());
    graph.outputs = {{input.node, input}};
    return graph;
}

Samples fromData(const Graph& input, const DataSpec& data, const Cancelled& cancelled) {
    const Project project{.graph = input, .data = data, .training = {.batchSize = kPreviewRows, .shuffle = true}};
    const OpenedData opened = openData(project, {}, cancelled);
    const Batch batch = opened.source->training(1);
    Samples samples{{}, kindOf(data) == DataKind::Images ? opened.notices : std::vector<std::string>{}};
    for (int64_t row = 0; row < batch.rows; ++row) {
        Array one = sliceRows(batch, row, 1).inputs.begin()->second;
        if (one.shape.size() == 3) one.shape.push_back(1);
        samples.rows.push_back(std::make_shared<const Picture>(Picture::of(std::move(one))));
    }
    return samples;
}

std::shared_ptr<const Picture> rescaleFromBytes(Picture image, const std::array<double, 2>& scale) {
    for (float& value : image.values) value = static_cast<float>(scale[0] + value * (scale[1] - scale[0]) / 255);
    return std::make_shared<const Picture>(std::move(image));
}

Samples fromImageFiles(Shape declared, const SampleChoice& choice) {
    // The chart is larger than 256, beyond which bfloat16 cannot represent every pixel coordinate.
    constexpr ImageHeader kChartSize{384, 384};
    if (choice.fullSize) declared[0] = declared[1] = kOpenSize;
    Samples samples;
    for (const Path& path : std::span(choice.imagePaths).first(std::min(choice.imagePaths.size(), kPreviewRows))) {
        within(path.string(), [&] {
            samples.rows.push_back(rescaleFromBytes(
                Picture::of(readImage(path, settledImageShape(declared, readImageHeader(path)))), choice.scale));
        });
    }
    if (choice.imagePaths.size() > kPreviewRows)
        samples.notices.push_back(fmt::format("Only the first {} pictures are shown.", kPreviewRows));
    if (choice.imagePaths.empty()) {
        const Shape shape = settledImageShape(declared, kChartSize);
        samples.rows.push_back(rescaleFromBytes(testChart(shape[0], shape[1], shape[2]), choice.scale));
    }
    return samples;
}

/// Repeats the images up to kPreviewSampleCount, as long as the pixel count keeps the preview quick.
void repeatToFill(std::vector<std::shared_ptr<const Picture>>& rows) {
    constexpr int64_t kMaxPixels = kPreviewRows * 320 * 320;
    int64_t pixels = 0;
    for (size_t row = 0, distinct = rows.size(); row < kPreviewRows; ++row) {
        const std::shared_ptr<const Picture> image = rows[row % distinct];
        pixels += image->height * image->width;
        if (row >= distinct && pixels <= kMaxPixels) rows.push_back(image);
    }
}

}  // namespace

Samples loadSamples(const Graph& pipeline, const SampleChoice& choice, const Cancelled& cancelled) {
    const Graph input = inputOnlyGraph(pipeline);
    Samples samples = choice.data.empty() ? fromImageFiles(imageShapeFor(lowerSound(input, {})), choice)
                                          : fromData(input, choice.data, cancelled);
    repeatToFill(samples.rows);
    return samples;
}

std::array<double, 2> scaleOfPictures(const DataSurvey* survey) {
    const bool hasImageArrays = survey != nullptr && survey->kind == DataKind::ArrayFiles && survey->holdsImages();
    return hasImageArrays ? usualScaleFor(survey->inputs.lowest, survey->inputs.highest) : SampleChoice{}.scale;
}

bool isPictureFile(const Path& path) {
    std::error_code ignored;
    return hasExtensionOf(FileKind::PreviewImage, path) && !std::filesystem::is_directory(path, ignored);
}

}  // namespace mantissa
