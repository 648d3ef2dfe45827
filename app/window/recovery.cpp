#include "app/window/recovery.h"

#include <QDateTime>
#include <QDir>
#include <QLocale>
#include <QSettings>
#include <QStandardPaths>
#include <QUuid>

#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "widgets/parts.h"

namespace mantissa {
namespace {

constexpr int kDelayMilliseconds = 300;
constexpr const char *kProject = "/project.mantissa", *kWeights = "/project.weights.npz", *kOrigin = "/origin.ini";

QString home() {
    return QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/mantissa/unsaved";
}

}  // namespace

Recovery::Recovery(Document& document)
    : document_(document),
      folder_(home() + '/' + QUuid::createUuid().toString(QUuid::Id128)),
      lock_(folder_ + ".lock") {
    delay_.setSingleShot(true);
    delay_.setInterval(kDelayMilliseconds);
    const auto writeSoon = [this] {
        if (!delay_.isActive()) delay_.start();
    };
    connect(&document, &Document::changed, this, writeSoon);
    connect(&document.history(), &QUndoStack::cleanChanged, this, writeSoon);
    connect(&delay_, &QTimer::timeout, this, &Recovery::write);
    connect(disk_.get(), &DiskWorker::failed, this, &Recovery::failed);
}

Recovery::~Recovery() {
    disk_.reset();
    QDir(folder_).removeRecursively();
}

void Recovery::write() {
    disk_->run([this, project = document_.project(), path = document_.path(), keep = document_.isModified()]() mutable {
        if (!keep) {
            QDir(folder_).removeRecursively();
            writtenWeights_.reset();
            return +[] {};
        }
        QDir().mkpath(home());
        if (!lock_.isLocked()) lock_.tryLock();
        QDir().mkpath(folder_);
        QSettings origin(folder_ + kOrigin, QSettings::IniFormat);
        origin.setValue("title", qs(project.title));
        origin.setValue("path", path.empty() ? QString() : toString(std::filesystem::absolute(path)));
        origin.setValue("weights", toString(project.weightsPath));
        origin.sync();
        within("unsaved edits are not safe from a crash", [&] {
            if (project.weights == writtenWeights_) {
                project.weightsPath = project.weights->empty() ? Path() : toPath(folder_ + kWeights);
                return saveFile(toPath(folder_ + kProject), projectJson(project, toPath(folder_)));
            }
            saveProject(project, toPath(folder_ + kProject));
        });
        writtenWeights_ = project.weights;
        return +[] {};
    });
}

void Recovery::lookForLeftEdits() {
    for (const QFileInfo& folder : QDir(home()).entryInfoList(QDir::Dirs | QDir::NoDotAndDotDot, QDir::Time)) {
        left_ = folder.filePath();
        leftLock_ = std::make_unique<QLockFile>(left_ + ".lock");
        leftLock_->setStaleLockTime(0);  // Only the death of its process frees a lock.
        const QFileInfo project(left_ + kProject);
        if (!project.exists() || !leftLock_->tryLock()) continue;
        const QString title = QSettings(left_ + kOrigin, QSettings::IniFormat).value("title").toString();
        Q_EMIT offered(tr("Mantissa ended with unsaved edits to “%1”, last made at %2.")
                           .arg(title.isEmpty() ? tr("Untitled") : title,
                                QLocale::system().toString(project.lastModified(), QLocale::ShortFormat)));
        return;
    }
    left_.clear();
    leftLock_.reset();
    Q_EMIT offered({});
}

void Recovery::restore() {
    if (left_.isEmpty()) return;
    disk_->run([this, left = left_] {
        const QSettings origin(left + kOrigin, QSettings::IniFormat);
        Project project = openModel(toPath(left + kProject));
        project.title = origin.value("title").toString().toStdString();
        project.weightsPath = toPath(origin.value("weights").toString());
        const Path path = toPath(origin.value("path").toString());
        project.openedFrom = {path};
        return [this, left, project, path] {
            if (left != left_) return;
            document_.replace(project, path);
            document_.history().resetClean();
            write();
            discard();
        };
    });
}

void Recovery::discard() {
    if (left_.isEmpty()) return;
    Q_EMIT offered({});
    disk_->run([this, left = std::exchange(left_, {})] {
        QDir(left).removeRecursively();
        return [this] { lookForLeftEdits(); };
    });
}

}  // namespace mantissa
