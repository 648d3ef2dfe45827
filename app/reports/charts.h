#pragma once

#include "app/reports/drawing.h"
#include "engine/runs/exports/digest.h"

namespace mantissa {

inline constexpr QSizeF kChartSize(480, 280);

/// The Train page's plots, less those that have nothing to show.
std::vector<Drawing> chartsOf(const std::vector<RunDigest>& runs);
Drawing legendOf(const std::vector<RunDigest>& runs, double width);

/// Their projects' titles.
QString titleOf(const std::vector<RunDigest>& runs);

}  // namespace mantissa
