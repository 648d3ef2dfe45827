#include "app/window/project_files.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QSettings>

#include "app/lessons/lesson.h"
#include "app/window/qt_paths.h"
#include "engine/io/bundled_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"
#include "engine/project/saved_optimizer_state.h"
#include "engine/support/installation.h"
#include "widgets/common/qt_strings.h"
#include "widgets/editor_state.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

constexpr const char* kRecentFilesKey = "recentFiles";
constexpr int kMaxRecentFiles = 5;

}  // namespace

std::vector<Project> exampleProjects() {
    std::vector<Path> paths = bundledProjects();
    if (paths.empty())
        throw std::runtime_error("the examples are missing from " + installationFolder().string() +
                                 "/share. Install it again.");
    std::ranges::stable_partition(paths, [](const Path& path) { return path.stem() == "fashion-cnn"; });
    std::vector<Project> examples(paths.size());
    std::ranges::transform(paths, examples.begin(), openModel);
    std::ranges::stable_partition(examples, [](const Project& example) { return !example.data.empty(); });
    return examples;
}

Path askWhereToSave(QWidget* window, const QString& title, const QString& filter, const QString& suggestion,
                    const QString& suffix) {
    QFileDialog dialog(window, title, {}, filter);
    dialog.setDefaultSuffix(suffix);
    followFilterWithSuffix(dialog);
    dialog.selectFile(QString(suggestion).replace('/', '-') + "." + suffix);
    return toPath(askForFileName(dialog));
}

void ProjectFiles::browse() {
    const FileFormats models = readableModelFormats();
    const QString name = QFileDialog::getOpenFileName(
        window_, tr("Open"), {},
        tr("%1 and lessons (%2 %3);;All files (*)")
            .arg(qs(labelsOf(models)), qs(globsOf(models)), qs(globsOf({FileKind::Lesson}))));
    if (!name.isEmpty()) open(toPath(name));
}

void ProjectFiles::open(const Path& path) {
    if (isLessonFile(path)) return Q_EMIT lessonChosen(path);
    open([path] { return openModel(path); }, path);
}

void ProjectFiles::open(const std::function<Project()>& load, const Path& path) {
    promptToSaveThen([this, load, path] {
        disk_.run([this, load, path] { return [this, project = load(), path] { setProject(project, path); }; });
    });
}

void ProjectFiles::setProject(const Project& project, const Path& path) {
    // Saving must never write over an example, or put a project in place of the Keras model that it came from.
    const bool isExample = isExampleName(path) || isBundledProject(path);
    document_.replace(project, isExample || importFormatOf(path) != nullptr ? Path() : path);
    if (!path.empty() && !isExample) addToRecentFiles(path);
}

void ProjectFiles::commitTypedText() const {
    if (QWidget* const focused = window_->focusWidget(); focused != nullptr && focused->hasFocus()) {
        focused->clearFocus();
        if (focused->isVisible()) focused->setFocus();
    }
}

void ProjectFiles::save(const Callback& onDone) {
    commitTypedText();
    document_.path().empty() ? saveAs(onDone) : saveTo(document_.path(), onDone);
}

void ProjectFiles::saveAs(const Callback& onDone) {
    const Path path = askWhereToSave(window_, tr("Save Project"), qs(nameFiltersOf({FileKind::Project})),
                                     titleOf(document_.project()), "mantissa");
    if (!path.empty()) saveTo(path, onDone);
}

void ProjectFiles::saveTo(const Path& path, const Callback& onDone) {
    disk_.run([this, project = document_.project(), path, onDone, generation = document_.generation()] {
        saveProject(project, path);
        return [this, project, path, onDone, generation] {
            if (generation == document_.generation()) document_.markSaved(project, path);
            addToRecentFiles(path);
            onDone();
        };
    });
}

void ProjectFiles::chooseWeights() {
    const FileFormats models = importFormats();
    const QString name = QFileDialog::getOpenFileName(
        window_, tr("Load Weights"), {},
        tr("Weights and %1 (%2 %3);;All files (*)")
            .arg(qs(labelsOf(models)), qs(globsOf({FileKind::WeightArrays})), qs(globsOf(models))));
    if (name.isEmpty()) return;
    disk_.run(
        [this, path = toPath(name), training = document_.project().training, generation = document_.generation()] {
            Project loaded{.weightsPath = path, .training = training};
            const DataSpec trainedOn = loadWeights(loaded);
            return [this, loaded, trainedOn, generation] {
                if (generation != document_.generation()) return;
                document_.edit({tr("Load Weights"), [&](Project& edited) {
                                    edited.weights = loaded.weights;
                                    edited.weightsPath = loaded.weightsPath;
                                    if (trainedOn.hasPreprocessing()) edited.data.copyPreprocessingFrom(trainedOn);
                                    edited.optimizerState = loaded.optimizerState;
                                    dropStateOfOtherOptimizer(edited, loaded.training.optimizer.className);
                                    projectNotices(edited);  // Throws if the weights do not fit.
                                }});
            };
        });
}

void ProjectFiles::promptToSaveThen(const Callback& onDone) {
    commitTypedText();
    if (!document_.isModified()) return onDone();
    const auto answer =
        QMessageBox::question(window_, tr("Unsaved Edits"), tr("Save your edits to this project first?"),
                              QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, QMessageBox::Save);
    if (answer == QMessageBox::Save) save(onDone);
    if (answer == QMessageBox::Discard) onDone();
}

QStringList ProjectFiles::recentFiles() {
    return QSettings().value(kRecentFilesKey).toStringList();
}

void ProjectFiles::addToRecentFiles(const Path& path) {
    QStringList paths = recentFiles();
    paths.prepend(toString(std::filesystem::absolute(path).lexically_normal()));
    paths.removeDuplicates();
    paths = paths.mid(0, kMaxRecentFiles);
    QSettings().setValue(kRecentFilesKey, paths);
    Q_EMIT recentFilesChanged(paths);
}

}  // namespace mantissa
