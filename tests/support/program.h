#pragma once

#include <QProcess>
#include <QRegularExpression>

#include "engine/files/json.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// The real program, run in `folder` with a store there and no display.
class ProgramRun {
public:
    /// `launcher` is a command that starts it, such as mpirun.
    ProgramRun(const Scratch& folder, const QStringList& arguments, const QStringList& launcher = {}) {
        QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
        for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "XDG_RUNTIME_DIR"})
            environment.remove(name);
        environment.insert("MANTISSA_STORE", (folder / "runs.sqlite").c_str());
        process.setProcessEnvironment(environment);
        process.setWorkingDirectory(folder.path().c_str());
        const QStringList words = launcher + QStringList{MANTISSA_PROGRAM} + arguments;
        process.start(words.front(), words.mid(1));
    }

    /// The exit status, or -1 after a signal.
    int finish() {
        process.waitForFinished(-1);
        output += process.readAllStandardOutput();
        errors += process.readAllStandardError();
        return process.exitStatus() == QProcess::NormalExit ? process.exitCode() : -1;
    }

    /// Reads on until standard output has so many lines. False if the program ends first.
    bool awaitLines(int count) {
        while (output.count('\n') < count && process.waitForReadyRead(-1)) output += process.readAllStandardOutput();
        return output.count('\n') >= count;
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

/// A run's steps, events and probes as they are exported, less its id and its timings.
inline QString logOf(const Scratch& folder, const QString& run) {
    QString log;
    for (const char* table : {"steps", "events", "probes"}) {
        ProgramRun(folder, {"export", run, "--format", "jsonl", "--table", table, "--out", "log"}).finish();
        log += QString::fromStdString(contentsOf(folder / "log"));
        std::filesystem::remove(folder / "log");
    }
    return log.remove(QRegularExpression("\"(run|variant|step_ms)\": [^,}]*"));
}

}  // namespace mantissa::testing
