#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/headless.h"
#include "app/cli/table.h"
#include "app/jobs/backends.h"
#include "engine/diagnostics/preview/pipeline.h"
#include "engine/io/json.h"
#include "engine/io/project/project_file.h"
#include "widgets/preview/preview_sheet.h"

namespace mantissa::cli {
namespace {

SampleChoice requestedSamples(const Options& options, const DataSpec& data, const DataSpec& ownData) {
    const bool isPicture = isPictureFile(data.path);
    if (!isPicture && !options.chart && !data.empty()) {
        if (options.fullSize)
            refuse("--full-size is for one picture or for --chart. A data set is shown as the model gets it.");
        return {data};
    }
    SampleChoice choice{{}, isPicture ? std::vector{data.path} : std::vector<Path>{}, options.fullSize};
    if (!ownData.empty() && kindOf(ownData) == DataKind::ArrayFiles) {
        const DataSurvey survey = surveyData(ownData);
        choice.scale = scaleOfPictures(&survey);
    }
    return choice;
}

JsonFields fieldsOf(const PreviewStage& stage) {
    const PreviewStage::Levels levels = stage.levels.value_or(PreviewStage::Levels{});
    Value::List draws;
    for (const PreviewFrame& frame : stage.frames) {
        if (!frame.drawn.empty()) draws.emplace_back(frame.drawn);
    }
    return {{"layer", stage.node},
            {"class", stage.className},
            {"format", stage.policy.compute.name()},
            {"largest_error", stage.differences.largest},
            {"psnr", stage.psnr()},
            {"not_finite", stage.differences.notFinite},
            {"levels", levels.own},
            {"float32_levels", levels.exact},
            {"draws", draws}};
}

}  // namespace

int preview(const Options& options) {
    const std::unique_ptr<QGuiApplication> application = makeHeadlessApplication();
    DataSpec ownData;
    const Project project = requestedProject(options, &ownData);
    if (project.variants.size() > 1) refuse("preview sets one variant beside float32. Choose one --variant.");
    const OutputFile out(options.out, FileKind::Png, project.inputFiles());
    const Graph pipeline = pipelineOf(project.graph);
    if (pipeline.outputs.empty())
        refuse("{}{}", options.model,
               pipeline.nodes.empty()
                   ? ": it has no input of [batch, height, width, channels], so there is nothing to preview."
                   : ": it has no layers that prepare or augment its pictures, so there is nothing to preview.");
    const auto samples =
        std::make_shared<const Samples>(loadSamples(pipeline, requestedSamples(options, project.data, ownData)));
    for (const std::string& notice : samples->notices) std::cerr << "mantissa: " << notice << '\n';

    const PreviewRequest request{pipeline,
                                 project.weights,
                                 project.variants.front().policies,
                                 samples,
                                 static_cast<uint64_t>(project.training.seed),
                                 options.narrowCoordinates};
    const Backends backends{makeBackend({options.backend, options.threads})};
    const auto made = std::make_shared<Preview>(within(options.model, [&] { return makePreview(request, backends); }));
    made->countLevels();
    QFont font;
    font.setPointSize(12);
    out.write(previewAsPng(made, {}, font));

    std::vector<Row> rows{{"Layer", "Format", "Against float32", "Distinct values"}};
    for (const auto& stage : std::span(made->stages).subspan(1)) {
        if (options.json) std::cout << jsonLine(fieldsOf(*stage)) << '\n';
        rows.push_back({stage->node, stage->policy.compute.name(), describeErrors(*stage).toStdString(),
                        describeLevels(*stage).toStdString()});
    }
    if (options.json) return 0;
    printTable(rows);
    std::cout << "Wrote " << counted(std::ssize(samples->rows), "sample") << " to " << options.out << " ("
              << made->arithmetic << ").\n";
    return 0;
}

}  // namespace mantissa::cli
