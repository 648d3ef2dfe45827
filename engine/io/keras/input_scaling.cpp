#include "engine/io/keras/input_scaling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/io/keras/config_json.h"
#include "engine/model/lowering.h"

namespace mantissa {
namespace {

constexpr const char* kScalingLayerName = "standardize_columns";
constexpr const char* kScalingLayerClass = "Normalization";

/// Returns the axis of a sample that the columns lie along. A row also fits an input with axes of size 1, such as
/// [width, 1].
std::optional<size_t> findColumnAxis(const Shape& sample, int64_t width, bool isForecast) {
    for (const int64_t size : {width, kDynamicSize}) {
        for (size_t axis = isForecast ? 1 : 0; axis < sample.size(); ++axis) {
            if (sample[axis] == size) return axis;
        }
    }
    return std::nullopt;
}

/// Returns the config of one Normalization layer, and leaves in `remaining` what further layers must do. One layer's
/// range is limited, since Keras divides by at least 1e-7 and keeps the variance in float32.
/// `axes` holds the columns' axis and the axes of size 1 after it, since early Keras 3 aligns the statistics with the
/// last axis.
Config nextNormalization(ColumnStatistics& remaining, const Value::List& axes) {
    constexpr double kMinDeviation = 1e-6, kMaxDeviation = 1e18;
    const auto nested = [&](Value number) {
        for (size_t axis = 1; axis < axes.size(); ++axis) number = Value::List(1, number);
        return number;
    };
    Value::List means, variances;
    for (double& mean : remaining.means) means.push_back(nested(std::exchange(mean, 0)));
    for (double& deviation : remaining.deviations) {
        const double taken = std::clamp(deviation, kMinDeviation, kMaxDeviation);
        variances.push_back(nested(taken * taken));
        deviation = std::isfinite(deviation) ? deviation / taken : 1;
    }
    if (axes.empty()) return {{"axis", axes}, {"mean", means[0]}, {"variance", variances[0]}};
    return {{"axis", axes}, {"mean", means}, {"variance", variances}};
}

}  // namespace

std::optional<InputScaling> inputScalingFor(const Graph& graph, const DataSpec& data) {
    if (!data.standardize || !data.tablePreprocessing) return std::nullopt;
    ColumnStatistics remaining = columnStatistics(*data.tablePreprocessing);
    const int64_t width = std::ssize(remaining.means);
    const LoweredModel model = lower(graph, {});
    if (!model.diagnostics.empty() || model.inputs.size() != 1 || width == 0) return std::nullopt;
    const Layer& input = *graph.findLayer(model.inputs.front().name);
    const Value dtype = input.config.contains("dtype") ? input.config.at("dtype") : "float32";
    const Format format = dtype == Value("float64") ? kFloat64 : kFloat32;
    InputScaling scaling{input.name, {}, {}, {format, format}};
    if (dtype != Value(format.name())) scaling.inputSettings["dtype"] = format.name();

    Value::List axes;
    if (width > 1) {
        const Shape declared = model.declaredSampleShape(model.inputs.front());
        const std::optional<size_t> found = findColumnAxis(declared, width, data.task == DataTask::Forecast);
        if (!found) return std::nullopt;
        Shape sample = declared;
        for (size_t axis = *found; axis < sample.size(); ++axis) {
            if (axis > *found && sample[axis] > 1) return std::nullopt;
            sample[axis] = axis == *found ? width : 1;
            axes.emplace_back(static_cast<int64_t>(axis) + 1);
        }
        if (sample != declared) scaling.inputSettings["batch_shape"] = batchShapeOf(sample);
    }
    const auto needsScaling = [](double deviation) { return deviation != 1; };
    for (size_t number = 0; scaling.layers.empty() || std::ranges::any_of(remaining.deviations, needsScaling);
         ++number) {
        const std::string name = numberedName(kScalingLayerName, number);
        if (graph.findLayer(name) != nullptr || graph.findNode(name) != nullptr) continue;
        scaling.layers.push_back({name, kScalingLayerClass, nextNormalization(remaining, axes)});
    }
    return scaling;
}

void insertScaling(const InputScaling& scaling, Graph& graph, Policies& policies) {
    for (const auto& [key, value] : scaling.inputSettings) graph.findLayer(scaling.input)->config[key] = value;
    Source last{std::ranges::find(graph.nodes, scaling.input, &Node::layer)->name};
    const auto redirect = [&](Source& source) {
        if (source == last) source = {scaling.layers.back().name};
    };
    for (Node& node : graph.nodes) {
        for (auto& port : node.ports) std::ranges::for_each(port.second, redirect);
    }
    for (Output& output : graph.outputs) redirect(output.source);
    for (const Layer& layer : scaling.layers) {
        last = graph.add(layer, {last});
        policies.overrides[layer.name] = scaling.policy;
    }
}

bool isScalingLayer(const Layer& layer) {
    return layer.className == kScalingLayerClass && layer.name.starts_with(kScalingLayerName);
}

}  // namespace mantissa
