#include "app/window/outcome_box.h"

#include <QMessageBox>

namespace mantissa {

void showOutcome(QWidget* window, const QString& title, const QString& done, const QStringList& notes) {
    constexpr qsizetype kMostShown = 6;
    auto* box = new QMessageBox(QMessageBox::Information, title, done + "\n\n" + notes.mid(0, kMostShown).join("\n\n"),
                                QMessageBox::Ok, window);
    box->setTextFormat(Qt::PlainText);
    box->setDetailedText(notes.mid(kMostShown).join('\n'));
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
}

}  // namespace mantissa
