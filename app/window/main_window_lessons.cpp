// Wires a lesson's steps to the controls that a learner would use by hand.

#include <QMessageBox>

#include "app/jobs/lesson_job.h"
#include "app/reports/lesson_page.h"
#include "app/window/lessons/spotlight.h"
#include "app/window/main_window.h"
#include "engine/io/bundled_files.h"
#include "engine/io/output_file.h"
#include "engine/support/overloaded.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {

std::vector<Offering> MainWindow::lessonsOnOffer() {
    std::vector<Offering> lessons;
    for (const Path& path : shippedLessons()) {
        Offering offering{toString(path.stem()), tr("This lesson cannot be read. Choose it to see why.")};
        std::ignore = whyRefused([&] {
            const Lesson lesson = openLesson(path);
            offering = {qs(lesson.title), qs(lesson.summary)};
        });
        offering.title.prepend(QString("%1. ").arg(lessons.size() + 1));
        lessons.push_back(offering);
    }
    return lessons;
}

void MainWindow::connectLessons() {
    connect(start_, &StartPage::lessonChosen, this,
            [this](size_t index) { openLessonFile(shippedLessons().at(index)); });
    connect(&files_, &ProjectFiles::lessonChosen, this, [this](const Path& path) {
        files_.remember(path);
        openLessonFile(path);
    });
    connect(lesson_, &LessonPanel::watchRequested, this, &MainWindow::watch);
    connect(lesson_, &LessonPanel::actionRequested, this, &MainWindow::doLessonStep);
    connect(lesson_, &LessonPanel::exportRequested, this, &MainWindow::exportLesson);
    connect(lesson_, &LessonPanel::restartRequested, this, [this] { beginLesson(Lesson(lesson_->lesson())); });
    connect(lesson_, &LessonPanel::closeRequested, this, [this] {
        if (!mayLeaveLesson()) return;
        lesson_->markSaved();
        lesson_->hide();
        watch({});
    });
    connect(&lessonJob_, &BackgroundJob::failed, this,
            [this](const std::string& why) { lesson_->fail(asSentence(why)); });
    connect(&session_, &RunSession::stateChanged, this, [this](RunState state) {
        if (state != RunState::Idle || !std::exchange(lessonAwaitsRun_, false)) return;
        const auto wasStopped = [](const RunLog& run) { return run.tally.status == RunStatus::Stopped; };
        lessonRuns_ = std::ranges::any_of(train_->runs(), wasStopped) ? std::vector<int64_t>{} : shownRuns();
        finishLessonStep(lessonRuns_);
    });
    connect(&comparisons_, &CompareController::sweepEnded, this, [this](const std::vector<int64_t>& runs) {
        if (std::exchange(lessonAwaitsSweep_, false)) finishLessonStep(runs);
    });
}

void MainWindow::openLessonFile(const Path& path) {
    disk_.run([this, path] { return [this, lesson = openLesson(path)] { beginLesson(lesson); }; });
}

bool MainWindow::mayLeaveLesson() {
    return !lesson_->hasUnsavedWriting() ||
           QMessageBox::question(
               this, tr("Answers Not Exported"), tr("What you wrote in this lesson has not been exported. Discard it?"),
               QMessageBox::Discard | QMessageBox::Cancel, QMessageBox::Cancel) == QMessageBox::Discard;
}

void MainWindow::beginLesson(const Lesson& lesson) {
    if (!mayLeaveLesson()) return;
    const auto begin = [this, lesson] {
        lessonJob_.cancel();
        lessonAwaitsRun_ = lessonAwaitsSweep_ = false;
        lessonRuns_.clear();
        compare_->picker().choose({});
        if (lesson.project) files_.adopt(*lesson.project, {});
        lessonGeneration_ = document_.generation();
        lesson_->begin(lesson);
    };
    lesson.project ? files_.afterSettlingEdits(begin) : begin();
}

void MainWindow::watch(std::optional<Watched> part) {
    delete spotlight_;
    if (!part) return train_->enlarge(nullptr);
    using enum Watched;
    const std::map<Watched, std::pair<QWidget*, const char*>> places{
        {Bits, {numbers_, "number"}},         {Ranges, {numbers_, "ranges"}},          {Sum, {numbers_, "runningSum"}},
        {Graph, {model_, "graph"}},           {Preview, {data_, "preview"}},           {Loss, {train_, "loss"}},
        {Divergence, {train_, "divergence"}}, {Validation, {train_, "validation"}},    {Scale, {train_, "scale"}},
        {Skips, {train_, "skips"}},           {LostUpdates, {train_, "lostUpdates"}},  {Events, {train_, "events"}},
        {Layers, {train_, "measure"}},        {Exponents, {train_, "probedTensors"}},  {Cause, {train_, "cause"}},
        {Verdict, {compare_, "verdicts"}},    {Figures, {compare_, "comparedFigures"}}};
    const auto& [page, name] = places.at(*part);
    if (page == data_) data_->showPreview();
    showPage(page);
    spotlight_ = new Spotlight(page->findChild<QWidget*>(name));
    train_->enlarge(spotlight_);
}

