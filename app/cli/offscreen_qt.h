#pragma once

#include <QGuiApplication>
#include <memory>

namespace mantissa::cli {

/// Qt can draw text only while a QGuiApplication exists. This one uses the offscreen platform, so it needs no display,
/// and it silences Qt's warnings.
std::unique_ptr<QGuiApplication> makeHeadlessApplication();

}  // namespace mantissa::cli
