#include "widgets/train/event_list.h"

#include <QScrollBar>
#include <utility>

#include "engine/runs/explain_run.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"

namespace mantissa {
namespace {

constexpr int kRunRole = Qt::UserRole, kEventRole = Qt::UserRole + 1;

/// Keeps the list scrolled to its end as it grows, unless the user has scrolled back.
void autoScrollToEnd(QScrollBar* bar) {
    QObject::connect(bar, &QScrollBar::rangeChanged, bar, [bar, end = 0](int, int newEnd) mutable {
        if (bar->value() >= std::exchange(end, newEnd)) bar->setValue(newEnd);
    });
}

}  // namespace

EventPriority eventPriority(const EventRecord& event) {
    if (!event.finding || event.finding->kind == FindingKind::ScaleProbing) return EventPriority::Harmless;
    if (event.isSkip()) return EventPriority::Skip;
    return isPortabilityProblem(event.finding->kind) ? EventPriority::Portability : EventPriority::Warning;
}

EventList::EventList() : Card(tr("Events")) {
    setWidgetNames(list_, "events", tr("Events"));
    list_->setProperty("role", "log");
    list_->setUniformItemSizes(true);
    list_->setIconSize({14, 14});
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    autoScrollToEnd(list_->verticalScrollBar());
    placeholder_->setAlignment(Qt::AlignCenter);
    body()->addWidget(list_, 1);
    body()->addWidget(placeholder_, 1);

    const auto select = [this](const QListWidgetItem* item) {
        if (item == nullptr) return;
        Q_EMIT eventSelected({item->data(kRunRole).toULongLong(), item->data(kEventRole).toULongLong()});
    };
    connect(list_, &QListWidget::currentItemChanged, this, select);
    connect(list_, &QListWidget::itemClicked, this, select);
}

void EventList::add(EventIndex index, const EventRecord& event, const QString& prefix) {
    const Glyph glyph = eventPriority(event) == EventPriority::Harmless ? Glyph::Note
                        : event.isSkip()                                ? Glyph::Error
                                                                        : Glyph::Warning;
    const QString text = prefix + qs(event.message);
    auto* item = new QListWidgetItem(icon(glyph), text, list_);
    item->setToolTip(plainToolTip(text));
    item->setData(kRunRole, qulonglong{index.run});
    item->setData(kEventRole, qulonglong{index.event});
    if (list_->count() > kMaxItems) {
        const QSignalBlocker blocker(list_);
        delete list_->takeItem(0);
    }
}

void EventList::updatePlaceholder() {
    list_->setVisible(list_->count() > 0);
    placeholder_->setVisible(list_->count() == 0);
}

}  // namespace mantissa
