#include "app/jobs/hub_export.h"

#include <unistd.h>

#include <QProcess>

#include "engine/io/json.h"
#include "engine/support/error.h"
#include "engine/support/installation.h"

namespace mantissa {
namespace {

QString pythonProgram() {
    return qEnvironmentVariableIsEmpty("MANTISSA_PYTHON") ? "python3" : qEnvironmentVariable("MANTISSA_PYTHON");
}

/// Makes Python import the package that was installed with this program, and makes that package run this program.
QProcessEnvironment pythonEnvironment() {
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    QStringList folders{QString::fromStdString(installationFolder() / "share/mantissa/python"),
                        environment.value("PYTHONPATH")};
    folders.removeAll("");
    environment.insert("PYTHONPATH", folders.join(':'));
    environment.insert("PYTHONSAFEPATH", "1");  // Nothing is imported from the current folder.
    environment.insert("MANTISSA", QString::fromStdString(installationFolder() / "bin/mantissa"));
    return environment;
}

void startPython(QProcess& python, const QStringList& arguments) {
    python.setProcessEnvironment(pythonEnvironment());
    python.setStandardInputFile(QProcess::nullDevice());
    python.start(pythonProgram(), arguments);
    if (!python.waitForStarted(-1))
        refuse("exporting a model needs Python, but {} cannot be run. Install it, or name another in MANTISSA_PYTHON.",
               pythonProgram().toStdString());
}

/// Without these the package itself may fail to import, with a traceback for a message.
void requirePythonPackages() {
    QProcess python;
    startPython(python, {"-c",
                         "from importlib.util import find_spec\n"
                         "print(*[name for name in ('torch', 'transformers') if not find_spec(name)])"});
    python.waitForFinished(-1);
    const QString missing = QString::fromUtf8(python.readAllStandardOutput()).trimmed();
    if (!missing.isEmpty())
        refuse(
            "exporting a model needs {0}, which {1} lacks. Run `{1} -m pip install {2}`, or name another Python in "
            "MANTISSA_PYTHON.",
            QString(missing).replace(" ", " and ").toStdString(), pythonProgram().toStdString(), missing.toStdString());
}

QStringList exporterArguments(const HubExport& request, bool json) {
    QStringList arguments{"-m", "mantissa", "export-model"};
    const auto add = [&](const char* name, const auto& value) {
        arguments << QString::fromStdString(fmt::format("--{}={}", name, value));
    };
    add("text", request.text);
    add("out", request.out);
    if (request.window) add("window", *request.window);
    if (request.rows) add("rows", *request.rows);
    if (request.validationSplit) add("validation-split", *request.validationSplit);
    if (request.policy) add("policy", *request.policy);
    if (request.revision) add("revision", *request.revision);
    if (request.trustRemoteCode) arguments << "--trust-remote-code";
    if (json) arguments << "--json";
    return arguments << "--" << QString::fromStdString(request.model);
}

}  // namespace

void becomeHubExporter(const HubExport& request, bool json) {
    requirePythonPackages();
    const QProcessEnvironment environment = pythonEnvironment();
    for (const QString& name : environment.keys()) qputenv(name.toLocal8Bit(), environment.value(name).toLocal8Bit());
    std::vector<QByteArray> words{pythonProgram().toLocal8Bit()};
    for (const QString& argument : exporterArguments(request, json)) words.push_back(argument.toLocal8Bit());
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](QByteArray& word) { return word.data(); });
    execvp(argv.front(), argv.data());
    refuse("{} cannot be run.", words.front().toStdString());
}

std::vector<std::string> exportHubModel(const HubExport& request, const Cancelled& cancelled,
                                        const HubProgress& progress) {
    constexpr int kPollMilliseconds = 100, kMillisecondsToStop = 10'000;
    requirePythonPackages();
    QProcess python;
    startPython(python, exporterArguments(request, true));
    Value last;
    for (bool isRunning = true; isRunning;) {
        python.waitForFinished(kPollMilliseconds);
        isRunning = python.state() != QProcess::NotRunning;
        if (cancelled()) {
            python.terminate();  // It removes its temporary files. If it takes too long, ~QProcess() kills it.
            python.waitForFinished(kMillisecondsToStop);
            refuse("it was cancelled.");
        }
        while (python.canReadLine()) {
            // A library may print lines of its own.
            whyRefused([&] {
                Value line = parseJson(python.readLine().toStdString());
                if (const JsonCursor json(line); json["progress"])
                    progress(json["progress"].number(), json["message"].string());
                last = std::move(line);
            });
        }
    }
    const JsonCursor result(last);
    if (result["error"]) throw InputError(result["error"].string());
    if (!result["project"]) {
        const QString reason = QString::fromUtf8(python.readAllStandardError()).trimmed().section('\n', -1);
        refuse("the export failed: {}", python.exitStatus() == QProcess::CrashExit || reason.isEmpty()
                                            ? "Python was killed, perhaps for lack of memory."
                                            : reason.toStdString());
    }
    std::vector<std::string> notes;
    for (const JsonCursor& note : result["notes"].items()) notes.push_back(note.string());
    return notes;
}

}  // namespace mantissa
