#include "tests/support/window/window_driver.h"

#include <QAbstractItemModelTester>
#include <QFileDialog>
#include <QMenu>
#include <QMimeData>
#include <QSettings>

#include "engine/io/project/project_file.h"
#include "widgets/theme.h"

namespace mantissa::testing {

void WindowDriver::init() {
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
    QApplication::setOrganizationName("mantissa");
    folder_ = std::make_unique<TempDir>();
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, folder_->path().c_str());
    qputenv("XDG_DATA_HOME", (*folder_ / "home").c_str());
    saveProject(smallProject(folder_->path()), *folder_ / "small.mantissa");
    applyTheme(false);
    openWindow();
}

void WindowDriver::cleanup() {
    window_.reset();
}

QString WindowDriver::problemListText() {
    QStringList text;
    for (const QLabel* each : find("problems")->findChildren<QLabel*>()) text << each->text();
    return text.join('\n');
}

QString WindowDriver::cell(const QString& table, int row, int column) {
    return find<QTableView>(table)->model()->index(row, column).data().toString();
}

void WindowDriver::click(const QString& name) {
    QApplication::processEvents();  // A new widget is shown by an event.
    click(find(name));
}

void WindowDriver::click(QWidget* widget) {
    QVERIFY2(widget->isVisible() && widget->isEnabled(), qPrintable(widget->objectName()));
    QTest::mouseClick(widget, Qt::LeftButton, {}, {8, widget->height() / 2});
}

void WindowDriver::clickHeader(QHeaderView* header, int section) {
    QVERIFY(header->isVisible());
    const int x = header->sectionViewportPosition(section) + header->sectionSize(section) / 2;
    QTest::mouseClick(header->viewport(), Qt::LeftButton, {}, {x, header->height() / 2});
}

void WindowDriver::clickItem(QAbstractItemView* view, const QModelIndex& index, Qt::KeyboardModifiers keys) {
    QVERIFY2(view->isVisible() && index.isValid(), qPrintable(view->objectName()));
    view->scrollTo(index);
    const QRect area = view->visualRect(index);
    const int indent = qobject_cast<QTableView*>(view) == nullptr ? 9 : 16;
    QTest::mouseClick(view->viewport(), Qt::LeftButton, keys, {area.left() + indent, area.center().y()});
}

void WindowDriver::doubleClick(const QString& name) {
    QApplication::processEvents();
    const QWidget* widget = find(name);
    // The events go through the window, which turns the second press into a double click, as for a real mouse.
    QTest::mouseDClick(window_->windowHandle(), Qt::LeftButton, {},
                       widget->mapTo(window_.get(), widget->rect().center()));
}

void WindowDriver::clickCell(const QString& name, int row, int column, Qt::KeyboardModifiers keys) {
    auto* table = find<QTableView>(name);
    clickItem(table, table->model()->index(row, column), keys);
}

template <class Dialog>
void WindowDriver::whenAsked(const std::function<void(Dialog&)>& answer) {
    auto* timer = new QTimer(window_.get());
    connect(timer, &QTimer::timeout, timer, [timer, answer] {
        QWidget* popup = QApplication::activePopupWidget();
        auto* dialog = qobject_cast<Dialog*>(popup != nullptr ? popup : QApplication::activeModalWidget());
        if (dialog == nullptr) return;
        timer->stop();
        answer(*dialog);
    });
    timer->start(10);
}

void WindowDriver::chooseFromButton(const QString& name, const QString& text) {
    const auto chosen = std::make_shared<bool>(false);
    whenAsked<QMenu>([text, chosen](QMenu&) {
        chooseInMenu(text);
        *chosen = true;
    });
    click(name);
    QTRY_VERIFY(*chosen);
}

void WindowDriver::chooseInMenu(const QString& text) {
    auto* menu = qobject_cast<QMenu*>(QApplication::activePopupWidget());
    QVERIFY(menu != nullptr);
    const QList<QAction*> actions = menu->actions();
    const auto action =
        std::ranges::find(actions, text, [](const QAction* each) { return each->iconText().section('\t', 0, 0); });
    QVERIFY2(action != actions.end(), qPrintable(text));
    // From Qt 6.8, a menu ignores a click that no movement of the mouse has led to.
    menu->setActiveAction(*action);
    QTest::keyClick(menu, Qt::Key_Return);
}

void WindowDriver::type(const QString& name, const QString& text) {
    QWidget* field = find(name);
    QVERIFY2(field->isVisible(), qPrintable(name));
    QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClicks(field, text);
    QTest::keyClick(field, Qt::Key_Return);
}

void WindowDriver::choose(const QString& name, const QString& text) {
    auto* box = find<QComboBox>(name);
    QVERIFY2(box->isVisible() && box->findText(text) >= 0, qPrintable(name));
    box->showPopup();
    for (int steps = box->findText(text) - box->view()->currentIndex().row(); steps != 0; steps += steps > 0 ? -1 : 1)
        QTest::keyClick(box->view(), steps > 0 ? Qt::Key_Down : Qt::Key_Up);
    QTest::keyClick(box->view(), Qt::Key_Return);
}

