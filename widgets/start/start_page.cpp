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

/// A button that is as large as what is laid out inside it.
class CardButton final : public QPushButton {
public:
    QSize sizeHint() const override { return layout()->sizeHint(); }
    QSize minimumSizeHint() const override { return layout()->minimumSize(); }
};

QPushButton* makeCard(const Offering& offering) {
    auto* card = new CardButton;
    card->setProperty("role", "example");
    card->setAccessibleName(offering.title);
    card->setCursor(Qt::PointingHandCursor);
    card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Minimum);
    auto* layout = new QVBoxLayout(card);
    layout->setContentsMargins(14, 8, 10, 10);
    layout->setSpacing(2);
    auto* top = new QHBoxLayout;
    QLabel* title = makeLabel(offering.title, "heading");
    title->setMinimumWidth(1);
    top->addWidget(title, 1);
    if (offering.policy) top->addWidget(new PolicyPill(*offering.policy));
    layout->addLayout(top);
    QLabel* summary = makeParagraph(offering.summary);
    summary->setAlignment(Qt::AlignTop);
    layout->addWidget(summary, 1);
    return card;
}

}  // namespace

StartPage::StartPage(const std::vector<Offering>& examples, const std::vector<Offering>& lessons) {
    QVBoxLayout* layout = makePageLayout(this);
    layout->setSpacing(6);
    layout->addLayout(makeHero());
    auto* kinds = new QTabBar;
    kinds->setDrawBase(false);
    kinds->addTab(tr("Examples"));
    kinds->addTab(tr("Lessons"));
    auto* cards = new QStackedWidget;
    cards->addWidget(makeCards(examples, "example:", &StartPage::exampleChosen));
    cards->addWidget(makeCards(lessons, "lesson:", &StartPage::lessonChosen));
    connect(kinds, &QTabBar::currentChanged, cards, &QStackedWidget::setCurrentIndex);
    auto* row = new QHBoxLayout;
    row->addWidget(kinds);
    row->addStretch();
    row->addLayout(recent_);
    layout->addLayout(row);
    layout->addWidget(cards);
    layout->addSpacing(4);
    layout->addWidget(runs_, 1);
}

QWidget* StartPage::makeCards(const std::vector<Offering>& offerings, const QString& kind,
                              void (StartPage::*chosen)(size_t)) {
    constexpr int kCardsInARow = 3;
    auto* holder = new QWidget;
    auto* cards = new QGridLayout(holder);
    cards->setContentsMargins(0, 0, 0, 0);
    for (int i = 0; i < std::ssize(offerings); ++i) {
        QPushButton* card = makeCard(offerings[i]);
        card->setObjectName(kind + offerings[i].title);
        connect(card, &QPushButton::clicked, this, [this, chosen, i] { Q_EMIT(this->*chosen)(i); });
        cards->addWidget(card, i / kCardsInARow, i % kCardsInARow);
        cards->setColumnStretch(i % kCardsInARow, 1);
    }
    return holder;
}

QLayout* StartPage::makeHero() {
    auto* logo = new GlyphLabel(Glyph::Logo);
    logo->setFixedSize(56, 56);
    auto* open = new QPushButton(tr("Open a Project or Keras Model…"));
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
