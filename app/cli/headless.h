#pragma once

#include <QGuiApplication>
#include <memory>

namespace mantissa::cli {

/// Text can be drawn only while there is an application. This one needs no display, and keeps quiet about lacking one.
std::unique_ptr<QGuiApplication> makeHeadlessApplication();

}  // namespace mantissa::cli
