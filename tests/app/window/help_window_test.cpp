// The manual and the About box.

#include <QAbstractTextDocumentLayout>
#include <QDialog>
#include <QScrollBar>
#include <QTextBlock>

#include "app/window/qt_paths.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/markdown_view.h"

using namespace mantissa;
using namespace mantissa::testing;

class HelpWindowTest : public WindowDriver {
    Q_OBJECT

    static void clickText(MarkdownView* view, const QString& text) {
        QVERIFY(view->find(text, QTextDocument::FindCaseSensitively));
        QTextCursor inside = view->textCursor();
        inside.setPosition(inside.selectionStart() + 1);
        view->setTextCursor(inside);
        QTest::mouseClick(view->viewport(), Qt::LeftButton, {}, view->cursorRect().center());
    }

    /// Whether the heading starts in the upper half of the view, or the page ends too soon for that.
    static bool isScrolledTo(const MarkdownView* view, const QString& heading) {
        QTextBlock block = view->document()->begin();
        while (block.isValid() && block.text() != heading) block = block.next();
        const QScrollBar* bar = view->verticalScrollBar();
        const double top = view->document()->documentLayout()->blockBoundingRect(block).top() - bar->value();
        return block.isValid() && top >= -1 && (2 * top < view->height() || bar->value() == bar->maximum());
    }

private Q_SLOTS:
    void theManualOpensAtItsContentsAndLeadsToItsPages() {
        press(Qt::Key_F1, {});
        auto* view = find<MarkdownView>();
        QTRY_VERIFY(isScrolledTo(view, "Documentation"));
        clickText(view, "My Keras model");
        QVERIFY(view->toPlainText().startsWith("Is float16 safe for my Keras model?"));
        QVERIFY(
            !view->loadResource(QTextDocument::ImageResource, QUrl("../images/cause.png")).value<QImage>().isNull());
        click("manualBack");
        QCOMPARE(view->source().fileName(), "README.md");
    }

    void aLinkLeadsToAHeadingAndOneToNoPageIsPlain() {
        const QString filler = QString("Words.\n\n").repeated(200);
        folder_->write("first.md",
                       "[Dead](gone.md), [far](https://example.invalid/a.md), [live](second.md#the-twins-part)\n");
        folder_->write("second.md", (filler + "## The twin's `part`\n\n" + filler).toStdString());
        MarkdownView view(QUrl::fromLocalFile(toString(*folder_ / "first.md")));
        view.show();
        for (const char* text : {"Dead", "far"}) clickText(&view, text);
        QCOMPARE(view.source().fileName(), "first.md");
        clickText(&view, "live");
        QTRY_VERIFY(isScrolledTo(&view, "The twin's part"));
    }

    void aboutGivesTheVersionAndTheLicences() {
        QString shown;
        QTimer::singleShot(0, this, [&shown] {
            QWidget* box = QApplication::activeModalWidget();
            for (const QLabel* label : box->findChildren<QLabel*>()) shown += label->text();
            for (const MarkdownView* view : box->findChildren<MarkdownView*>()) shown += view->toPlainText();
            box->close();
        });
        window_->findChild<QAction*>("about")->trigger();
        for (const char* text : {"Mantissa " MANTISSA_VERSION, "QCustomPlot", "Permission is hereby granted"})
            VERIFY_CONTAINS(shown, text);
    }
};

REGISTER_TEST_CLASS(HelpWindowTest)
#include "help_window_test.moc"