void MainWindow::doLessonStep(size_t index) {
    files_.finishTyping();
    if (runState() != RunState::Idle || comparisons_.isSweeping())
        return lesson_->fail(tr("A run is still going. Stop it, or wait for it to end."));
    if (const std::optional<Project>& own = lesson_->lesson().project;
        own && lessonGeneration_ != document_.generation()) {
        return files_.afterSettlingEdits([this, index, project = *own] {
            files_.adopt(project, {});
            lessonGeneration_ = document_.generation();
            doLessonStep(index);
        });
    }
    const LessonStep& step = lesson_->lesson().steps.at(index);
    lesson_->setBusy(index);
    const std::optional<std::string> fault = whyRefused([&] {
        Project changed = document_.project();
        step.applySettings(changed);
        // The lesson's own edits are nothing to be asked about on leaving.
        const bool wasUntouched = !document_.isModified() && document_.path().empty();
        if (!step.settings.empty()) document_.edit({qs(step.title), [&](Project& project) { project = changed; }});
        if (wasUntouched) document_.history().setClean();
        if (step.action) act(*step.action);
    });
    fault ? lesson_->fail(asSentence(*fault)) : watch(step.watched);
}

void MainWindow::act(const LessonAction& action) {
    const Project& project = document_.project();
    const BackendChoice backend{runBar_->backend()};
    const auto showVariant = [&](const std::string& name) {
        editor_.showVariant(&project.variant(name) - project.variants.data());
    };
    std::visit(
        Overloaded{
            [&](const ShowNumber& show) {
                showPage(numbers_);
                numbers_->showNumber(qs(show.number));
                lesson_->finish(outcomeOf(show));
            },
            [&](const ShowSum& show) {
                showPage(numbers_);
                numbers_->showSum(show.format, qs(show.start), qs(show.addend), static_cast<int>(show.times));
                lesson_->finish(outcomeOf(show));
            },
            [&](const ShowLayer& show) {
                showPage(model_);
                showVariant(show.variant);
                editor_.selectLayers({show.layer});
                lesson_->finish({});
            },
            [&](const ShowPreview& show) {
                showVariant(show.variant);
                data_->showPreview();
                showPage(data_);
                data_->preview().showChart(show.narrowCoordinates);
                lessonJob_.start([this, show, project, backend](const Cancelled&) {
                    return [this, outcome = outcomeOf(show, project, {backend.name, 1})] { lesson_->finish(outcome); };
                });
            },
            [&](const TrainVariants& train) {
                checkTrainable(withVariants(project, train.variants));
                runBar_->tickOnly(train.variants);
                lessonAwaitsRun_ = true;
                launch(requestedTraining(), false);
            },
            [&](const SweepVariants& sweep) {
                experimentsOf(sweep, project);
                runBar_->tickOnly(sweep.variants);
                showPage(compare_);
                compare_->picker().setSweep(sweep.seeds, sweep.variation);
                lessonAwaitsSweep_ = true;
                comparisons_.sweep();
            },
            [&](const FixOverflow&) {
                lessonJob_.start([this, path = store_.path(), runs = lessonRuns_, backend](const Cancelled&) {
                    return [this, request = std::make_shared<TrainingRequest>(requestToFix(path, runs, backend))] {
                        if (runState() != RunState::Idle) return lesson_->fail(tr("Another run was started first."));
                        lessonAwaitsRun_ = true;
                        launch(std::move(*request), false);
                    };
                });
            },
        },
        action);
}

void MainWindow::finishLessonStep(const std::vector<int64_t>& runs) {
    if (runs.empty()) return lesson_->fail(tr("The training did not get to its end. Press the button to try again."));
    lessonJob_.start([this, runs, path = store_.path()](const Cancelled&) {
        Store store(path, Store::Access::Existing);
        return [this, outcome = outcomeOfRuns(store, runs)] { lesson_->finish(outcome); };
    });
}

void MainWindow::exportLesson() {
    const Path path =
        askWhereToSave(this, tr("Export Lesson"), tr("Web pages (*.html)"), qs(lesson_->lesson().title), "html");
    if (path.empty()) return;
    disk_.run([this, path, lesson = lesson_->lesson(), work = lesson_->work(), font = font()] {
        OutputFile(path, FileKind::WebPage).write(lessonPage(lesson, work, font));
        return [this, path] {
            lesson_->markSaved();
            status_->showMessage(tr("Wrote %1").arg(toString(path)), kNoticeMilliseconds);
        };
    });
}

}  // namespace mantissa
