#pragma once

#include <QAction>
#include <QMainWindow>

namespace mantissa {

class LessonPanel;

/// Presentation mode: full screen, with large text. While a lesson is open it also hides the window's menus and bars,
/// but for the Run buttons, and lets Page Down and Page Up turn the steps.
class Presentation : public QObject {
    Q_OBJECT

public:
    Presentation(QMainWindow* window, LessonPanel& lesson, QWidget* pageBar);

    /// The checkable command for the View menu.
    QAction* command() const { return command_; }

Q_SIGNALS:
    void toggled(bool on);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void setOn(bool on);
    void updateBars();

    QMainWindow* window_;
    LessonPanel& lesson_;
    QWidget* pageBar_;
    QAction* command_ = new QAction(tr("&Presentation"), this);
    QAction *leave_ = new QAction(this), *next_ = new QAction(this), *back_ = new QAction(this);
};

}  // namespace mantissa
