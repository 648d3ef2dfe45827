#pragma once

#include "app/reports/vector_drawing.h"
#include "engine/runs/exports/reported_run.h"

namespace mantissa {

inline constexpr QSizeF kChartSize(480, 280);

/// Draws the same plots as the Train page, except those that would be empty.
std::vector<VectorDrawing> drawCharts(const std::vector<ReportedRun>& runs);
VectorDrawing drawLegend(const std::vector<ReportedRun>& runs, double width);

/// Returns the distinct titles of the runs' projects, joined by commas.
QString reportTitle(const std::vector<ReportedRun>& runs);

}  // namespace mantissa
