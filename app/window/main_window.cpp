#include "app/window/main_window.h"

#include <QCloseEvent>
#include <QMessageBox>
#include <QScreen>
#include <QSettings>
#include <QStyle>

#include "app/window/keras_commands.h"
#include "app/window/layer_links.h"
#include "app/window/menu_bar.h"
#include "app/window/qt_paths.h"
#include "widgets/icons.h"

namespace mantissa {

MainWindow::MainWindow(const Path& store) : store_(store, disk_) {
    setWindowIcon(icon(Glyph::Logo));
    setContextMenuPolicy(Qt::NoContextMenu);
    setAcceptDrops(true);
    addWidgets();
    addMenus();
    connectFiles();
    connectControllers();
    connectMessages();

    setMinimumSize(1000, 620);  // The layout's own minimum assumes text wrapped into columns far too narrow.
    resize(1280, 760);
    pages_.start->setRecentFiles(ProjectFiles::recentFiles());
    files_.setProject(examples_.at(0), {});
    store_.list();
    recovery_.findAbandonedCopy();
}

// The undo stack and the pages emit signals while they are destroyed. Left to Qt, that would be after the members that
// receive those signals had gone.
MainWindow::~MainWindow() {
    document_.history().disconnect(this);
    delete takeCentralWidget();
}

void MainWindow::showOnScreen() {
    if (document_.generation() == 1 && lessonPanel_->isHidden()) pages_.show(pages_.start);
    // Not every window manager shrinks a window that is too large.
    const QSize limit = screen()->availableSize() - QSize(0, style()->pixelMetric(QStyle::PM_TitleBarHeight));
    if (restoreGeometry(QSettings().value("geometry").toByteArray())) return show();
    if (size().boundedTo(limit) == size()) {
        constexpr int kRoomyHeight = 860;  // The Train page then shows a cause without scrolling.
        resize(width(), std::min(kRoomyHeight, limit.height()));
        return show();
    }
    resize(size().boundedTo(limit));
    showMaximized();
}

void MainWindow::addWidgets() {
    addToolBar(runBar_);
    setStatusBar(statusBar_);
    auto* centre = new QWidget;
    auto* columns = new QHBoxLayout(centre);
    auto* pageColumn = new QVBoxLayout;
    columns->setContentsMargins(0, 0, 0, 0);
    columns->setSpacing(0);
    columns->addLayout(pageColumn, 1);
    columns->addWidget(lessonPanel_);
    auto* banners = new QVBoxLayout;
    banners->setContentsMargins(16, 4, 16, 0);
    banners->setSpacing(4);
    banners->addWidget(recoveryOffer_);
    banners->addWidget(resumeOffer_);
    banners->addWidget(problemBar_);
    problemBar_->setObjectName("problem");
    pageColumn->addLayout(banners);
    pageColumn->addWidget(pages_.stack(), 1);
    setCentralWidget(centre);
    addToolBar(Qt::LeftToolBarArea, pages_.toolBar());
}

void MainWindow::addMenus() {
    auto* menus = new MenuBar(this);
    setMenuBar(menus);
    menus->addFileMenu(projectController_, files_, storedRunsController_, [this](QMenu* menu) {
        new KerasCommands(menu, editor_, files_, disk_, *statusBar_, trainingController_.weightsTracker());
        predictCommands_.addTo(menu);
    });
    menus->addEditMenu(document_.history(), pages_, finder_);
    menus->addViewMenu(pages_, presentation_.command());
    menus->addRunMenu(*runBar_);
    menus->addLessonsMenu(bundledLessons_, lessonController_, files_);
    menus->addHelpMenu(store_);
    connect(&presentation_, &Presentation::toggled, &trainingController_, &TrainingController::setThrottled);
    connect(&presentation_, &Presentation::toggled, &lessonController_, &LessonController::setPresenting);
}

void MainWindow::connectFiles() {
    connect(&document_, &Document::changed, this,
            [this] { setWindowTitle(titleOf(document_.project()) + "[*] – Mantissa"); });
    connect(&document_.history(), &QUndoStack::cleanChanged, this, [this](bool clean) { setWindowModified(!clean); });
    connect(recoveryOffer_, &OfferBar::accepted, this,
            [this] { files_.promptToSaveThen([this] { recovery_.restore(); }); });
    connect(recoveryOffer_, &OfferBar::declined, &recovery_, &CrashRecovery::discard);
    connect(&recovery_, &CrashRecovery::offerChanged, recoveryOffer_, &OfferBar::setOffer);
    connect(pages_.start, &StartPage::browseRequested, &files_, &ProjectFiles::browse);
    connect(pages_.start, &StartPage::fileChosen, this, [this](const QString& path) { files_.open(toPath(path)); });
    connect(pages_.start, &StartPage::exampleChosen, this,
            [this](size_t index) { files_.open([example = examples_.at(index)] { return example; }); });
    connect(pages_.model, &ModelPage::weightsRequested, &files_, &ProjectFiles::chooseWeights);
    connect(&files_, &ProjectFiles::recentFilesChanged, pages_.start, &StartPage::setRecentFiles);
    connect(&disk_, &DiskWorker::busyChanged, this,
            [this](bool busy) { busy ? setCursor(Qt::BusyCursor) : unsetCursor(); });
}

void MainWindow::connectControllers() {
    connect(pages_.data, &DataPage::stopRequested, &analysisController_, &AnalysisController::stopReading);
    connect(pages_.data->panel(), &DataPanel::readAgainRequested, this, [this] {
        analysisController_.reloadData();
        problemBar_->setMessage({});
        previewController_.reloadSamples();
    });
    connect(runBar_, &RunToolBar::backendChanged, this,
            [this] { analysisController_.setBackend(trainingController_.backend()); });
    connect(&trainingController_, &TrainingController::aboutToStart, &decodeController_,
            &DecodeController::onRunRequested);
    connect(&trainingController_, &TrainingController::textModelTrained, &decodeController_,
            &DecodeController::setTrainedModel);
    connect(&trainingController_, &TrainingController::projectRefused, &projectController_,
            &ProjectController::showRefusal);
    connect(&projectController_, &ProjectController::variantKept, this,
            [this](const std::string& name) { trainingController_.selectVariants({name}); });
    connect(&projectController_, &ProjectController::runsDropped, &storedRunsController_, &StoredRunsController::open);
    linkLayersAcrossPages(pages_, finder_, editor_);
}

void MainWindow::connectMessages() {
    connect(&recovery_, &CrashRecovery::failed, problemBar_, &ProblemBar::setMessage);
    connect(&disk_, &DiskWorker::failed, problemBar_, &ProblemBar::setMessage);
    connect(pages_.train, &TrainPage::failed, problemBar_, &ProblemBar::setMessage);
    connect(pages_.compare, &ComparePage::failed, problemBar_, &ProblemBar::setMessage);
    connect(pages_.predict, &PredictPage::failed, problemBar_, &ProblemBar::setMessage);
    // What kept a run from starting or ending is mended by an edit or by other ticks, and the message goes then.
    connect(&trainingController_, &TrainingController::failed, this, [this](const QString& message) {
        trainingController_.isIdle() ? projectController_.showRefusal(message) : problemBar_->setMessage(message);
    });
    connect(runBar_, &RunToolBar::ticksChanged, &projectController_, &ProjectController::withdrawRefusal);
    connect(&predictCommands_, &PredictCommands::failed, problemBar_, &ProblemBar::setMessage);
    connect(&compareController_, &CompareController::failed, problemBar_, &ProblemBar::setMessage);
    connect(&storedRunsController_, &StoredRunsController::failed, problemBar_, &ProblemBar::setMessage);

    const auto clearError = [this] { problemBar_->setMessage({}); };
    connect(&trainingController_, &TrainingController::errorCleared, problemBar_, clearError);
    connect(&storedRunsController_, &StoredRunsController::errorCleared, problemBar_, clearError);

    const auto showExported = [this](const QString& path) {
        constexpr int kTimeoutMilliseconds = 5000;
        statusBar_->showMessage(tr("Wrote %1").arg(path), kTimeoutMilliseconds);
    };
    connect(&storedRunsController_, &StoredRunsController::exported, statusBar_, showExported);
    connect(&lessonController_, &LessonController::exported, statusBar_, showExported);
}

std::vector<Path> MainWindow::filesInUse() const {
    std::vector<Path> files = document_.project().inputFiles();
    files.insert(files.end(), {document_.path(), store_.path()});
    std::ranges::copy(pages_.data->preview().imageFiles(), std::back_inserter(files));
    return files;
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    if (droppablePaths(*event->mimeData()).empty()) return;
    event->setDropAction(Qt::CopyAction);  // A move would let the sender delete the file.
    event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
    // The sender blocks until this returns, so anything that may open a dialog is deferred.
    QTimer::singleShot(0, this,
                       [this, paths = droppablePaths(*event->mimeData())] { projectController_.openDropped(paths); });
    event->setDropAction(Qt::CopyAction);
    event->accept();
}

void MainWindow::closeEvent(QCloseEvent* event) {
    files_.commitTypedText();
    if (!isFullScreen()) QSettings().setValue("geometry", saveGeometry());
    if (!isCloseConfirmed_ && !lessonController_.confirmLeaving()) return event->ignore();
    const bool isTraining =
        !trainingController_.isIdle() || compareController_.isSweeping() || adviseController_.isBusy();
    event->setAccepted(isCloseConfirmed_ || (!isTraining && !document_.isModified()));
    if (event->isAccepted()) return;
    if (isTraining &&
        QMessageBox::question(this, tr("Still Training"),
                              tr("Stop the run and quit? It is kept, and can be resumed.")) != QMessageBox::Yes) {
        return;
    }
    files_.promptToSaveThen([this] {
        isCloseConfirmed_ = true;
        QTimer::singleShot(0, this, &QWidget::close);
    });
}

}  // namespace mantissa
