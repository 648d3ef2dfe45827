#include <QMenuBar>
#include <QScreen>
#include <QSettings>

#include "app/window/about.h"
#include "app/window/keras_commands.h"
#include "app/window/main_window.h"
#include "app/window/manual.h"
#include "widgets/data/source_menu.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

template <class Command>
QAction* addCommand(QMenu* menu, const QString& words, const QKeySequence& keys, const Command& command) {
    QAction* action = menu->addAction(words, menu, command);
    action->setShortcut(keys);
    return action;
}

}  // namespace

void MainWindow::addFileMenu() {
    QMenu* file = menuBar()->addMenu(tr("&File"));
    addCommand(file, tr("&New"), QKeySequence::New, [this] { startProject(); });
    auto* sources = new SourceMenu(tr("New from &Data"), this);
    file->addMenu(sources);
    connect(sources, &SourceMenu::chosen, this, &MainWindow::startProject);
    addCommand(file, tr("&Open…"), QKeySequence::Open, [this] { files_.browse(); });
    addCommand(file, tr("&Save"), QKeySequence::Save, [this] { files_.save(); });
    addCommand(file, tr("Save &As…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S, [this] { files_.saveAs(); });
    file->addSeparator();
    new KerasCommands(file, editor_, files_, disk_, *status_, training_);
    predictions_.addTo(file);
    connect(&predictions_, &PredictCommands::failed, problem_, &ProblemBar::setMessage);
    file->addSeparator();
    addCommand(file, tr("Open a S&tore of Runs…"), {}, [this] { browseStores(); });
    QAction* exporting =
        addCommand(file, tr("&Export the Shown Runs…"), Qt::CTRL | Qt::Key_E, [this] { exportShownRuns(); });
    connect(file, &QMenu::aboutToShow, this, [this, exporting] { exporting->setEnabled(!runsToExport().empty()); });
    connect(file, &QMenu::aboutToHide, this, [exporting] { exporting->setEnabled(true); });
    file->addSeparator();
    addCommand(file, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { close(); });
}

void MainWindow::addMenus() {
    addFileMenu();
    QMenu* edit = menuBar()->addMenu(tr("&Edit"));
    edit->addActions({document_.history().createUndoAction(this), document_.history().createRedoAction(this)});
    edit->actions()[0]->setShortcuts(QKeySequence::Undo);
    edit->actions()[1]->setShortcuts(QKeySequence::Redo);
    edit->addSeparator();
    edit->addActions(model_->commands().editing());

    QMenu* view = menuBar()->addMenu(tr("&View"));
    view->addActions(pageBar_->actions());
    view->addSeparator();
    view->addActions(model_->commands().viewing());
    view->addSeparator();
    QAction* dark = addCommand(view, tr("&Dark Theme"), Qt::CTRL | Qt::SHIFT | Qt::Key_D, [] {
        applyTheme(!theme().dark);
        QSettings().setValue("dark", theme().dark);
    });
    dark->setCheckable(true);
    dark->setChecked(theme().dark);
    QAction* presenting = view->addAction(tr("&Presentation"));
    presenting->setShortcut(Qt::Key_F11);
    presenting->setCheckable(true);
    connect(presenting, &QAction::toggled, this, &MainWindow::setPresenting);

    menuBar()->addMenu(tr("&Run"))->addActions({runBar_->run, runBar_->pause, runBar_->step, runBar_->stop});
    addLessonMenu();
    QMenu* help = menuBar()->addMenu(tr("&Help"));
    addCommand(help, tr("&Manual"), Qt::Key_F1, [this] { showManual(this); });
    addCommand(help, tr("&About Mantissa"), {}, [this] { showAbout(this, store_.path()); })->setObjectName("about");
}

void MainWindow::addLessonMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Lessons"));
    for (size_t i = 0; i < lessons_.size(); ++i)
        addCommand(menu, '&' + lessons_[i].title, {}, [this, i] { Q_EMIT start_->lessonChosen(i); });
    menu->addSeparator();
    addCommand(menu, tr("&Open a Lesson…"), {}, [this] { files_.browse(); });
    QAction* exporting = addCommand(menu, tr("&Export This Lesson…"), {}, [this] { exportLesson(); });
    connect(menu, &QMenu::aboutToShow, this, [this, exporting] { exporting->setEnabled(lesson_->isVisible()); });
}

void MainWindow::setPresenting(bool on) {
    // As large as leaves the pages the room that they have at 1280 × 720, but type is always plainly larger.
    const QSize room = screen()->size();
    const double scale = on ? std::clamp(std::min(room.width() / 1280.0, room.height() / 720.0), 1.0, 2.0) : 1;
    scaleUp(on ? std::max(scale, 1.2) : 1, scale);
    setWindowState(on ? windowState() | Qt::WindowFullScreen : windowState() & ~Qt::WindowFullScreen);
    session_.setSlowed(on);
}

}  // namespace mantissa
