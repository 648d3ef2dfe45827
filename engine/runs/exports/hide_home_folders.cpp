#include "engine/runs/exports/hide_home_folders.h"

#include <QDir>
#include <QRegularExpression>
#include <algorithm>

#include "engine/io/json.h"
#include "engine/io/project/project_json.h"

namespace mantissa {
namespace {

/// Matches this user's home folder, and any other of the usual form, since the store may be another user's.
QRegularExpression homeFolders() {
    QStringList homes{R"(/(?:home|Users)/[^/\s'"]+)", "/root"};
    for (const QString& own : {QDir::homePath(), QDir::home().canonicalPath()}) {
        if (own.size() > 1) homes.prepend(QRegularExpression::escape(own));
    }
    return QRegularExpression(R"((?<![\w.-])(?:)" + homes.join('|') + R"()(?![\w-]|\.\w))",
                              QRegularExpression::UseUnicodePropertiesOption);
}

bool isInsideFolder(const Path& path, const Path& folder) {
    return std::ranges::mismatch(folder, path).in1 == folder.end();
}

class PathHider {
public:
    PathHider(const Project& project, const LaunchSettings& launch) {
        std::vector<Path> files = project.inputFiles();
        std::erase_if(files, [&](const Path& file) { return !isPrivate(file); });
        Path shared = isPrivate(launch.folder) || files.empty() ? Path(launch.folder) : files.front().parent_path();
        const auto holdsAll = [&] {
            return std::ranges::all_of(files, [&](const Path& file) { return isInsideFolder(file, shared); });
        };
        if (!holdsAll()) shared = files.front().parent_path();
        while (!holdsAll()) shared = shared.parent_path();
        // The first of these that is a prefix of a path is removed from it.
        std::vector<Path> folders{shared, launch.folder};
        for (const std::string& input : launch.inputs) folders.push_back(Path(input).parent_path());
        for (const Path& folder : folders) {
            if (isPrivate(folder)) folders_ << QString::fromStdString(folder.string());
        }
    }

    bool isPrivate(const Path& path) const {
        return homes_.match(QString::fromStdString(path.string())).capturedStart() == 0;
    }

    void operator()(std::string& text) const {
        if (text.find('/') == std::string::npos) return;
        QString hidden = QString::fromStdString(text);
        for (const QString& folder : folders_)
            hidden = hidden == folder || hidden == folder + '/' ? "." : hidden.remove(folder + '/');
        text = hidden.replace(homes_, "~").toStdString();
    }

    Value hideInJson(const Value& value) const {
        if (value.is<std::string>()) {
            std::string text = value.as<std::string>();
            (*this)(text);
            return text;
        }
        if (!value.is<Config>()) return value;  // No list holds a path.
        Config members;
        for (const auto& [key, member] : value.as<Config>()) members[key] = hideInJson(member);
        return members;
    }

private:
    QRegularExpression homes_ = homeFolders();
    QStringList folders_;
};

}  // namespace

void hideHomeFolders(ReportedRun& run) {
    const PathHider hide(parseProject(run.project, {}), run.launch.value_or(LaunchSettings{}));
    run.project = writeJson(hide.hideInJson(parseJson(run.project)),
                            std::to_array<std::string_view>({"mantissa_project", "title"}));
    hide(run.machine);
    RunLog& log = run.compared.log;
    for (std::string* const text : {&log.info.title, &log.info.note, &log.totals.reason}) hide(*text);
    for (EventRecord& event : log.events) hide(event.message);
    for (auto* const kind : {&run.skips, &run.findings}) {
        for (ReportedRun::RepeatedEvent& repeated : *kind) hide(repeated.first.message);
    }
    for (auto& entry : run.compared.settings) hide(entry.second);
    if (!run.launch) return;
    hide(run.launch->command);
    for (std::string& caveat : run.launch->caveats) hide(caveat);
    if (hide.isPrivate(run.launch->folder)) run.launch->folder.clear();
}

}  // namespace mantissa
