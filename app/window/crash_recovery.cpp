#include "app/window/crash_recovery.h"

#include <QDateTime>
#include <QDir>
#include <QLocale>
#include <QSettings>
#include <QStandardPaths>
#include <QUuid>

#include "app/window/qt_paths.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kAutosaveDelayMilliseconds = 300;
constexpr const char *kProjectFile = "/project.mantissa", *kWeightsFile = "/project.weights.npz",
                     *kOriginFile = "/origin.ini";

QString autosaveRoot() {
    return QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/mantissa/unsaved";
}

}  // namespace

CrashRecovery::CrashRecovery(Document& document)
    : document_(document),
      folder_(autosaveRoot() + '/' + QUuid::createUuid().toString(QUuid::Id128)),
      lock_(folder_ + ".lock") {
    autosaveTimer_.setSingleShot(true);
    autosaveTimer_.setInterval(kAutosaveDelayMilliseconds);
    const auto scheduleAutosave = [this] {
        if (!autosaveTimer_.isActive()) autosaveTimer_.start();
    };
    connect(&document, &Document::changed, this, scheduleAutosave);
    connect(&document.history(), &QUndoStack::cleanChanged, this, scheduleAutosave);
    connect(&autosaveTimer_, &QTimer::timeout, this, &CrashRecovery::autosave);
    connect(disk_.get(), &DiskWorker::failed, this, &CrashRecovery::failed);
}

CrashRecovery::~CrashRecovery() {
    disk_.reset();
    QDir(folder_).removeRecursively();
}

void CrashRecovery::autosave() {
    disk_->run([this, project = document_.project(), path = document_.path(), keep = document_.isModified()]() mutable {
        if (!keep) {
            QDir(folder_).removeRecursively();
            writtenWeights_.reset();
            return +[] {};
        }
        QDir().mkpath(autosaveRoot());
        if (!lock_.isLocked()) lock_.tryLock();
        QDir().mkpath(folder_);
        QSettings origin(folder_ + kOriginFile, QSettings::IniFormat);
        origin.setValue("title", qs(project.title));
        origin.setValue("path", path.empty() ? QString() : toString(std::filesystem::absolute(path)));
        origin.setValue("weights", toString(project.weightsPath));
        origin.sync();
        within("unsaved edits are not safe from a crash", [&] {
            if (project.weights == writtenWeights_) {
                project.weightsPath = project.weights->empty() ? Path() : toPath(folder_ + kWeightsFile);
                return saveFile(toPath(folder_ + kProjectFile), projectJson(project, toPath(folder_)));
            }
            saveProject(project, toPath(folder_ + kProjectFile));
        });
        writtenWeights_ = project.weights;
        return +[] {};
    });
}

void CrashRecovery::findAbandonedCopy() {
    for (const QFileInfo& folder : QDir(autosaveRoot()).entryInfoList(QDir::Dirs | QDir::NoDotAndDotDot, QDir::Time)) {
        abandonedFolder_ = folder.filePath();
        abandonedLock_ = std::make_unique<QLockFile>(abandonedFolder_ + ".lock");
        abandonedLock_->setStaleLockTime(0);  // Only the death of its process frees a lock.
        const QFileInfo project(abandonedFolder_ + kProjectFile);
        if (!project.exists() || !abandonedLock_->tryLock()) continue;
        const QString title = QSettings(abandonedFolder_ + kOriginFile, QSettings::IniFormat).value("title").toString();
        Q_EMIT offerChanged(tr("Mantissa ended with unsaved edits to “%1”, last made at %2.")
                                .arg(title.isEmpty() ? tr("Untitled") : title,
                                     QLocale::system().toString(project.lastModified(), QLocale::ShortFormat)));
        return;
    }
    abandonedFolder_.clear();
    abandonedLock_.reset();
    Q_EMIT offerChanged({});
}

void CrashRecovery::restore() {
    if (abandonedFolder_.isEmpty()) return;
    disk_->run([this, abandoned = abandonedFolder_] {
        const QSettings origin(abandoned + kOriginFile, QSettings::IniFormat);
        Project project = openModel(toPath(abandoned + kProjectFile));
        project.title = origin.value("title").toString().toStdString();
        project.weightsPath = toPath(origin.value("weights").toString());
        const Path path = toPath(origin.value("path").toString());
        project.openedFrom = {path};
        return [this, abandoned, project, path] {
            if (abandoned != abandonedFolder_) return;
            document_.replace(project, path);
            document_.history().resetClean();
            autosave();
            discard();
        };
    });
}

void CrashRecovery::discard() {
    if (abandonedFolder_.isEmpty()) return;
    Q_EMIT offerChanged({});
    disk_->run([this, abandoned = std::exchange(abandonedFolder_, {})] {
        QDir(abandoned).removeRecursively();
        return [this] { findAbandonedCopy(); };
    });
}

}  // namespace mantissa
