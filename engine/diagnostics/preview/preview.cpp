#include "engine/diagnostics/preview/preview.h"

#include <atomic>
#include <cmath>

#include "engine/data/images/image_folder.h"
#include "engine/diagnostics/preview/image_pipeline.h"
#include "engine/model/catalogue.h"
#include "engine/training/runner.h"

namespace mantissa {
namespace {

/// Counts the leading stages, the input included, that are unchanged since the earlier request.
size_t countUnchangedStages(PreviewRequest request, const PreviewRequest& earlier) {
    const Graph now = std::exchange(request.pipeline, earlier.pipeline);
    const Graph& before = earlier.pipeline;
    if (request.samples != earlier.samples) return 0;
    if (request != earlier) return 1;
    size_t stages = 1;
    for (size_t i = 0; i < std::min(now.nodes.size(), before.nodes.size()); ++i) {
        const Node& node = now.nodes[i];
        if (node != before.nodes[i] || *now.findLayer(node.layer) != *before.findLayer(node.layer)) break;
        stages += std::ranges::count(now.outputs, node.name, &Output::name);
    }
    return stages;
}

PreviewStage inputStage(const PreviewRequest& request) {
    PreviewStage stage{request.pipeline.nodes.front().name, kInputClass};
    for (const std::shared_ptr<const FloatImage>& image : request.samples->rows) {
        stage.frames.push_back({image});
        stage.differences += ImageErrorStats::between(*image, *image);
    }
    stage.scale = displayRangeFor(stage.differences.lowest, stage.differences.highest);
    return stage;
}

/// Runs the pipeline in float32 and under the variant, for images of one size.
class PipelineRunners {
public:
    PipelineRunners(const PreviewRequest& request, const Graph& graph, const FloatImage& image, Arena& arena)
        : input_(graph.nodes.front().name),
          sampleShape_(sampleShapeFor(graph, image)),
          referenceRunner_(taskFor(request, graph, false), {.global = {}, .framework = request.policies.framework},
                           *request.weights, arena),
          variantRunner_(taskFor(request, graph, request.narrowCoordinates), request.policies, *request.weights,
                         arena) {}

    /// Fills in that row's frame of each stage.
    void run(const FloatImage& image, size_t row, std::vector<PreviewStage>& stages) {
        Batch batch{1};
        batch.inputs[input_] = {withBatch(1, sampleShape_), image.values};
        for (Runner* runner : {&referenceRunner_, &variantRunner_}) {
            const Runner::Result result =
                runner->run(Mode::InferAsInTraining, batch, {.step = 1, .firstRow = static_cast<double>(row)});
            for (size_t i = 0; i < stages.size(); ++i) {
                PreviewFrame& frame = stages[i].frames[row];
                (runner == &variantRunner_ ? frame.variant : frame.reference) =
                    readOutputImage(result, result.plan().outputs[i].tensor);
                for (const AugmentationDraws& draw : result.plan().draws) {
                    if (draw.node != stages[i].node) continue;
                    const Array amounts = result.read(draw.tensor);
                    frame.drawDescription = draw.describe(amounts.at(0), amounts.at(amounts.size() - 1));
                }
            }
        }
    }

private:
    static Shape sampleShapeFor(const Graph& graph, const FloatImage& image) {
        Shape sample{image.height, image.width, image.channels};
        sample.resize(graph.layers.front().config.at("batch_shape").as<Value::List>().size() - 1);
        return sample;
    }

    static std::shared_ptr<const FloatImage> readOutputImage(const Runner::Result& result, TensorId tensor) {
        Array array = result.read(tensor);
        if (array.shape.size() == 3) array.shape.push_back(1);
        return std::make_shared<const FloatImage>(FloatImage::of(std::move(array)));
    }

    Task taskFor(const PreviewRequest& request, const Graph& graph, bool narrowCoordinates) const {
        return {.graph = withInputShapes(graph, {{graph.layers.front().name, sampleShape_}}),
                .seed = request.seed,
                .tracing = true,
                .narrowCoordinates = narrowCoordinates};
    }

