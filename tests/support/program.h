#pragma once

#include <QProcess>

#include "engine/files/json.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// The real program, run in `folder` with a store there and no display.
class ProgramRun {
public:
    ProgramRun(const Scratch& folder, const QStringList& arguments) {
        QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
        for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "XDG_RUNTIME_DIR"})
            environment.remove(name);
        environment.insert("MANTISSA_STORE", (folder / "runs.sqlite").c_str());
        process.setProcessEnvironment(environment);
        process.setWorkingDirectory(folder.path().c_str());
        process.start(MANTISSA_PROGRAM, arguments);
    }

    /// The exit status, or -1 after a signal.
    int finish() {
        process.waitForFinished(-1);
        output += process.readAllStandardOutput();
        errors += process.readAllStandardError();
        return process.exitStatus() == QProcess::NormalExit ? process.exitCode() : -1;
    }

    /// Standard output as JSON Lines.
    std::vector<Config> lines() {
        finish();
        std::vector<Config> parsed;
        for (const QString& line : output.split('\n', Qt::SkipEmptyParts))
            parsed.push_back(parseJson(line.toStdString()).as<Config>());
        return parsed;
    }

    QProcess process;
    QString output;
    QString errors;
};

}  // namespace mantissa::testing
