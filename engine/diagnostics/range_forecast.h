#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/training/events.h"

namespace mantissa {

/// Whether a forecast for `step`, made at `madeAt`, is near enough to be trusted. Growth often levels off.
bool isWithinForecastHorizon(double step, int64_t madeAt);

/// Follows each layer's magnitudes from probe to probe, and forecasts when one will leave its format's range. It fits a
/// power of the step, which is how values grow when an optimizer moves several layers at a steady pace.
struct RangeForecaster {
    /// A probe's measurement of one layer, in base-2 logarithms.
    struct Point {
        double step = 0;
        double typical =
            0;  // A high quantile of the magnitudes. It is steadier than the largest, so it gives the trend.
        double largest = 0;
    };

    std::map<std::string, std::vector<Point>> outputs{}, gradients{};  // By layer, the recent points.
    /// The step by which it wants another probe. The steps double, and come closer while a range is running out.
    int64_t nextProbe = 64;
    /// The earliest overflow and the earliest vanishing that the last probe foretells, however far off.
    std::optional<EventRecord> overflow{}, vanishing{};
    /// The first layer that came within one bit of overflowing.
    std::optional<EventRecord> lowHeadroom{};

    /// Gradients are passed over under a dynamic loss scale, which looks after their range.
    void add(const ProbeRecord& probe, bool scalesDynamically);
};

}  // namespace mantissa
