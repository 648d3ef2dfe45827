#include "app/window/project_controller.h"

#include <QUrl>

#include "app/lessons/lesson.h"
#include "app/window/analysis_controller.h"
#include "app/window/pages.h"
#include "app/window/project_files.h"
#include "app/window/qt_paths.h"
#include "app/window/stored_runs.h"
#include "engine/data/starter_model.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/watched/job_log.h"

namespace mantissa {

std::vector<Path> droppablePaths(const QMimeData& dragged) {
    std::vector<Path> paths;
    for (const QUrl& url : dragged.urls()) {
        if (!url.isLocalFile()) return {};
        paths.push_back(toPath(url.toLocalFile()));
    }
    return paths.size() == 1 || std::ranges::all_of(paths, isImageFile) ? paths : std::vector<Path>{};
}

ProjectController::ProjectController(Document& document, EditorState& editor, ProjectFiles& files,
                                     AnalysisController& analysis, Pages& pages, ProblemBar& problemBar)
    : document_(document), editor_(editor), files_(files), analysis_(analysis), pages_(pages), problemBar_(problemBar) {
    connect(&document, &Document::refused, this, &ProjectController::showRefusal);
    connect(&document, &Document::changed, this, &ProjectController::withdrawRefusal);
    connect(&document, &Document::replaced, this, [this] {
        problemBar_.setMessage({});
        pages_.show(pages_.model);
    });
    connect(pages.start, &StartPage::newRequested, this, [this] { newProject(); });
    connect(pages.start, &StartPage::dataChosen, this, &ProjectController::newProject);
    connect(pages.data->panel(), &DataPanel::sourceChosen, this,
            [this](const DataSpec& source) { analysis_.chooseData(source, document_.project().graph.nodes.empty()); });
    connect(pages.data->panel(), &DataPanel::proposed, this, [this] { pages_.show(pages_.model); });
    connect(pages.advise, &AdvisePage::keepRequested, this, [this](const Variant& variant, bool widensLosses) {
        if (widensLosses)
            Q_EMIT editor_.editRequested(
                {tr("Compute the Loss in Float32"), [](Project& edited) { widenLosses(edited.training); }});
        keepVariant(variant);
    });
}

void ProjectController::newProject(const DataSpec& source) {
    files_.promptToSaveThen([this, source] {
        document_.replace(emptyProject(), {});
        if (source.empty()) return;
        pages_.data->showSource();
        pages_.show(pages_.data);
        analysis_.chooseData(source, true);
    });
}

void ProjectController::openDropped(const std::vector<Path>& paths) {
    if (paths.empty()) return;
    const Path& path = paths.front();
    if (isStoreFile(path) || isJobLog(path)) return Q_EMIT runsDropped(path);
    if (isImageFile(path)) {
        pages_.show(pages_.data);
        return pages_.data->showImageFiles(paths);
    }
    if (isModelFile(path) || isLessonFile(path)) return files_.open(path);

    // Anything else is data. It starts a new project, unless it is dropped on the Data page or on a model without data.
    const Project& project = document_.project();
    const bool needsData = project.data.empty() && !project.graph.nodes.empty() && pages_.current() == pages_.model;
    if (pages_.current() != pages_.data && !needsData) return newProject({path});
    if (needsData) pages_.data->showSource();
    pages_.show(pages_.data);
    analysis_.chooseData({path}, project.graph.nodes.empty());
}

void ProjectController::showRefusal(const QString& reason) {
    lastRefusal_ = reason;
    problemBar_.setMessage(reason);
}

void ProjectController::withdrawRefusal() {
    if (problemBar_.message() == lastRefusal_) problemBar_.setMessage({});
}

void ProjectController::keepFixedVariant(const RunLog& run) {
    const std::vector<Variant>& variants = document_.project().variants;
    const auto original = std::ranges::find(variants, run.info.variant, &Variant::name);
    if (auto fixed = fixedVariant(run, original == variants.end() ? LossScaleSettings{} : original->lossScale))
        keepVariant(std::move(*fixed));
}

bool ProjectController::keepVariant(Variant variant) {
    // It goes first, because a project opens with its first variant ticked.
    if (!editor_.addVariant(tr("Add Variant"), std::move(variant), EditorState::InsertAt::First)) return false;
    Q_EMIT variantKept(editor_.variant().name);
    pages_.show(pages_.model);
    return true;
}

}  // namespace mantissa
