#include "engine/project/editing/fit_model_to_data.h"

#include <algorithm>

#include "engine/data/starter_model.h"
#include "engine/model/catalogue.h"
#include "engine/project/editing/graph_editor.h"

namespace mantissa {
namespace {

bool hasOneInputAndOneOutput(const Graph& graph) {
    return std::ranges::count(graph.layers, kInputClass, &Layer::className) == 1 && graph.outputs.size() == 1;
}

const Layer& lastLayer(const Graph& graph) {
    return *graph.findLayer(graph.findNode(graph.outputs[0].source.node)->layer);
}

bool outputsProbabilities(const Layer& layer) {
    const auto activation = layer.config.find("activation");
    return hasTrait(layer.className, LayerTrait::OutputsProbabilities) ||
           (activation != layer.config.end() && activation->second == Value("softmax"));
}

}  // namespace

const Layer* findMismatchedRescaling(const Project& project, const DataSummary& dataSummary) {
    constexpr double kMaxRatio = 30;
    if (!hasOneInputAndOneOutput(project.graph) || lastLayer(project.graph).className != "Rescaling") return nullptr;
    const Layer& layer = lastLayer(project.graph);
    const Settings settings(layerSpec(layer.className).fields, layer.config);
    const double scale = std::abs(settings.reals("scale").front()), offset = settings.reals("offset").front();
    if (dataSummary.task == DataTask::Classification)
        return scale > kMaxRatio || std::abs(offset) > kMaxRatio ? &layer : nullptr;
    const double stddev = dataSummary.targets.deviation;
    if (!(stddev > 0) || settings.reals("scale").size() > 1 || settings.reals("offset").size() > 1) return nullptr;
    const bool isMismatched = scale > kMaxRatio * stddev || kMaxRatio * scale < stddev ||
                              std::abs(offset - dataSummary.targets.mean) > kMaxRatio * stddev;
    return isMismatched ? &layer : nullptr;
}

void fitModelToData(Project& project, const DataSummary& dataSummary, bool alsoFitInput) {
    Graph& graph = project.graph;
    if (!hasOneInputAndOneOutput(graph) || isForText(dataSummary.task)) return;  // A run fits a text model by itself.
    const bool classifies = dataSummary.task == DataTask::Classification;
    if (alsoFitInput)
        std::ranges::find(graph.layers, kInputClass, &Layer::className)->config["batch_shape"] =
            batchShapeOf(dataSummary.sample);
    if (const Layer* const scaling = findMismatchedRescaling(project, dataSummary)) {
        graph.findLayer(scaling->name)->config = suggestedOutputRescaling(dataSummary);
        if (classifies) GraphEditor(project).remove({graph.outputs[0].source.node});
    }
    if (graph.outputs.empty()) return;

    const Node* node = graph.findNode(graph.outputs[0].source.node);
    while (!graph.findLayer(node->layer)->config.contains("units") && node->sources().size() == 1)
        node = graph.findNode(node->sources()[0].node);
    if (Config& config = graph.findLayer(node->layer)->config; config.contains("units"))
        config["units"] = classifies ? std::ssize(dataSummary.classes) : elementCount(dataSummary.target);

    ClassConfig loss = suggestedLoss(dataSummary);
    if (classifies && outputsProbabilities(lastLayer(graph))) loss.config.clear();
    const std::vector<OutputLoss>& losses = project.training.losses;
    if (losses.size() == 1 && sameName(losses[0].loss.className, loss.className)) loss = losses[0].loss;
    project.training.losses = {{graph.outputs[0].name, loss, suggestedLossWeight(dataSummary)}};
    project.data = dataSummary.spec;
}

}  // namespace mantissa
