#include <QFont>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/notices.h"
#include "app/cli/offscreen_qt.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/print_text.h"
#include "app/jobs/backends.h"
#include "engine/data/array_loader.h"
#include "engine/data/data_summary.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/diagnostics/preview/image_pipeline.h"
#include "engine/io/json.h"
#include "engine/io/output_file.h"
#include "engine/io/project/project_file.h"
#include "engine/project/framework_notes.h"
#include "widgets/preview/preview_grid.h"

namespace mantissa::cli {
namespace {

struct PreviewOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    std::string out;
    bool chart = false;
    bool fullSize = false;
    bool narrowCoordinates = false;

    void declare(ArgumentParser& parser) {
        model.declareRequired(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        parser.find("--data").help(
            "A picture, a folder of images, or arrays. Default: the project's, else a test chart");
        for (const char* unused : {"--target", "--task", "--decimal", "--batch-size"}) parser.find(unused).hidden();
        parser.option("--out", "PATH", &out, "The PNG file to write").required();
        parser.flag("--chart", &chart, "Show the test chart").excludes("--data");
        parser.flag("--full-size", &fullSize,
                    "Keep the picture's or the chart's own size, whatever the input declares");
        parser.flag("--narrow-coordinates", &narrowCoordinates,
                    "Work out where to sample in the compute format, to show what goes wrong");
    }
};

PreviewSampleSource chooseSamples(const PreviewOptions& options, const DataSpec& data, const DataSpec& originalData) {
    const bool isImage = isImageFile(data.path);
    if (!isImage && !options.chart && !data.empty()) {
        if (options.fullSize)
            refuse("--full-size is for one picture or for --chart. A data set is shown as the model gets it.");
        return {data};
    }
    PreviewSampleSource choice{{}, isImage ? std::vector{data.path} : std::vector<Path>{}, options.fullSize};
    if (!originalData.empty() && dataKindOf(originalData) == DataKind::ArrayFiles) {
        const DataSummary dataSummary = summarizeData(originalData);
        choice.scale = imageValueRangeOf(&dataSummary);
    }
    return choice;
}

JsonFields stageFields(const PreviewStage& stage, Framework framework) {
    const PreviewStage::Levels levels = stage.levels.value_or(PreviewStage::Levels{});
    Value::List draws;
    for (const PreviewFrame& frame : stage.frames) {
        if (!frame.drawDescription.empty()) draws.emplace_back(frame.drawDescription);
    }
    return {{"layer", stage.node},
            {"class", stage.className},
            {"format", stage.policy.compute.name()},
            {"framework", kFrameworks.of(framework)},
            {"largest_error", stage.differences.largest},
            {"psnr", stage.psnr()},
            {"not_finite", stage.differences.notFinite},
            {"levels", levels.variant},
            {"float32_levels", levels.reference},
            {"draws", draws}};
}

int runPreview(const PreviewOptions& options) {
    const std::unique_ptr<QGuiApplication> application = makeHeadlessApplication();
    DataSpec originalData;
    const auto setData = [](Project& target, const DataSpec& source) {
        target.data = withNewDataSource(target.data, source);
    };
    const Project project = options.model.loadProject({.setData = setData, .originalData = &originalData});
    if (project.variants.size() > 1) refuse("preview sets one variant beside float32. Choose one --variant.");
    const OutputFile out(options.out, FileKind::Png, project.inputFiles());
    const Graph pipeline = extractImagePipeline(project.graph);
    if (pipeline.outputs.empty())
        refuse("{}: {}", options.model.path,
               pipeline.nodes.empty()
                   ? "it has no input of [batch, height, width, channels], so there is nothing to preview."
                   : "it has no layers that prepare or augment its pictures, so there is nothing to preview.");
    const auto samples = std::make_shared<const PreviewSamples>(
        loadSamples(pipeline, chooseSamples(options, project.data, originalData)));
    printNotices(samples->notices);

    const PreviewRequest request{pipeline,
                                 project.weights,
                                 project.variants.front().policies,
                                 samples,
                                 static_cast<uint64_t>(project.training.seed),
                                 options.narrowCoordinates};
    const PreviewBackends backends{makeBackend(options.backend)};
    const auto preview =
        std::make_shared<Preview>(within(options.model.path, [&] { return makePreview(request, backends); }));
    preview->countLevels();
    QFont font;
    font.setPointSize(12);
    out.write(previewAsPng(preview, {}, font));

    std::vector<Row> rows{{"Layer", "Format", "Against float32", "Distinct values"}};
    for (const auto& stage : std::span(preview->stages).subspan(1)) {
        if (options.json) std::cout << jsonLine(stageFields(*stage, request.policies.framework)) << '\n';
        rows.push_back({stage->node, stage->policy.compute.name(), describeErrors(*stage).toStdString(),
                        describeLevels(*stage).toStdString()});
    }
    if (options.json) return 0;
    printTable(rows);
    std::cout << "Wrote " << counted(std::ssize(samples->rows), "sample") << " to " << options.out << " ("
              << preview->arithmetic << "). " << describeFramework(request.policies.framework) << '\n';
    return 0;
}

}  // namespace

Command previewCommand() {
    return makeCommand("preview", "Draw what each preprocessing and augmentation layer does, beside float32",
                       runPreview);
}

}  // namespace mantissa::cli
