#pragma once

// The parts of a web page. Every word goes through element() or Drawing::svg(), so none can become markup.

#include <QString>

#include "engine/runs/comparison/tables.h"
#include "engine/runs/exports/digest.h"

namespace mantissa::html {

QString element(const QString& tag, const std::string& words, const QString& role = {});
QString tableOf(const TextTable& rows);
/// Nothing, if the body is empty.
QString section(const std::string& heading, const QString& body);
QString plotsOf(const std::vector<RunDigest>& runs);
/// Whole, with its style. It can fetch nothing and run nothing.
std::string page(const std::string& title, const QString& body);

}  // namespace mantissa::html
