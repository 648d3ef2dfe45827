#pragma once

#include "app/reports/vector_drawing.h"
#include "engine/runs/exports/digest.h"

namespace mantissa {

inline constexpr QSizeF kChartSize(480, 280);

/// Draws the same plots as the Train page, except those that would be empty.
std::vector<VectorDrawing> drawCharts(const std::vector<RunDigest>& runs);
VectorDrawing drawLegend(const std::vector<RunDigest>& runs, double width);

/// Returns the distinct titles of the runs' projects, joined by commas.
QString reportTitle(const std::vector<RunDigest>& runs);

}  // namespace mantissa
