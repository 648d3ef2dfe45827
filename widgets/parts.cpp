#include "widgets/parts.h"

#include <QHeaderView>
#include <QRegularExpression>
#include <QToolButton>

namespace mantissa {

QLabel* makeLabel(const QString& words, const char* role) {
    auto* label = new QLabel;
    label->setTextFormat(Qt::PlainText);
    label->setText(words);
    label->setProperty("role", role);
    return label;
}

QLabel* makeParagraph(const QString& words, const char* role) {
    QLabel* label = makeLabel(words, role);
    label->setWordWrap(true);
    label->setMinimumWidth(1);  // One long word must not widen the window.
    return label;
}

QString plainToolTip(const QString& words) {
    return words.isEmpty() ? words : "<qt>" + words.toHtmlEscaped() + "</qt>";
}

QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName) {
    auto* table = new QTableView;
    table->setModel(model);
    table->setObjectName(name);
    table->setAccessibleName(accessibleName);
    table->setShowGrid(false);
    table->setWordWrap(false);
    table->setTabKeyNavigation(false);
    table->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
    table->verticalHeader()->hide();
    table->verticalHeader()->setDefaultSectionSize(table->fontMetrics().height() * 2);
    table->horizontalHeader()->setHighlightSections(false);
    table->horizontalHeader()->setResizeContentsPrecision(100);
    return table;
}

void fitColumns(QTableView* table) {
    table->horizontalHeader()->setStretchLastSection(false);
    table->resizeColumnsToContents();
    table->horizontalHeader()->setStretchLastSection(true);
}

QVBoxLayout* makePageLayout(QWidget* page) {
    auto* layout = new QVBoxLayout(page);
    layout->setContentsMargins(16, 12, 16, 12);
    layout->setSpacing(10);
    return layout;
}

QString asSentence(const std::string& message) {
    const QString words = qs(message);
    const bool startsWithName = words.section(' ', 0, 0).contains(QRegularExpression("[._/:]"));
    return startsWithName ? words : words.left(1).toUpper() + words.mid(1);
}

Card::Card(const QString& heading) {
    setProperty("role", "card");
    body_->setContentsMargins(12, 9, 12, 6);
    body_->setSpacing(4);
    body_->addLayout(header_);
    if (!heading.isEmpty()) header_->addWidget(makeLabel(heading, "heading"));
}

ProblemBar::ProblemBar(bool dismissible) {
    setProperty("role", "problem");
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 8, 8, 8);
    layout->addWidget(label_, 1);
    label_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    if (dismissible) {
        auto* dismiss = new QToolButton;
        dismiss->setText(tr("Dismiss"));
        layout->addWidget(dismiss);
        connect(dismiss, &QToolButton::clicked, this, [this] { setMessage({}); });
    }
    hide();
}

void ProblemBar::setMessage(const QString& message) {
    label_->setText(message);
    setHidden(message.isEmpty());
}

}  // namespace mantissa
