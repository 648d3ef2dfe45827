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

PreviewSamples fromData(const Graph& input, const DataSpec& data, const Cancelled& cancelled) {
    const Project project{
        .graph = input, .data = data, .training = {.batchSize = kPreviewSampleCount, .shuffle = true}};
    const OpenedData opened = openData(project, {}, cancelled);
    const Batch batch = opened.source->training(1);
    PreviewSamples samples{{}, dataKindOf(data) == DataKind::Images ? opened.notices : std::vector<std::string>{}};
    for (int64_t row = 0; row < batch.rows; ++row) {
        Array one = sliceRows(batch, row, 1).inputs.begin()->second;
        if (one.shape.size() == 3) one.shape.push_back(1);
        samples.rows.push_back(std::make_shared<const FloatImage>(FloatImage::of(std::move(one))));
    }
    return samples;
}

std::shared_ptr<const FloatImage> rescaleFromBytes(FloatImage image, const std::array<double, 2>& scale) {
    for (float& value : image.values) value = static_cast<float>(scale[0] + value * (scale[1] - scale[0]) / 255);
    return std::make_shared<const FloatImage>(std::move(image));
}

PreviewSamples fromImageFiles(Shape declared, const PreviewSampleSource& choice) {
    // The chart is larger than 256, beyond which bfloat16 cannot represent every pixel coordinate.
    constexpr ImageHeader kChartSize{384, 384};
    if (choice.fullSize) declared[0] = declared[1] = kDynamicSize;
    PreviewSamples samples;
    for (const Path& path :
         std::span(choice.imagePaths).first(std::min(choice.imagePaths.size(), kPreviewSampleCount))) {
        within(path.string(), [&] {
            samples.rows.push_back(rescaleFromBytes(
                FloatImage::of(readImage(path, resolveImageShape(declared, readImageHeader(path)))), choice.scale));
        });
    }
    if (choice.imagePaths.size() > kPreviewSampleCount)
        samples.notices.push_back(fmt::format("Only the first {} pictures are shown.", kPreviewSampleCount));
    if (choice.imagePaths.empty()) {
        const Shape shape = resolveImageShape(declared, kChartSize);
        samples.rows.push_back(rescaleFromBytes(testChart(shape[0], shape[1], shape[2]), choice.scale));
    }
    return samples;
}

/// Repeats the images up to kPreviewSampleCount, as long as the pixel count keeps the preview quick.
void repeatToFill(std::vector<std::shared_ptr<const FloatImage>>& rows) {
    constexpr int64_t kMaxPixels = kPreviewSampleCount * 320 * 320;
    int64_t pixels = 0;
    for (size_t row = 0, distinct = rows.size(); row < kPreviewSampleCount; ++row) {
        const std::shared_ptr<const FloatImage> image = rows[row % distinct];
        pixels += image->height * image->width;
        if (row >= distinct && pixels <= kMaxPixels) rows.push_back(image);
    }
}

}  // namespace

PreviewSamples loadSamples(const Graph& pipeline, const PreviewSampleSource& choice, const Cancelled& cancelled) {
    const Graph input = inputOnlyGraph(pipeline);
    PreviewSamples samples = choice.data.empty() ? fromImageFiles(imageShapeFor(lowerChecked(input, {})), choice)
                                                 : fromData(input, choice.data, cancelled);
    repeatToFill(samples.rows);
    return samples;
}

std::array<double, 2> imageValueRangeOf(const DataSummary* dataSummary) {
    const bool hasImageArrays =
        dataSummary != nullptr && dataSummary->kind == DataKind::ArrayFiles && dataSummary->holdsImages();
    return hasImageArrays ? displayRangeFor(dataSummary->inputs.lowest, dataSummary->inputs.highest)
                          : PreviewSampleSource{}.scale;
}

bool isImageFile(const Path& path) {
    std::error_code ignored;
    return hasExtensionOf(FileKind::PreviewImage, path) && !std::filesystem::is_directory(path, ignored);
}

}  // namespace mantissa
