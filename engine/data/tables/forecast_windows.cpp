#include "engine/data/tables/forecast_windows.h"

#include <algorithm>
#include <cmath>

#include "engine/model/lowering.h"

namespace mantissa {

WindowGenerator::WindowGenerator(const Graph& graph, const std::vector<Objective>& objectives, const DataSpec& spec,
                                 int64_t width)
    : horizon_(spec.horizon) {
    const LoweredModel declared = lowerChecked(graph, {});
    if (declared.inputs.size() != 1 || objectives.size() > 1)
        refuse("a forecast needs a model with one input and one loss.");
    input_ = declared.inputs[0].name;
    const Shape sample = declared.declaredSampleShape(declared.inputs[0]);
    const int64_t steps = sample.size() == 2 ? sample[0] : kDynamicSize;
    window_ = spec.window > 0 ? spec.window : steps != kDynamicSize ? steps : kDefaultForecastWindow;
    if (sample.size() != 2 || sample[1] != width || (steps != kDynamicSize && steps != window_))
        refuse("its windows are {}, but the input '{}' is {}.", describeBatched({1, window_, width}), input_,
               describeBatched(withBatch(1, sample)));
    const LoweredModel model = lowerChecked(graph, {{input_, {window_, width}}}, {}, {});
    stateful_ = !model.carried.empty();
    if (objectives.empty()) return;

    output_ = objectives[0].output;
    if (objectives[0].loss.isClassification())
        refuse("a forecast is of numbers, but the loss on '{}' is for classes. Use MeanSquaredError.", output_);
    const Shape output = model.program.shape(std::ranges::find(model.outputs, output_, &NamedTensor::name)->tensor);
    if (output == Shape{1, window_, horizon_}) forecasts_ = window_;
    if (elementCount(output) != forecasts_ * horizon_)
        refuse("its horizon is {}, so the output '{}' must be [batch, {}], but it is {}.", horizon_, output_, horizon_,
               describeBatched(output));
}

LazyRows WindowGenerator::windowsOf(Arrays series) const {
    if (series.empty()) return {};
    struct Series {
        Array x, y;
        std::vector<int64_t> starts{};
    };
    const auto stored = std::make_shared<Series>(Series{std::move(series.at("x")), std::move(series["y"])});
    const int64_t steps = stored->x.rows(), width = stored->x.shape[1], ahead = output_.empty() ? 0 : horizon_;
    std::vector<int64_t> missingBefore(steps + 1);
    for (int64_t step = 0; step < steps && ahead > 0; ++step)
        missingBefore[step + 1] = missingBefore[step] + (std::isnan(stored->y.at(step)) ? 1 : 0);
    for (int64_t end = window_; end + ahead <= steps; end += stateful_ ? window_ : 1) {
        if (missingBefore[end + ahead] == missingBefore[end - forecasts_ + 1]) stored->starts.push_back(end - window_);
    }
    if (stored->starts.empty())
        refuse(
            "a part of it has {}, but a window and its targets need {} in a run. Use a longer table, a shorter window "
            "or another validation split.",
            counted(steps, "row"), window_ + ahead);

    return {std::ssize(stored->starts), [=, *this](std::span<const int64_t> rows) {
                const int64_t count = std::ssize(rows);
                requireWithinLimits({count, window_, width});
                const auto first = std::get<std::vector<double>>(stored->x.values).begin();
                std::vector<double> x, y;
                for (const int64_t row : rows) {
                    const int64_t start = stored->starts[row], end = start + window_;
                    x.insert(x.end(), first + start * width, first + end * width);
                    for (int64_t from = end - forecasts_ + 1; from <= end; ++from) {
                        for (int64_t step = from; step < from + ahead; ++step) y.push_back(stored->y.at(step));
                    }
                }
                Batch batch{count, {{input_, {{count, window_, width}, std::move(x)}}}};
                if (ahead > 0) batch.targets[output_] = {{count, forecasts_ * ahead}, std::move(y)};
                return batch;
            }};
}

}  // namespace mantissa
