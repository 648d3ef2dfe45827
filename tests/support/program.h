#pragma once

#include <QProcess>
#include <QRegularExpression>

#include "engine/io/json.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// The real program, run in `folder` with a store there and no display.
class ProgramRun {
public:
    /// `launcher` is a command that wraps the program, such as mpirun.
    ProgramRun(const TempDir& folder, const QStringList& arguments, const QStringList& launcher = {}) {
        QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
        for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "XDG_RUNTIME_DIR"})
            environment.remove(name);
        environment.insert("MANTISSA_STORE", (folder / "runs.sqlite").c_str());
        process.setProcessEnvironment(environment);
        process.setWorkingDirectory(folder.path().c_str());
        const QStringList words = launcher + QStringList{MANTISSA_PROGRAM} + arguments;
        process.start(words.front(), words.mid(1));
    }

    /// Waits for the program to end. Returns its exit status, or -1 if a signal killed it.
    int finish() {
        process.waitForFinished(-1);
        output += process.readAllStandardOutput();
        errors += process.readAllStandardError();
        return process.exitStatus() == QProcess::NormalExit ? process.exitCode() : -1;
    }

    /// Waits until standard output has at least `count` lines. False if the program ends first.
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

/// Gives each test of a subclass a folder of its own to run the program in.
class ProgramFixture {
protected:
    /// Runs the program and returns its exit status. `command` is split at spaces, except within double quotes.
    int run(const QString& command, const QStringList& launcher = {}) {
        ProgramRun program(*folder_, QProcess::splitCommand(command), launcher);
        const int status = program.finish();
        output_ = program.output;
        errors_ = program.errors;
        return status;
    }

    /// The last line that a command with --json has printed.
    Config lastLine() const { return parseJson(output_.trimmed().section('\n', -1).toStdString()).as<Config>(); }
    Path path(const std::string& name) const { return *folder_ / name; }
    std::string read(const std::string& name) const { return contentsOf(path(name)); }

    // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
    std::unique_ptr<TempDir> folder_;
    QString output_, errors_;
    // NOLINTEND(misc-non-private-member-variables-in-classes)
};

#define VERIFY_RUNS(...) QVERIFY2(run(__VA_ARGS__) == 0, qPrintable(errors_))
#define VERIFY_REFUSED(command, part)                     \
    do {                                                  \
        QVERIFY2(run(command) == 2, qPrintable(errors_)); \
        VERIFY_CONTAINS(errors_, part);                   \
    } while (false)

/// Returns a run's steps, events and probes as they are exported, without its id, its variant and its timings.
inline QString exportedLog(const TempDir& folder, const QString& run) {
    QString log;
    for (const char* table : {"steps", "events", "probes"}) {
        ProgramRun(folder, {"export", run, "--format", "jsonl", "--table", table, "--out", "log"}).finish();
        log += QString::fromStdString(contentsOf(folder / "log"));
        std::filesystem::remove(folder / "log");
    }
    return log.remove(QRegularExpression("\"(run|variant|step_ms)\": [^,}]*"));
}

}  // namespace mantissa::testing
