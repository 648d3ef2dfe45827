#include "widgets/model/layer_palette.h"

#include <QApplication>
#include <QKeyEvent>
#include <algorithm>

#include "engine/model/catalogue.h"
#include "engine/project/editing/palette_blocks.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kNoMatch = 4;

/// Returns how well a class matches the search text, from 0 for its exact name to kNoMatch.
int matchRank(const LayerSpec& spec, const QString& search) {
    const QString name = qs(spec.className), word = QString(search).remove(' ').remove('_');
    if (name.compare(word, Qt::CaseInsensitive) == 0) return 0;
    if (name.startsWith(word, Qt::CaseInsensitive)) return 1;
    if (name.contains(word, Qt::CaseInsensitive)) return 2;
    return qs(spec.family + ' ' + spec.summary).contains(search, Qt::CaseInsensitive) ? 3 : kNoMatch;
}

}  // namespace

LayerPalette::LayerPalette() {
    body()->setContentsMargins(8, 8, 4, 8);
    search_->setObjectName("searchLayers");
    search_->setPlaceholderText(tr("Add a layer"));
    search_->setAccessibleName(search_->placeholderText());
    list_->setObjectName("palette");
    list_->setAccessibleName(tr("Kinds of layer"));
    list_->setProperty("role", "palette");
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list_->setFocusPolicy(Qt::NoFocus);  // The search field passes keys on to the list.
    list_->setFocusProxy(search_);
    help_->setAlignment(Qt::AlignTop);
    followFontSize(this, [this] { help_->setFixedHeight(fontMetrics().height() * 4); });
    body()->addWidget(search_);
    body()->addWidget(list_, 1);
    body()->addWidget(help_);
    search_->installEventFilter(this);
    list_->viewport()->installEventFilter(this);
    connect(search_, &QLineEdit::textChanged, this, &LayerPalette::fillList);
    connect(list_, &QListWidget::currentItemChanged, this, [this](const QListWidgetItem* item) {
        if (item != nullptr) help_->setText(item->toolTip());
    });
    connect(list_, &QListWidget::itemDoubleClicked, this, [this](const QListWidgetItem* item) {
        Q_EMIT chosen(item->text(), QGuiApplication::keyboardModifiers().testFlag(Qt::ShiftModifier));
    });
    fillList();
}

void LayerPalette::startSearch() {
    search_->setFocus();
    search_->selectAll();
}

void LayerPalette::fillList() {
    const QString search = search_->text().trimmed();
    std::multimap<int, const LayerSpec*> matches;
    for (const LayerSpec& spec : layerCatalogue()) matches.emplace(matchRank(spec, search), &spec);
    std::vector<LayerSpec> blocks;
    for (const PaletteBlock& block : paletteBlocks())
        blocks.push_back({.className = block.name, .summary = block.summary, .family = "Blocks"});
    for (const LayerSpec& block : blocks) matches.emplace(matchRank(block, search), &block);
    matches.erase(kNoMatch);
    list_->clear();
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    for (std::string family; const auto& [rank, spec] : matches) {
        if (search.isEmpty() && std::exchange(family, spec->family) != spec->family) {
            auto* heading = new QListWidgetItem(qs(family), list_);
            heading->setFlags(Qt::NoItemFlags);
            heading->setFont(bold);
        }
        (new QListWidgetItem(qs(spec->className), list_))->setToolTip(qs(spec->summary));
    }
    for (int i = 0; i < list_->count(); ++i) list_->item(i)->setSizeHint({1, fontMetrics().height() * 3 / 2});
    help_->setText(matches.empty()
                       ? tr("No layer matches that.")
                       : tr("Drag a layer in. Enter adds it after the selection, and Shift+Enter as a branch."));
    if (!search.isEmpty()) list_->setCurrentRow(0);
}

bool LayerPalette::eventFilter(QObject* watched, QEvent* event) {
    if (watched == search_) return event->type() == QEvent::KeyPress && handleKeyPress(static_cast<QKeyEvent*>(event));
    const auto* mouse = dynamic_cast<QMouseEvent*>(event);
    return mouse != nullptr && handleMouseEvent(mouse);
}

bool LayerPalette::handleKeyPress(QKeyEvent* event) {
    switch (event->key()) {
        case Qt::Key_Up:
        case Qt::Key_Down:
        case Qt::Key_PageUp:
        case Qt::Key_PageDown: QCoreApplication::sendEvent(list_, event); return true;
        case Qt::Key_Enter:
        case Qt::Key_Return:
            if (list_->currentItem() == nullptr) return true;
            Q_EMIT chosen(list_->currentItem()->text(), event->modifiers().testFlag(Qt::ShiftModifier));
            search_->clear();
            return true;
        case Qt::Key_Escape:
            search_->clear();
            Q_EMIT dismissed();
            return true;
        default: return false;
    }
}

// The palette tracks the drag itself, without QDrag, so that the canvas can show the layer where it would land.
bool LayerPalette::handleMouseEvent(const QMouseEvent* event) {
    const QPoint onScreen = event->globalPosition().toPoint();
    if (event->type() == QEvent::MouseButtonPress) {
        const QListWidgetItem* item = list_->itemAt(event->pos());
        const bool isLayer = item != nullptr && item->flags() != Qt::NoItemFlags;
        pressed_ = isLayer && event->button() == Qt::LeftButton ? item->text() : QString();
        pressedAt_ = onScreen;
    } else if (event->type() == QEvent::MouseMove && !pressed_.isEmpty()) {
        dragging_ |= (onScreen - pressedAt_).manhattanLength() >= QApplication::startDragDistance();
        if (!dragging_) return true;
        list_->viewport()->setCursor(Qt::ClosedHandCursor);
        Q_EMIT dragged(pressed_, onScreen);
        return true;
    } else if (event->type() == QEvent::MouseButtonRelease) {
        pressed_.clear();
        list_->viewport()->unsetCursor();
        if (std::exchange(dragging_, false)) Q_EMIT dropped(onScreen);
    }
    return false;
}

}  // namespace mantissa
