#include "widgets/start/start_page.h"

#include <QFileInfo>
#include <QStackedWidget>
#include <QTabBar>

#include "widgets/common/controls.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/data/source_menu.h"
#include "widgets/icons.h"
#include "widgets/model/policy_pill.h"

namespace mantissa {
namespace {

/// A button that takes its size from the layout inside it.
class CardButton final : public QPushButton {
public:
    QSize sizeHint() const override { return layout()->sizeHint(); }
    QSize minimumSizeHint() const override { return layout()->minimumSize(); }
};

QPushButton* makeCard(const StartCard& entry) {
    auto* card = new CardButton;
    card->setProperty("role", "example");
    card->setAccessibleName(entry.title);
    card->setCursor(Qt::PointingHandCursor);
    card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Minimum);
    auto* layout = new QVBoxLayout(card);
    layout->setContentsMargins(14, 8, 10, 10);
    layout->setSpacing(2);
    auto* top = new QHBoxLayout;
    QLabel* title = makeLabel(entry.title, "heading");
    title->setMinimumWidth(1);
    top->addWidget(title, 1);
    if (entry.policy) top->addWidget(new PolicyPill(*entry.policy));
    layout->addLayout(top);
    QLabel* summary = makeParagraph(entry.summary);
    summary->setAlignment(Qt::AlignTop);
    layout->addWidget(summary, 1);
    return card;
}

}  // namespace

StartPage::StartPage(const std::vector<StartCard>& examples, const std::vector<StartCard>& lessons) {
    QVBoxLayout* layout = makePageLayout(this);
    layout->setSpacing(6);
    layout->addLayout(makeHero());
    auto* tabs = new QTabBar;
    tabs->setDrawBase(false);
    tabs->addTab(tr("Examples"));
    tabs->addTab(tr("Lessons"));
    auto* cards = new QStackedWidget;
    cards->addWidget(makeCards(examples, "example:", &StartPage::exampleChosen));
    cards->addWidget(makeCards(lessons, "lesson:", &StartPage::lessonChosen));
    connect(tabs, &QTabBar::currentChanged, cards, &QStackedWidget::setCurrentIndex);
    auto* row = new QHBoxLayout;
    row->addWidget(tabs);
    row->addStretch();
    row->addLayout(recent_);
    layout->addLayout(row);
    layout->addWidget(cards);
    layout->addSpacing(4);
    layout->addWidget(runs_, 1);
}

QWidget* StartPage::makeCards(const std::vector<StartCard>& entries, const QString& namePrefix,
                              void (StartPage::*chosen)(size_t)) {
    constexpr int kCardsPerRow = 3;
    auto* holder = new QWidget;
    auto* cards = new QGridLayout(holder);
    cards->setContentsMargins(0, 0, 0, 0);
    for (int i = 0; i < std::ssize(entries); ++i) {
        QPushButton* card = makeCard(entries[i]);
        card->setObjectName(namePrefix + entries[i].title);
        connect(card, &QPushButton::clicked, this, [this, chosen, i] { Q_EMIT(this->*chosen)(i); });
        cards->addWidget(card, i / kCardsPerRow, i % kCardsPerRow);
        cards->setColumnStretch(i % kCardsPerRow, 1);
    }
    return holder;
}

QLayout* StartPage::makeHero() {
    auto* logo = new GlyphLabel(Glyph::Logo);
    logo->setFixedSize(56, 56);
    auto* open = new QPushButton(tr("Open a Project or Model…"));
    connect(open, &QPushButton::clicked, this, &StartPage::browseRequested);
    auto* fromData = new QPushButton(tr("New from Data") + "   ");  // Room for the arrow.
    auto* sources = new SourceMenu({}, fromData);
    fromData->setObjectName("newFromData");
    fromData->setMenu(sources);
    connect(sources, &SourceMenu::chosen, this, &StartPage::dataChosen);
    auto* empty = new QPushButton(tr("New"));
    empty->setObjectName("newProject");
    connect(empty, &QPushButton::clicked, this, &StartPage::newRequested);
    auto* hero = new QGridLayout;
    hero->setContentsMargins(0, 6, 0, 8);
    hero->setHorizontalSpacing(14);
    hero->setVerticalSpacing(0);
    hero->addWidget(logo, 0, 0, 2, 1);
    hero->addWidget(makeLabel("Mantissa", "hero"), 0, 1);
    hero->addWidget(makeParagraph(tr("Train in 16 bits beside a float32 twin, and see what the missing bits cost.")), 1,
                    1);
    for (int column = 2; QPushButton * button : {fromData, empty, open}) hero->addWidget(button, 0, column++, 2, 1);
    hero->setColumnStretch(1, 1);
    return hero;
}

void StartPage::setRecentFiles(const QStringList& paths) {
    while (const QLayoutItem* item = recent_->takeAt(0)) {
        if (item->widget() != nullptr) item->widget()->deleteLater();
        delete item;
    }
    if (paths.isEmpty()) return;
    recent_->addWidget(makeLabel(tr("Recent"), "faint"));
    for (const QString& path : paths) {
        auto* link =
            makeLink(fontMetrics().elidedText(QFileInfo(path).fileName(), Qt::ElideMiddle, 170).replace('&', "&&"));
        link->setMinimumWidth(1);
        link->setToolTip(plainToolTip(path));
        connect(link, &QPushButton::clicked, this, [this, path] { Q_EMIT fileChosen(path); });
        recent_->addWidget(link);
    }
}

}  // namespace mantissa
