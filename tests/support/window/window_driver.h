#pragma once

#include <QApplication>
#include <QHeaderView>
#include <QMessageBox>

#include "app/window/main_window.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// Gives each test of a subclass a new window, with its own settings and store, and drives it by mouse and keyboard.
class WindowDriver : public QObject {
    Q_OBJECT

protected:
    /// If several widgets have that name, prefers a visible one.
    template <class Widget = QWidget>
    Widget* find(const QString& name = {}) {
        const QList<Widget*> all = window_->findChildren<Widget*>(name);
        if (all.empty()) qFatal("there is no widget called '%s'", qPrintable(name));
        const auto shown = std::ranges::find_if(all, [](const QWidget* widget) { return widget->isVisible(); });
        return shown == all.end() ? all.front() : *shown;
    }

    /// Returns the part with that name of a run's verdict card.
    template <class Widget = QLabel>
    Widget* onCard(int run, const char* name) {
        return find(QString("verdict%1").arg(run))->findChild<Widget*>(name);
    }

    const std::vector<RunLog>& runs() { return find<TrainPage>()->runs(); }
    const Project& project() { return window_->document().project(); }
    /// The message in the error bar above the pages.
    QString errorBarText() { return find<ProblemBar>("problem")->message(); }
    /// All the text in the Problems panel.
    QString problemListText();
    QString label(const QString& name) { return find<QLabel>(name)->text(); }
    QString cell(const QString& table, int row, int column);
    /// Returns the first run's last validation accuracy, or its validation loss if it has no accuracy.
    double lastValidationScore() { return headlineMetric(runs().at(0).validations.back()).value; }

    void trigger(const char* action) { window_->findChild<QAction*>(action)->trigger(); }
    void click(const QString& name);
    static void click(QWidget* widget);
    static void clickHeader(QHeaderView* header, int section);
    /// Clicks at the left of the item, where a check box would be.
    static void clickItem(QAbstractItemView* view, const QModelIndex& index, Qt::KeyboardModifiers keys = {});
    void doubleClick(const QString& name);
    void clickCell(const QString& name, int row, int column, Qt::KeyboardModifiers keys = {});
    /// Clicks a button and picks an item from its menu, even if the menu runs an event loop of its own.
    void chooseFromButton(const QString& name, const QString& text);
    static void chooseInMenu(const QString& text);
    void type(const QString& name, const QString& text);
    void choose(const QString& name, const QString& text);
    void showTab(const QString& title);
    /// Sends the key to the widget that has the focus.
    void press(Qt::Key key, Qt::KeyboardModifiers keys = Qt::ControlModifier);
    void drop(const Path& path);

    // Each answerWith function prepares the answer to the next dialog, so call it before whatever opens the dialog.
    void answerWithFile(const Path& path);
    /// For a series of file dialogs. Existing files are overwritten without a question.
    void answerWithFiles(std::vector<Path> paths);
    void answerWith(QMessageBox::StandardButton button);

    /// Fills in the fields of the next dialog, by their names, and confirms it.
    void answerWithFields(const std::map<QString, QString>& fields);

    void openWindow();
    void open(const Path& path);
    void openSmallProject();
    /// Opens the small project with its float16 variant first and a probe every five steps, after applying `vary`.
    void openVaried(const std::function<void(Project&)>& vary = {});
    /// As above, with a layer called "up" that overflows float16.
    void openOverflowing(const std::function<void(Project&)>& vary = {});
    void awaitData();
    void awaitIdle();
    void runToTheEnd();

    // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
    std::unique_ptr<TempDir> folder_;
    std::unique_ptr<MainWindow> window_;
    // NOLINTEND(misc-non-private-member-variables-in-classes)

private Q_SLOTS:
    void init();
    void cleanup();

private:
    /// A dialog runs an event loop of its own, so its answer comes from a timer that is started beforehand.
    template <class Dialog>
    void whenAsked(const std::function<void(Dialog&)>& answer);
};

}  // namespace mantissa::testing
