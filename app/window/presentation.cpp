#include "app/window/presentation.h"

#include <QEvent>
#include <QMenuBar>
#include <QScreen>
#include <QStatusBar>

#include "app/window/lessons/lesson_panel.h"
#include "widgets/theme.h"

namespace mantissa {

Presentation::Presentation(QMainWindow* window, LessonPanel& lesson, QWidget* pageBar)
    : window_(window), lesson_(lesson), pageBar_(pageBar) {
    command_->setCheckable(true);
    for (const auto& [action, key] : {std::pair{command_, Qt::Key_F11},
                                      {leave_, Qt::Key_Escape},
                                      {next_, Qt::Key_PageDown},
                                      {back_, Qt::Key_PageUp}}) {
        action->setShortcut(key);
        action->setEnabled(action == command_);
        window->addAction(action);  // A hidden menu bar's shortcuts do not work.
    }
    connect(command_, &QAction::toggled, this, &Presentation::setOn);
    connect(leave_, &QAction::triggered, command_, &QAction::toggle);
    connect(next_, &QAction::triggered, &lesson, [&lesson] { lesson.turn(1); });
    connect(back_, &QAction::triggered, &lesson, [&lesson] { lesson.turn(-1); });
    lesson.installEventFilter(this);
}

bool Presentation::eventFilter(QObject*, QEvent* event) {
    if (event->type() == QEvent::ShowToParent || event->type() == QEvent::HideToParent) updateBars();
    return false;
}

void Presentation::setOn(bool on) {
    // The largest scale that leaves the pages as much space as they have at 1280 × 720. Text always grows visibly.
    const QSize screen = window_->screen()->size();
    const double scale = on ? std::clamp(std::min(screen.width() / 1280.0, screen.height() / 720.0), 1.0, 2.0) : 1;
    setPresentationScale(on ? std::max(scale, 1.2) : 1, scale);
    const Qt::WindowStates state = window_->windowState();
    window_->setWindowState(on ? state | Qt::WindowFullScreen : state & ~Qt::WindowFullScreen);
    leave_->setEnabled(on);
    updateBars();
    Q_EMIT toggled(on);
}

void Presentation::updateBars() {
    const bool presentsLesson = command_->isChecked() && !lesson_.isHidden();
    for (QWidget* bar : std::initializer_list<QWidget*>{window_->menuBar(), window_->statusBar(), pageBar_})
        bar->setHidden(presentsLesson);
    for (QAction* turn : {next_, back_}) turn->setEnabled(presentsLesson);
}

}  // namespace mantissa
