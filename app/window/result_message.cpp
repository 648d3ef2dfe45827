#include "app/window/result_message.h"

#include <QMessageBox>

namespace mantissa {

void showResultMessage(QWidget* window, const QString& title, const QString& summary, const QStringList& notes) {
    constexpr qsizetype kMaxVisibleNotes = 6;
    auto* box =
        new QMessageBox(QMessageBox::Information, title, summary + "\n\n" + notes.mid(0, kMaxVisibleNotes).join("\n\n"),
                        QMessageBox::Ok, window);
    box->setTextFormat(Qt::PlainText);
    box->setDetailedText(notes.mid(kMaxVisibleNotes).join('\n'));
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
}

}  // namespace mantissa