void WindowDriver::showTab(const QString& title) {
    for (QTabBar* bar : window_->findChildren<QTabBar*>()) {
        for (int i = 0; i < bar->count(); ++i) {
            if (bar->tabText(i) == title) return QTest::mouseClick(bar, Qt::LeftButton, {}, bar->tabRect(i).center());
        }
    }
    QFAIL(qPrintable("there is no tab called " + title));
}

void WindowDriver::press(Qt::Key key, Qt::KeyboardModifiers keys) {
    window_->activateWindow();
    QTRY_COMPARE(QGuiApplication::focusWindow(), window_->windowHandle());
    QTest::keyClick(window_->windowHandle(), key, keys);
}

void WindowDriver::drop(const Path& path) {
    QMimeData data;
    data.setUrls({QUrl::fromLocalFile(path.c_str())});
    const QPoint at = window_->rect().center();
    QDragEnterEvent enter(at, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(window_.get(), &enter);
    QVERIFY(enter.isAccepted());
    QDropEvent release(at, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(window_.get(), &release);
    QTest::qWait(1);
}

void WindowDriver::answerWithFile(const Path& path) {
    whenAsked<QFileDialog>([path](QFileDialog& dialog) {
        auto* name = dialog.findChild<QLineEdit*>("fileNameEdit");
        name->setText(path.c_str());
        static_cast<QDialog&>(dialog).accept();
    });
}

void WindowDriver::answerWithFiles(std::vector<Path> paths) {
    whenAsked<QFileDialog>([this, paths = std::move(paths)](QFileDialog& dialog) {
        dialog.setOption(QFileDialog::DontConfirmOverwrite);
        dialog.findChild<QLineEdit*>("fileNameEdit")->setText(paths.front().c_str());
        static_cast<QDialog&>(dialog).accept();
        if (paths.size() > 1) answerWithFiles({paths.begin() + 1, paths.end()});
    });
}

void WindowDriver::answerWith(QMessageBox::StandardButton button) {
    whenAsked<QMessageBox>([button](QMessageBox& box) { QTest::mouseClick(box.button(button), Qt::LeftButton); });
}

void WindowDriver::answerWithFields(const std::map<QString, QString>& fields) {
    whenAsked<QDialog>([fields](QDialog& dialog) {
        for (const auto& [name, text] : fields) {
            auto* field = dialog.findChild<QWidget*>(name);
            QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
            QTest::keyClicks(field, text);
        }
        QTest::keyClick(&dialog, Qt::Key_Return);
    });
}

void WindowDriver::openWindow() {
    window_ = std::make_unique<MainWindow>(*folder_ / "runs.sqlite");
    for (QAbstractItemModel* model : window_->findChildren<QAbstractTableModel*>())
        new QAbstractItemModelTester(model, model);
    LayerTreeModel* const layers = &find<LayerTree>()->layers();
    new QAbstractItemModelTester(layers, layers);
    window_->show();
    QVERIFY(QTest::qWaitForWindowExposed(window_.get()));
}

void WindowDriver::open(const Path& path) {
    answerWithFile(path);
    press(Qt::Key_O);
}

void WindowDriver::openSmallProject() {
    open(*folder_ / "small.mantissa");
    QTRY_COMPARE(project().title, "Small");
}

void WindowDriver::openVaried(const std::function<void(Project&)>& vary) {
    Project varied = smallProject(folder_->path());
    varied.training.probeEvery = 5;
    std::swap(varied.variants[0], varied.variants[1]);
    if (vary) vary(varied);
    saveProject(varied, *folder_ / "small.mantissa");
    openSmallProject();
}

void WindowDriver::openOverflowing(const std::function<void(Project&)>& vary) {
    openVaried([&](Project& varied) {
        varied.graph = chain({6, 6, 1}, {{"flat", "Flatten"},
                                         {"up", "Rescaling", {{"scale", 1e6}}},
                                         {"norm", "LayerNormalization"},
                                         {"head", "Dense", {{"units", 3}}}});
        varied.variants[0].lossScale = {.initial = 1024, .maxConsecutiveSkips = 5};
        if (vary) vary(varied);
    });
}

void WindowDriver::awaitIdle() {
    QTRY_COMPARE_WITH_TIMEOUT(window_->runState(), RunState::Idle, 300'000);
}

void WindowDriver::awaitData() {
    QTRY_VERIFY_WITH_TIMEOUT(!project().data.empty() && !window_->editor().isReadingData(), 60'000);
}

void WindowDriver::runToTheEnd() {
    click("run");
    awaitIdle();
}

}  // namespace mantissa::testing
