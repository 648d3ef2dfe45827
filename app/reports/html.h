#pragma once

// Helpers that build HTML. All text goes through element() or VectorDrawing::svg(), which escape it.

#include <QString>

#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/exports/reported_run.h"

namespace mantissa::html {

QString element(const QString& tag, const std::string& text, const QString& cssClass = {});
QString tableHtml(const TextTable& rows);
/// Returns an empty string if the body is empty.
QString section(const std::string& heading, const QString& body);
/// Returns the legend and the charts as inline SVG.
QString plotsHtml(const std::vector<ReportedRun>& runs);
/// Returns a complete document with its style sheet. Its content security policy forbids scripts and network requests.
std::string page(const std::string& title, const QString& body);

}  // namespace mantissa::html
