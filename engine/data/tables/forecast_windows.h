#pragma once

// Sliding windows over a time series, like Keras's timeseries_dataset_from_array. Each function throws InputError.

#include "engine/data/array_loader.h"
#include "engine/data/lazy_batch_source.h"

namespace mantissa {

inline constexpr int64_t kDefaultForecastWindow = 24;

/// Cuts a time series into the windows and targets that one model takes.
class WindowGenerator {
public:
    /// `width` is the number of features in each time step.
    WindowGenerator(const Graph& graph, const std::vector<Objective>& objectives, const DataSpec& spec, int64_t width);

    /// Whether each window starts where the one before it ends, for stateful layers.
    bool stateful() const { return stateful_; }
    /// Returns the last time step of a window. It is valid only without objectives, when no window is skipped.
    int64_t lastStepOf(int64_t window) const { return window_ - 1 + window * (stateful_ ? window_ : 1); }
    /// Returns the windows of a table's "x". With objectives, each has the next `horizon` values of "y" as its targets,
    /// and a window with a missing target is skipped.
    LazyRows windowsOf(Arrays series) const;

private:
    std::string input_, output_;
    int64_t window_ = 0, horizon_;
    /// How many time steps at the end of a window have a forecast: 1, or all of them if the model returns sequences.
    int64_t forecasts_ = 1;
    bool stateful_ = false;
};

}  // namespace mantissa
