#include "app/window/lessons/lesson_controller.h"

#include <QMessageBox>

#include "app/jobs/lesson_job.h"
#include "app/reports/lesson_page.h"
#include "app/window/compare_controller.h"
#include "app/window/lessons/spotlight.h"
#include "app/window/pages.h"
#include "app/window/project_files.h"
#include "app/window/qt_paths.h"
#include "app/window/training_controller.h"
#include "engine/io/bundled_files.h"
#include "engine/io/output_file.h"
#include "engine/support/overloaded.h"
#include "engine/training/preflight_checks.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/stage.h"

namespace mantissa {

std::vector<StartCard> describeBundledLessons() {
    std::vector<StartCard> lessons;
    for (const Path& path : bundledLessons()) {
        StartCard entry{toString(path.stem()), QObject::tr("This lesson cannot be read. Choose it to see why.")};
        std::ignore = whyRefused([&] {
            const Lesson lesson = openLesson(path);
            entry = {qs(lesson.title), qs(lesson.summary)};
        });
        entry.title.prepend(QString("%1. ").arg(lessons.size() + 1));
        lessons.push_back(entry);
    }
    return lessons;
}

LessonController::LessonController(LessonPanel& panel, Document& document, EditorState& editor, ProjectFiles& files,
                                   DiskWorker& disk, TrainingController& training, CompareController& compare,
                                   Pages& pages)
    : panel_(panel),
      document_(document),
      editor_(editor),
      files_(files),
      disk_(disk),
      training_(training),
      compare_(compare),
      pages_(pages) {
    connect(pages.start, &StartPage::lessonChosen, this, &LessonController::openBundled);
    connect(&files, &ProjectFiles::lessonChosen, this, [this](const Path& path) {
        files_.addToRecentFiles(path);
        openFile(path);
    });
    connect(&panel, &LessonPanel::stepShown, this, &LessonController::prepareStep);
    connect(&training, &TrainingController::runPressed, this, &LessonController::onRunPressed);
    connect(&training, &TrainingController::aboutToFix, this, &LessonController::onFixPressed);
    connect(&panel, &LessonPanel::actionRequested, this, &LessonController::runStep);
    connect(&panel, &LessonPanel::exportRequested, this, &LessonController::exportLesson);
    connect(&panel, &LessonPanel::restartRequested, this, [this] { begin(Lesson(panel_.lesson())); });
    connect(&panel, &LessonPanel::closeRequested, this, &LessonController::close);
    connect(&job_, &BackgroundJob::failed, this, [this](const std::string& error) { panel_.fail(asSentence(error)); });
    connect(&training, &TrainingController::stateChanged, this, [this](RunState state) {
        if (state == RunState::Idle && std::exchange(isWaitingForRun_, false)) onTrainingEnded();
    });
    connect(&compare, &CompareController::sweepEnded, this, [this](const std::vector<int64_t>& runs) {
        if (std::exchange(isWaitingForSweep_, false)) finishTrainingStep(runs);
    });
}

void LessonController::openBundled(size_t index) {
    openFile(bundledLessons().at(index));
}

void LessonController::openFile(const Path& path) {
    disk_.run([this, path] { return [this, lesson = openLesson(path)] { begin(lesson); }; });
}

bool LessonController::confirmLeaving() {
    return !panel_.hasUnsavedAnswers() ||
           QMessageBox::question(panel_.window(), tr("Answers Not Exported"),
                                 tr("What you wrote in this lesson has not been exported. Discard it?"),
                                 QMessageBox::Discard | QMessageBox::Cancel,
                                 QMessageBox::Cancel) == QMessageBox::Discard;
}

void LessonController::begin(const Lesson& lesson) {
    if (!confirmLeaving()) return;
    const auto start = [this, lesson] {
        job_.cancel();
        isWaitingForRun_ = isWaitingForSweep_ = false;
        lastRuns_.clear();
        pages_.compare->picker().choose({});
        if (lesson.project) files_.setProject(*lesson.project, {});
        projectGeneration_ = document_.generation();
        panel_.begin(lesson);
    };
    lesson.project ? files_.promptToSaveThen(start) : start();
}

void LessonController::close() {
    if (!confirmLeaving()) return;
    panel_.markSaved();
    panel_.hide();
    highlight({});
}

void LessonController::highlight(std::optional<WatchTarget> target) {
    delete spotlight_;
    delete stage_;
    if (!target) return pages_.train->emphasize(nullptr);
    // Each target's page, and the object name of its widget there.
    const std::map<WatchTarget, std::pair<QWidget*, const char*>> widgets{
        {WatchTarget::Bits, {pages_.numbers, "number"}},
        {WatchTarget::Ranges, {pages_.numbers, "ranges"}},
        {WatchTarget::Sum, {pages_.numbers, "runningSum"}},
        {WatchTarget::Block, {pages_.numbers, "blockChart"}},
        {WatchTarget::Graph, {pages_.model, "graph"}},
        {WatchTarget::Preview, {pages_.data, "preview"}},
        {WatchTarget::Loss, {pages_.train, "loss"}},
        {WatchTarget::Divergence, {pages_.train, "divergence"}},
        {WatchTarget::Validation, {pages_.train, "validation"}},
        {WatchTarget::Scale, {pages_.train, "scale"}},
        {WatchTarget::Skips, {pages_.train, "skips"}},
        {WatchTarget::LostUpdates, {pages_.train, "lostUpdates"}},
        {WatchTarget::Events, {pages_.train, "events"}},
        {WatchTarget::Layers, {pages_.train, "measure"}},
        {WatchTarget::Exponents, {pages_.train, "probedTensors"}},
        {WatchTarget::Cause, {pages_.train, "cause"}},
        {WatchTarget::Verdict, {pages_.compare, "verdicts"}},
        {WatchTarget::Figures, {pages_.compare, "comparedFigures"}},
    };
    const auto& [page, name] = widgets.at(*target);
    if (page == pages_.data) pages_.data->showPreview();
    pages_.show(page);
    delete page->findChild<Stage*>();  // The user may have enlarged a card.
    spotlight_ = new Spotlight(page->findChild<QWidget*>(name));
    pages_.train->emphasize(spotlight_);
    for (QTabWidget* tabs : page->findChildren<QTabWidget*>()) {
        for (int i = 0; i < tabs->count(); ++i) {
            if (tabs->widget(i)->isAncestorOf(spotlight_)) tabs->setCurrentIndex(i);
        }
    }
    QWidget* const card = spotlight_->parentWidget();
    if (!isPresenting_ || card->property("role") != "card" || !card->isVisible()) return;
    stage_ = new Stage(card, false);
    spotlight_->hide();
}

void LessonController::setPresenting(bool isPresenting) {
    isPresenting_ = isPresenting;
    if (!panel_.isHidden()) highlight(panel_.lesson().steps[panel_.currentStep()].watched);
}

bool LessonController::isOnLessonsProject() const {
    return !panel_.isHidden() && projectGeneration_ == document_.generation();
}

void LessonController::prepareStep() {
    const LessonStep& step = panel_.lesson().steps[panel_.currentStep()];
    highlight(step.watched);
    if (!step.action) return;
    if (const auto* const sum = std::get_if<ShowSum>(&*step.action)) {
        const bool isDone = panel_.work().steps[panel_.currentStep()].outcome.has_value();
        pages_.numbers->showSum(sum->format, qs(sum->start), qs(sum->addend), static_cast<int>(sum->times), isDone);
    }
    const auto* const train = std::get_if<TrainVariants>(&*step.action);
    if (train != nullptr && training_.isIdle() && isOnLessonsProject()) training_.selectVariants(train->variants);
}

void LessonController::onRunPressed() {
    if (!isOnLessonsProject() || panel_.busyStep()) return;
    const size_t index = panel_.currentStep();
    const LessonStep& step = panel_.lesson().steps[index];
    const auto* const train = step.action ? std::get_if<TrainVariants>(&*step.action) : nullptr;
    if (train == nullptr) return;
    // Any other run is the learner's own, and one that cannot start is refused in the usual way.
    const bool doesStep = !whyRefused([&] {
        Project ticked = training_.currentRequest().project;
        for (const std::string& name : train->variants) std::ignore = ticked.variant(name);
        checkTrainable(ticked);
        if (!panel_.work().steps[index].outcome) applySettingsOf(step);
    });
    if (!doesStep) return;
    panel_.setBusy(index);
    isWaitingForRun_ = true;
}

void LessonController::onFixPressed() {
    if (!isOnLessonsProject() || panel_.busyStep()) return;
    // The button appears as soon as the run fails, which is a step before the lesson asks for the fix.
    const std::vector<LessonStep>& steps = panel_.lesson().steps;
    size_t index = panel_.currentStep();
    const auto isFix = [&](size_t i) {
        const std::optional<LessonAction>& action = steps[i].action;
        return action && std::holds_alternative<FixOverflow>(*action);
    };
    if (!isFix(index)) ++index;
    if (index == steps.size() || !isFix(index)) return;
    panel_.turn(static_cast<int>(index - panel_.currentStep()));
    panel_.setBusy(index);
    isWaitingForRun_ = true;
}

void LessonController::applySettingsOf(const LessonStep& step) {
    Project changed = document_.project();
    step.applySettings(changed);
    // Edits made by the lesson alone should not prompt the user to save.
    const bool wasUntouched = !document_.isModified() && document_.path().empty();
    if (!step.settings.empty()) document_.edit({qs(step.title), [&](Project& project) { project = changed; }});
    if (wasUntouched) document_.history().setClean();
}

void LessonController::runStep(size_t index) {
    files_.commitTypedText();
    if (!training_.isIdle() || compare_.isSweeping())
        return panel_.fail(tr("A run is still going. Stop it, or wait for it to end."));
    // If another project has been opened since the lesson began, go back to the lesson's own.
    if (const std::optional<Project>& own = panel_.lesson().project;
        own && projectGeneration_ != document_.generation()) {
        return files_.promptToSaveThen([this, index, project = *own] {
            files_.setProject(project, {});
            projectGeneration_ = document_.generation();
            runStep(index);
        });
    }
    const LessonStep& step = panel_.lesson().steps.at(index);
    panel_.setBusy(index);
    const std::optional<std::string> error = whyRefused([&] {
        applySettingsOf(step);
        if (step.action) runAction(*step.action);
    });
    error ? panel_.fail(asSentence(*error)) : highlight(step.watched);
}

void LessonController::runAction(const LessonAction& action) {
    const Project& project = document_.project();
    const BackendChoice backend = training_.backend();
    const auto showVariant = [&](const std::string& name) {
        editor_.showVariant(&project.variant(name) - project.variants.data());
    };
    std::visit(Overloaded{
                   [&](const ShowNumber& show) {
                       pages_.show(pages_.numbers);
                       pages_.numbers->showNumber(qs(show.number));
                       panel_.finish(evaluateAction(show));
                   },
                   [&](const ShowSum& show) {
                       pages_.show(pages_.numbers);
                       pages_.numbers->showSum(show.format, qs(show.start), qs(show.addend),
                                               static_cast<int>(show.times), true);
                       panel_.finish(evaluateAction(show));
                   },
                   [&](const ShowBlock& show) {
                       pages_.show(pages_.numbers);
                       pages_.numbers->showBlock(qs(show.numbers), show.recipe);
                       panel_.finish(evaluateAction(show));
                   },
                   [&](const ShowLayer& show) {
                       pages_.show(pages_.model);
                       showVariant(show.variant);
                       editor_.selectLayers({show.layer});
                       panel_.finish({});
                   },
                   [&](const ShowPreview& show) {
                       showVariant(show.variant);
                       pages_.data->showPreview();
                       pages_.show(pages_.data);
                       pages_.data->preview().showTestChart(show.narrowCoordinates);
                       job_.start([this, show, project, backend](const Cancelled&) {
                           return [this, outcome = evaluateAction(show, project, {backend.name, 1})] {
                               panel_.finish(outcome);
                           };
                       });
                   },
                   [&](const TrainVariants& train) {
                       checkTrainable(withVariants(project, train.variants));
                       training_.selectVariants(train.variants);
                       isWaitingForRun_ = true;
                       training_.launch(training_.currentRequest(), false);
                   },
                   [&](const SweepVariants& sweep) {
                       planLessonSweep(sweep, project);  // Throws if the sweep is not valid for this project.
                       training_.selectVariants(sweep.variants);
                       pages_.show(pages_.compare);
                       pages_.compare->picker().setSweep(sweep.seeds, sweep.variation);
                       isWaitingForSweep_ = true;
                       compare_.sweep();
                   },
                   [&](const FixOverflow&) {
                       job_.start([this, path = training_.storePath(), runs = lastRuns_, backend](const Cancelled&) {
                           return [this, request = std::make_shared<TrainingRequest>(
                                             requestToFixFirstOverflow(path, runs, backend))] {
                               if (!training_.isIdle()) return panel_.fail(tr("Another run was started first."));
                               isWaitingForRun_ = true;
                               training_.launch(std::move(*request), false);
                           };
                       });
                   },
               },
               action);
}

void LessonController::onTrainingEnded() {
    const auto wasStopped = [](const RunLog& run) { return run.totals.status == RunStatus::Stopped; };
    lastRuns_ = std::ranges::any_of(pages_.train->runs(), wasStopped) ? std::vector<int64_t>{} : training_.shownRuns();
    finishTrainingStep(lastRuns_);
}

void LessonController::finishTrainingStep(const std::vector<int64_t>& runs) {
    if (runs.empty()) return panel_.fail(tr("The training did not get to its end. Press the button to try again."));
    job_.start([this, runs, path = training_.storePath()](const Cancelled&) {
        Store store(path, Store::Access::Existing);
        return [this, outcome = measureRuns(store, runs)] { panel_.finish(outcome); };
    });
}

void LessonController::exportLesson() {
    QWidget* const window = panel_.window();
    const Path path =
        askWhereToSave(window, tr("Export Lesson"), tr("Web pages (*.html)"), qs(panel_.lesson().title), "html");
    if (path.empty()) return;
    disk_.run([this, path, lesson = panel_.lesson(), work = panel_.work(), font = window->font()] {
        OutputFile(path, FileKind::WebPage).write(lessonPage(lesson, work, font));
        return [this, path] {
            panel_.markSaved();
            Q_EMIT exported(toString(path));
        };
    });
}

}  // namespace mantissa
