#include "widgets/start/start_page.h"

#include <QFileInfo>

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

}  // namespace

StartPage::StartPage(const std::vector<Project>& examples) {
    QVBoxLayout* layout = makePageLayout(this);
    layout->addLayout(makeHero());
    constexpr int kCardsInARow = 3;
    auto* cards = new QGridLayout;
    for (int i = 0; i < std::ssize(examples); ++i) {
        cards->addWidget(makeExample(examples[i], i), i / kCardsInARow, i % kCardsInARow);
        cards->setColumnStretch(i % kCardsInARow, 1);
    }
    layout->addLayout(cards);
    layout->addLayout(recent_);
    layout->addWidget(runs_, 1);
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

QWidget* StartPage::makeExample(const Project& project, size_t index) {
    auto* card = new CardButton;
    card->setProperty("role", "example");
    card->setObjectName("example:" + qs(project.title));
    card->setAccessibleName(qs(project.title));
    card->setCursor(Qt::PointingHandCursor);
    card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Minimum);
    auto* layout = new QVBoxLayout(card);
    layout->setContentsMargins(14, 8, 10, 10);
    layout->setSpacing(2);
    auto* top = new QHBoxLayout;
    QLabel* title = makeLabel(qs(project.title), "heading");
    title->setMinimumWidth(1);
    top->addWidget(title, 1);
    top->addWidget(new PolicyPill(project.variants.front().policies.global));
    layout->addLayout(top);
    QLabel* description = makeParagraph(qs(project.description));
    description->setAlignment(Qt::AlignTop);
    layout->addWidget(description, 1);
    connect(card, &QPushButton::clicked, this, [this, index] { Q_EMIT exampleChosen(index); });
    return card;
}

void StartPage::setRecentFiles(const QStringList& paths) {
    while (const QLayoutItem* item = recent_->takeAt(0)) {
        if (item->widget() != nullptr) item->widget()->deleteLater();
        delete item;
    }
    if (paths.isEmpty()) return;
    recent_->addWidget(makeLabel(tr("Recent"), "faint"));
    for (const QString& path : paths) {
        auto* link = new QPushButton(
            fontMetrics().elidedText(QFileInfo(path).fileName(), Qt::ElideMiddle, 170).replace('&', "&&"));
        link->setProperty("role", "link");
        link->setToolTip(plainToolTip(path));
        connect(link, &QPushButton::clicked, this, [this, path] { Q_EMIT fileChosen(path); });
        recent_->addWidget(link);
    }
    recent_->addStretch();
}

}  // namespace mantissa