    std::string input_;
    Shape sampleShape_;
    Runner referenceRunner_, variantRunner_;
};

/// Runs one image at a time, so that it stays in the cache and need not have the others' size.
void fillStages(const PreviewRequest& request, const Graph& graph, const PreviewBackends& backends,
                std::vector<PreviewStage>& stages) {
    const size_t rows = request.samples->rows.size();
    std::vector differences(rows, std::vector<ImageErrorStats>(stages.size()));
    std::atomic<size_t> next = 0;
    forEachInParallel(backends.size(), [&](size_t worker) {
        Arena arena(*backends[worker]);
        std::map<Shape, PipelineRunners> runnersBySize;
        for (size_t row = next++; row < rows; row = next++) {
            const FloatImage& image = *request.samples->rows[row];
            runnersBySize.try_emplace({image.height, image.width}, request, graph, image, arena)
                .first->second.run(image, row, stages);
            for (size_t i = 0; i < stages.size(); ++i)
                differences[row][i] =
                    ImageErrorStats::between(*stages[i].frames[row].reference, *stages[i].frames[row].variant);
        }
    });
    for (const std::vector<ImageErrorStats>& ofRow : differences) {
        for (size_t i = 0; i < stages.size(); ++i) stages[i].differences += ofRow[i];
    }
}

/// Returns a stage's display range. Unless the stage changes units, it inherits that of the nearest stage before it, so
/// that a change of brightness shows.
std::array<double, 2> displayRangeOf(const PreviewStage& stage, const Preview& soFar) {
    if (hasTrait(stage.className, LayerTrait::RescalesValues))
        return displayRangeFor(stage.differences.lowest, stage.differences.highest);
    for (std::string node = stage.node;;) {
        node = soFar.request.pipeline.findNode(node)->sources().front().node;
        for (const auto& earlier : soFar.stages) {
            if (earlier->node == node) return earlier->scale;
        }
    }
}

}  // namespace

double PreviewStage::gain() const {
    constexpr double kRmsErrorsPerRange = 2;
    if (differences.squares == 0) return 1;
    const double rms = std::sqrt(differences.squares / static_cast<double>(differences.compared));
    return std::max(1.0, std::exp2(std::ilogb((scale[1] - scale[0]) / kRmsErrorsPerRange / rms)));
}

bool Preview::hasLevels() const {
    return std::ranges::all_of(stages, [](const auto& stage) { return stage->levels.has_value(); });
}

void Preview::countLevels(const Cancelled& cancelled) {
    forEachInParallel(stages.size(), [&](size_t i) {
        if (stages[i]->levels || (cancelled && cancelled())) return;
        PreviewStage counted = *stages[i];
        std::vector<const FloatImage*> reference, variant;
        for (const PreviewFrame& frame : counted.frames) {
            reference.push_back(frame.reference.get());
            if (frame.variant) variant.push_back(frame.variant.get());
        }
        counted.levels = {mantissa::countLevels(reference), mantissa::countLevels(variant)};
        stages[i] = std::make_shared<const PreviewStage>(std::move(counted));
    });
}

Preview makePreview(const PreviewRequest& request, const PreviewBackends& backends, const Preview* earlier) {
    Preview preview{request};
    if (const size_t kept = earlier == nullptr ? 0 : countUnchangedStages(request, earlier->request); kept > 0) {
        preview.stages.assign(earlier->stages.begin(), earlier->stages.begin() + static_cast<ptrdiff_t>(kept));
    } else {
        preview.stages.push_back(std::make_shared<const PreviewStage>(inputStage(request)));
    }
    if (request.pipeline.outputs.empty()) return preview;
    const LayerPolicies policies = lowerChecked(request.pipeline, request.policies, {.training = true}).policies;
    const BackendInfo backend = backends.front()->info();
    preview.arithmetic = backend.title + ", " + backend.arithmetic(policies).describe();

    Graph graph = request.pipeline;
    graph.outputs.erase(graph.outputs.begin(), graph.outputs.begin() + std::ssize(preview.stages) - 1);
    std::vector<PreviewStage> stages;
    for (const Output& output : graph.outputs) {
        const Layer& layer = *graph.findLayer(graph.findNode(output.name)->layer);
        stages.push_back({output.name, layer.className, policies.at(layer.name),
                          std::vector<PreviewFrame>(request.samples->rows.size())});
    }
    if (!stages.empty()) fillStages(request, graph, backends, stages);
    for (PreviewStage& stage : stages) {
        stage.scale = displayRangeOf(stage, preview);
        preview.stages.push_back(std::make_shared<const PreviewStage>(std::move(stage)));
    }
    return preview;
}

}  // namespace mantissa
