#pragma once

// Windows over a table whose rows are steps in time. Each function throws InputError.

#include "engine/data/data_files.h"
#include "engine/data/made_source.h"

namespace mantissa {

inline constexpr int64_t kUsualForecastWindow = 24;

/// How one model takes them.
class Forecaster {
public:
    /// `width` values describe each step.
    Forecaster(const Graph& graph, const std::vector<Objective>& objectives, const DataSpec& spec, int64_t width);

    /// Whether each window starts where the one before it ends, for stateful layers.
    bool continued() const { return continued_; }
    /// The step that a window ends on, where there are no objectives.
    int64_t lastStepOf(int64_t window) const { return window_ - 1 + window * (continued_ ? window_ : 1); }
    /// Of a table's "x", each with the values of "y" that follow it, if there are objectives. A window that lacks any
    /// of those is left out.
    MadeRows windowsOf(Arrays series) const;

private:
    std::string input_, output_;
    int64_t window_ = 0, horizon_;
    /// The steps at the end of a window that each have a forecast.
    int64_t forecasts_ = 1;
    bool continued_ = false;
};

}  // namespace mantissa
