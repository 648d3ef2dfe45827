#include "engine/project/editing/fitting.h"

#include <algorithm>

#include "engine/data/proposal.h"
#include "engine/model/catalogue.h"
#include "engine/project/editing/graph_editor.h"

namespace mantissa {
namespace {

bool hasOneOfEachEnd(const Graph& graph) {
    return std::ranges::count(graph.layers, kInputClass, &Layer::className) == 1 && graph.outputs.size() == 1;
}

const Layer& lastLayer(const Graph& graph) {
    return *graph.findLayer(graph.findNode(graph.outputs[0].source.node)->layer);
}

bool givesProbabilities(const Layer& layer) {
    const auto activation = layer.config.find("activation");
    return hasTrait(layer.className, LayerTrait::OutputsProbabilities) ||
           (activation != layer.config.end() && activation->second == Value("softmax"));
}

}  // namespace

const Layer* misfitScaling(const Project& project, const DataSurvey& survey) {
    constexpr double kFar = 30;
    if (!hasOneOfEachEnd(project.graph) || lastLayer(project.graph).className != "Rescaling") return nullptr;
    const Layer& layer = lastLayer(project.graph);
    const Settings settings(layerSpec(layer.className).fields, layer.config);
    const double scale = std::abs(settings.reals("scale").front()), offset = settings.reals("offset").front();
    if (survey.task == DataTask::Classification) return scale > kFar || std::abs(offset) > kFar ? &layer : nullptr;
    const double spread = survey.targets.deviation;
    if (!(spread > 0) || settings.reals("scale").size() > 1 || settings.reals("offset").size() > 1) return nullptr;
    const bool far =
        scale > kFar * spread || kFar * scale < spread || std::abs(offset - survey.targets.mean) > kFar * spread;
    return far ? &layer : nullptr;
}

void fitEnds(Project& project, const DataSurvey& survey, bool inputToo) {
    Graph& graph = project.graph;
    if (!hasOneOfEachEnd(graph) || isForText(survey.task)) return;  // A run fits a text model by itself.
    const bool classifies = survey.task == DataTask::Classification;
    if (inputToo)
        std::ranges::find(graph.layers, kInputClass, &Layer::className)->config["batch_shape"] =
            batchShapeOf(survey.sample);
    if (const Layer* const scaling = misfitScaling(project, survey)) {
        graph.findLayer(scaling->name)->config = outputScalingFor(survey);
        if (classifies) GraphEditor(project).remove({graph.outputs[0].source.node});
    }
    if (graph.outputs.empty()) return;

    const Node* node = graph.findNode(graph.outputs[0].source.node);
    while (!graph.findLayer(node->layer)->config.contains("units") && node->sources().size() == 1)
        node = graph.findNode(node->sources()[0].node);
    if (Config& config = graph.findLayer(node->layer)->config; config.contains("units"))
        config["units"] = classifies ? std::ssize(survey.classes) : elementCount(survey.target);

    Configured loss = lossFor(survey);
    if (classifies && givesProbabilities(lastLayer(graph))) loss.config.clear();
    const std::vector<OutputLoss>& losses = project.training.losses;
    if (losses.size() == 1 && sameName(losses[0].loss.className, loss.className)) loss = losses[0].loss;
    project.training.losses = {{graph.outputs[0].name, loss, lossWeightFor(survey)}};
    project.data = survey.spec;
}

}  // namespace mantissa
