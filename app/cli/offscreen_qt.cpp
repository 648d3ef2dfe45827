#include "app/cli/offscreen_qt.h"

#include <array>
#include <clocale>
#include <iostream>

namespace mantissa::cli {

std::unique_ptr<QGuiApplication> makeHeadlessApplication() {
    static std::array<std::string, 3> words{"mantissa", "-platform", "offscreen"};
    static std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
    static int count = words.size();
    qInstallMessageHandler([](QtMsgType type, const QMessageLogContext&, const QString& message) {
        if (type != QtFatalMsg) return;
        std::cerr << "mantissa: " << message.toStdString() << '\n';
        std::_Exit(1);
    });
    auto application = std::make_unique<QGuiApplication>(count, arguments.data());
    std::setlocale(LC_NUMERIC, "C");  // Qt has just adopted the user's locale.
    return application;
}

}  // namespace mantissa::cli
