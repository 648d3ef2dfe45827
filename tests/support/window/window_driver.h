#pragma once

#include <QApplication>
#include <QMessageBox>

#include "app/window/main_window.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// Gives each test of a subclass a new window, with a home of its own, and works it by mouse and keyboard.
class WindowDriver : public QObject {
    Q_OBJECT

protected:
    /// Of several with one name, the one that is in sight.
    template <class Widget = QWidget>
    Widget* find(const QString& name = {}) {
        const QList<Widget*> all = window_->findChildren<Widget*>(name);
        if (all.empty()) qFatal("there is no widget called '%s'", qPrintable(name));
        const auto shown = std::ranges::find_if(all, [](const QWidget* widget) { return widget->isVisible(); });
        return shown == all.end() ? all.front() : *shown;
    }

    const std::vector<RunLog>& runs() { return find<TrainPage>()->runs(); }
    const Project& project() { return window_->document().project(); }
    QString problem() { return find<ProblemBar>("problem")->message(); }
    /// All that the list of problems says.
    QString problems();
    QString label(const QString& name) { return find<QLabel>(name)->text(); }
    QString cell(const QString& table, int row, int column);

    void click(const QString& name);
    void doubleClick(const QString& name);
    void clickCell(const QString& name, int row, int column, Qt::KeyboardModifiers keys = {});
    /// Also in a menu that runs an event loop of its own.
    void chooseFromButton(const QString& name, const QString& words);
    static void chooseInMenu(const QString& words);
    void type(const QString& name, const QString& words);
    void choose(const QString& name, const QString& words);
    void showTab(const QString& title);
    /// To whatever has the focus.
    void press(Qt::Key key, Qt::KeyboardModifiers keys = Qt::ControlModifier);
    void drop(const Path& path);

    void answerWithFile(const Path& path);
    /// In dialogs that follow one another. Any that asks whether to replace a file is told to.
    void answerWithFiles(std::vector<Path> paths);
    void answerWith(QMessageBox::StandardButton button);

    /// Fills in the fields of the next dialog, by their names, and confirms it.
    void answerWithFields(const std::map<QString, QString>& fields);

    void openWindow();
    void open(const Path& path);
    void openSmallProject();
    void awaitData();
    void runToTheEnd();

    // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
    std::unique_ptr<Scratch> folder_;
    std::unique_ptr<MainWindow> window_;
    // NOLINTEND(misc-non-private-member-variables-in-classes)

private Q_SLOTS:
    void init();
    void cleanup();

private:
    /// A dialog runs an event loop of its own, so its answer has to be waiting for it.
    template <class Dialog>
    void whenAsked(const std::function<void(Dialog&)>& answer);
};

}  // namespace mantissa::testing
