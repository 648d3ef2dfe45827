#include "app/window/main_window.h"

#include <QActionGroup>
#include <QCloseEvent>
#include <QMessageBox>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QStyle>

#include "engine/data/proposal.h"
#include "engine/io/keras/keras_import.h"
#include "engine/io/project/project_file.h"
#include "engine/training/preflight_checks.h"
#include "widgets/icons.h"

namespace mantissa {
namespace {

/// One file or folder, or any number of pictures. Empty for anything else.
std::vector<Path> filesIn(const QMimeData& dragged) {
    std::vector<Path> paths;
    for (const QUrl& url : dragged.urls()) {
        if (!url.isLocalFile()) return {};
        paths.push_back(toPath(url.toLocalFile()));
    }
    return paths.size() == 1 || std::ranges::all_of(paths, isPictureFile) ? paths : std::vector<Path>{};
}

}  // namespace

MainWindow::MainWindow(const Path& store) : store_(store, disk_), runBar_(new RunToolBar(backendStatuses())) {
    setWindowIcon(icon(Glyph::Logo));
    setContextMenuPolicy(Qt::NoContextMenu);
    setAcceptDrops(true);
    addToolBar(runBar_);
    setStatusBar(status_);
    addPages();
    addMenus();
    connectDocument();
    connectEditing();
    connectRun();
    connectStore();
    connectStoreChanges();
    connectInsight();
    connectLessons();

    setMinimumSize(1000, 620);  // The layout's own minimum assumes text wrapped into columns far too narrow.
    resize(1280, 760);
    start_->setRecentFiles(ProjectFiles::recentFiles());
    files_.adopt(examples_.at(0), {});
    store_.list();
    recovery_.lookForLeftEdits();
}

// The undo stack and the pages still send signals while they are destroyed, after the members that would get them.
MainWindow::~MainWindow() {
    document_.history().disconnect(this);
    delete takeCentralWidget();
}

void MainWindow::showOnScreen() {
    // Not every window manager shrinks a window that is too large.
    const QSize room = screen()->availableSize() - QSize(0, style()->pixelMetric(QStyle::PM_TitleBarHeight));
    if (restoreGeometry(QSettings().value("geometry").toByteArray()) || size().boundedTo(room) == size()) return show();
    resize(size().boundedTo(room));
    showMaximized();
}

std::vector<Offering> MainWindow::examplesOnOffer() const {
    std::vector<Offering> offerings(examples_.size());
    std::ranges::transform(examples_, offerings.begin(), [](const Project& example) {
        return Offering{qs(example.title), qs(example.description), example.variants.front().policies.global};
    });
    return offerings;
}

void MainWindow::addPages() {
    auto* centre = new QWidget;
    auto* columns = new QHBoxLayout(centre);
    auto* layout = new QVBoxLayout;
    columns->setContentsMargins(0, 0, 0, 0);
    columns->setSpacing(0);
    columns->addLayout(layout, 1);
    columns->addWidget(lesson_);
    // The widest page would otherwise push the lesson out of a small window.
    pages_->setMinimumWidth(1);
    auto* problemRow = new QVBoxLayout;
    problemRow->setContentsMargins(16, 4, 16, 0);
    problemRow->setSpacing(4);
    problemRow->addWidget(editsOffer_);
    problemRow->addWidget(resumeOffer_);
    problemRow->addWidget(problem_);
    problem_->setObjectName("problem");
    layout->addLayout(problemRow);
    layout->addWidget(pages_, 1);
    setCentralWidget(centre);

    pageBar_->setObjectName("pages");
    pageBar_->setMovable(false);
    pageBar_->setIconSize({22, 22});
    pageBar_->setToolButtonStyle(Qt::ToolButtonTextUnderIcon);
    addToolBar(Qt::LeftToolBarArea, pageBar_);
    auto* group = new QActionGroup(this);
    const auto addPage = [&](QWidget* page, const char* name, Glyph glyph, const QString& title) {
        QAction* action =
            group->addAction(pageBar_->addAction(icon(glyph), title, this, [this, page] { showPage(page); }));
        action->setCheckable(true);
        action->setShortcut(QString("Ctrl+%1").arg(pages_->addWidget(page) + 1));
        pageBar_->widgetForAction(action)->setObjectName(name);
    };
    addPage(start_, "startPage", Glyph::Start, tr("Start"));
    addPage(model_, "modelPage", Glyph::Model, tr("Model"));
    addPage(data_, "dataPage", Glyph::Data, tr("Data"));
    addPage(train_, "trainPage", Glyph::Train, tr("Train"));
    addPage(decode_, "decodePage", Glyph::Decode, tr("Decode"));
    addPage(compare_, "comparePage", Glyph::Compare, tr("Compare"));
    addPage(advise_, "advisePage", Glyph::Advise, tr("Advise"));
    addPage(numbers_, "numbersPage", Glyph::Numbers, tr("Numbers"));
}

void MainWindow::connectDocument() {
    connect(&document_, &Document::changed, this, [this] {
        runBar_->setVariants(document_.project().variants, false);
        problem_->setMessage(problem_->message() == refusal_ ? "" : problem_->message());
        setWindowTitle(titleOf(document_.project()) + "[*] – Mantissa");
    });
    connect(&document_.history(), &QUndoStack::cleanChanged, this, [this](bool clean) { setWindowModified(!clean); });
    connect(&document_, &Document::replaced, this, [this] {
        problem_->setMessage({});
        runBar_->setVariants(document_.project().variants, true);
        follower_.stop();
        if (runState() == RunState::Idle)
            train_->showNothing(titleOf(document_.project()),
                                tr("Press Run to train the ticked variants beside a float32 twin."));
        showStatus();
        showPage(model_);
    });
    connect(editsOffer_, &OfferBar::accepted, this,
            [this] { files_.afterSettlingEdits([this] { recovery_.restore(); }); });
    connect(editsOffer_, &OfferBar::declined, &recovery_, &Recovery::discard);
    connect(&recovery_, &Recovery::failed, problem_, &ProblemBar::setMessage);
    connect(&recovery_, &Recovery::offered, editsOffer_, &OfferBar::setOffer);
    connect(start_, &StartPage::browseRequested, &files_, &ProjectFiles::browse);
    connect(start_, &StartPage::fileChosen, this, [this](const QString& path) { files_.open(toPath(path)); });
    connect(start_, &StartPage::exampleChosen, this,
            [this](size_t index) { files_.open([example = examples_.at(index)] { return example; }); });
    connect(&files_, &ProjectFiles::recentFilesChanged, start_, &StartPage::setRecentFiles);
    connect(&disk_, &DiskWorker::failed, problem_, &ProblemBar::setMessage);
    connect(&disk_, &DiskWorker::busyChanged, this,
            [this](bool busy) { busy ? setCursor(Qt::BusyCursor) : unsetCursor(); });
}

void MainWindow::connectEditing() {
    connect(&document_, &Document::refused, this, [this](const QString& why) { problem_->setMessage(refusal_ = why); });
    connect(start_, &StartPage::newRequested, this, [this] { startProject(); });
    connect(start_, &StartPage::dataChosen, this, &MainWindow::startProject);
    connect(model_, &ModelPage::weightsRequested, &files_, &ProjectFiles::chooseWeights);
    connect(data_, &DataPage::stopRequested, &studies_, &AnalysisController::stopReading);
    connect(data_->panel(), &DataPanel::readAgainRequested, &studies_, &AnalysisController::readAgain);
    connect(data_->panel(), &DataPanel::readAgainRequested, this, [this] { problem_->setMessage({}); });
    connect(data_->panel(), &DataPanel::readAgainRequested, &previews_, &PreviewController::readAgain);
    connect(data_->panel(), &DataPanel::sourceChosen, this,
            [this](const DataSpec& source) { studies_.chooseData(source, document_.project().graph.nodes.empty()); });
    connect(data_->panel(), &DataPanel::proposed, this, [this] { showPage(model_); });
    connect(runBar_, &RunToolBar::backendChanged, this, [this] { studies_.setBackend({runBar_->backend()}); });
}

void MainWindow::connectRun() {
    for (const QAction* action : {runBar_->run, runBar_->step}) {
        connect(action, &QAction::triggered, this, [this, singleStep = action == runBar_->step] {
            files_.finishTyping();
            if (runState() == RunState::Idle) return startRun(singleStep);
            train_->changeBar().requestRate();
            singleStep ? session_.singleStep() : session_.resume();
        });
    }
    connect(runBar_->pause, &QAction::triggered, &session_, &RunSession::pause);
    connect(runBar_->stop, &QAction::triggered, &session_, &RunSession::stop);
    connect(&session_, &RunSession::began, this, [this](const LoadedRuns& runs) {
        training_.began(*runs);
        train_->showRuns(std::move(*runs));
    });
    connect(&session_, &RunSession::recorded, train_, &TrainPage::append);
    connect(&session_, &RunSession::began, this, &MainWindow::showStatus);
    connect(&session_, &RunSession::recorded, this, &MainWindow::showStatus);
    connect(&session_, &RunSession::trained, &decodings_, &DecodeController::takeTrained);
    connect(&session_, &RunSession::failed, problem_, &ProblemBar::setMessage);
    connect(&session_, &RunSession::stateChanged, this, [this](RunState state) {
        runBar_->setState(state);
        train_->changeBar().setVisible(state == RunState::Paused);
        showStatus();
        if (state != RunState::Idle) return;
        training_.ended();
        store_.list();
    });
    connect(&train_->changeBar(), &ChangeBar::changeRequested, &session_, &RunSession::change);
    connect(train_, &TrainPage::failed, problem_, &ProblemBar::setMessage);
}

void MainWindow::startProject(const DataSpec& source) {
    files_.afterSettlingEdits([this, source] {
        document_.replace(emptyProject(), {});
        if (source.empty()) return;
        data_->showSource();
        showPage(data_);
        studies_.chooseData(source, true);
    });
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    if (filesIn(*event->mimeData()).empty()) return;
    event->setDropAction(Qt::CopyAction);  // A move would let the sender delete the file.
    event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
    // The sender waits for this to return, so no question is asked from here.
    QTimer::singleShot(0, this, [this, paths = filesIn(*event->mimeData())] { takeDrop(paths); });
    event->setDropAction(Qt::CopyAction);
    event->accept();
}

void MainWindow::takeDrop(const std::vector<Path>& paths) {
    if (paths.empty()) return;
    const Path& path = paths.front();
    if (isStoreFile(path)) return openStore(path);
    if (isPictureFile(path)) {
        showPage(data_);
        return data_->showPictures(paths);
    }
    if (extensionOf(path) == ".mantissa" || isKerasFile(path) || isLessonFile(path)) return files_.open(path);
    const Project& project = document_.project();
    const bool awaitsData = project.data.empty() && !project.graph.nodes.empty() && pages_->currentWidget() == model_;
    if (pages_->currentWidget() != data_ && !awaitsData) return startProject({path});
    if (awaitsData) data_->showSource();
    showPage(data_);
    studies_.chooseData({path}, project.graph.nodes.empty());
}

TrainingRequest MainWindow::requestedTraining() const {
    TrainingRequest request{document_.project(), store_.path(), {runBar_->backend()}};
    request.project.title = titleOf(request.project).toStdString();
    request.project.variants.clear();
    for (const size_t index : runBar_->tickedVariants())
        request.project.variants.push_back(document_.project().variants.at(index));
    if (request.project.variants.empty()) refuse("tick at least one variant in the toolbar.");
    return request;
}

void MainWindow::startRun(bool singleStep) {
    if (runBar_->tickedVariants().empty())
        return problem_->setMessage(tr("Tick at least one variant in the toolbar, then press Run."));
    TrainingRequest request = requestedTraining();
    if (const auto fault = whyRefused([&] { checkTrainable(request.project); })) {
        showPage(request.project.data.empty() && !request.project.graph.nodes.empty() ? static_cast<QWidget*>(data_)
                                                                                      : model_);
        return problem_->setMessage(refusal_ = asSentence(*fault));
    }
    launch(std::move(request), singleStep);
}

void MainWindow::launch(TrainingRequest request, bool singleStep) {
    follower_.stop();
    resumeOffer_->setOffer({});
    problem_->setMessage({});
    status_->clearMessage();
    train_->showNothing(qs(request.project.title), tr("The plots begin with the first step."));
    train_->changeBar().setRun(request.project.graph, request.project.variants);
    if (request.takenUp) train_->changeBar().setPolicies(0, request.takenUp->overflowSnapshot.policies);
    for (size_t i = 0; request.resumed && i < request.resumed->checkpoints.size(); ++i) {
        const auto change = request.changes.find(request.resumed->step());
        const bool changes = change != request.changes.end() && change->second.policies.contains(i);
        train_->changeBar().setPolicies(
            i, changes ? change->second.policies.at(i) : request.resumed->checkpoints[i].policies);
    }
    showPage(train_);
    decodings_.awaitRun();
    training_.await(request);
    session_.start(std::move(request), singleStep);
}

void MainWindow::showPage(QWidget* page) {
    pages_->setCurrentWidget(page);
    pageBar_->actions().at(pages_->currentIndex())->setChecked(true);
    if (page == start_ || page == compare_) store_.list();
    if (page == model_ || page == decode_) page->setFocus();
}

std::vector<Path> MainWindow::filesInUse() const {
    std::vector<Path> files = document_.project().inputFiles();
    files.insert(files.end(), {document_.path(), store_.path()});
    std::ranges::copy(data_->preview().pictures(), std::back_inserter(files));
    return files;
}

void MainWindow::showStatus() {
    status_->showRuns(train_->runs(), runState());
}

void MainWindow::closeEvent(QCloseEvent* event) {
    files_.finishTyping();
    if (!isFullScreen()) QSettings().setValue("geometry", saveGeometry());
    if (!mayClose_ && !mayLeaveLesson()) return event->ignore();
    const bool isWorking = runState() != RunState::Idle || comparisons_.isSweeping() || advisings_.isBusy();
    event->setAccepted(mayClose_ || (!isWorking && !document_.isModified()));
    if (event->isAccepted()) return;
    if (isWorking &&
        QMessageBox::question(this, tr("Still Training"),
                              tr("Stop the run and quit? It is kept, and can be resumed.")) != QMessageBox::Yes) {
        return;
    }
    files_.afterSettlingEdits([this] {
        mayClose_ = true;
        QTimer::singleShot(0, this, &QWidget::close);
    });
}

}  // namespace mantissa
