#include "widgets/train/event_list.h"

#include <numeric>

#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"
#include "widgets/icons.h"

namespace mantissa {

EventPriority eventPriority(const EventRecord& event) {
    if (!event.finding || event.finding->kind == FindingKind::ScaleProbing) return EventPriority::Harmless;
    if (event.isSkip()) return EventPriority::Skip;
    return isPortabilityProblem(event.finding->kind) ? EventPriority::Portability : EventPriority::Warning;
}

EventList::EventList(const std::vector<RunLog>& runs) : runs_(runs) {
    setWidgetNames(this, "events", tr("Findings"));
    setProperty("role", "log");
    setUniformItemSizes(true);
    setIconSize({14, 14});
    setTextElideMode(Qt::ElideMiddle);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    const auto select = [this](const QListWidgetItem* item) {
        if (item != nullptr) Q_EMIT eventSelected(groups_.at(item->data(Qt::UserRole).toULongLong()).first);
    };
    connect(this, &QListWidget::currentItemChanged, this, select);
    connect(this, &QListWidget::itemClicked, this, select);
}

void EventList::forgetEvents() {
    const QSignalBlocker blocker(this);
    clear();
    groups_.clear();
    openGroups_.clear();
}

void EventList::add(EventIndex index) {
    const EventRecord& event = runs_[index.run].events[index.event];
    if (event.isFix()) std::erase_if(openGroups_, [&](const auto& entry) { return get<0>(entry.first) == index.run; });
    size_t group = groups_.size();
    if (event.finding)
        group = openGroups_.try_emplace({index.run, event.type, event.finding->kind, event.layer}, group).first->second;
    if (group == groups_.size()) groups_.push_back({index});
    ++groups_[group].count;
    groups_[group].lastStep = event.step;
    isStale_ = true;
}

QString EventList::describe(const Group& group) const {
    const EventRecord& event = firstOf(group);
    if (!event.finding || event.type == EventType::TwinFailure) return qs(event.message);
    const QString steps = group.lastStep == event.step ? tr("step %L1").arg(event.step)
                                                       : tr("steps %L1 to %L2").arg(event.step).arg(group.lastStep);
    const QString skips = event.isSkip() ? qs(counted(group.count, "skip")) + ", " : "";
    return describeFinding(event) + ": " + skips + steps;
}

void EventList::refresh(std::span<const SeriesStyle> styles) {
    constexpr int kMaxRowsInView = 3;
    if (!std::exchange(isStale_, false)) return;
    std::vector<size_t> order(groups_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [this](size_t i) { return eventPriority(firstOf(groups_[i])); });
    order.resize(std::min<size_t>(order.size(), kMaxRows));

    const QSignalBlocker blocker(this);
    const QVariant selected = currentItem() == nullptr ? QVariant() : currentItem()->data(Qt::UserRole);
    for (int row = 0; const size_t index : order) {
        const Group& group = groups_[index];
        const EventRecord& event = firstOf(group);
        QListWidgetItem* const line = row++ < count() ? item(row - 1) : new QListWidgetItem(this);
        line->setIcon(icon(eventPriority(event) == EventPriority::Harmless ? Glyph::Note
                           : event.isSkip()                                ? Glyph::Error
                                                                           : Glyph::Warning));
        line->setText((runs_.size() > 1 ? styles[group.first.run].name + " · " : "") + describe(group));
        line->setToolTip(plainToolTip(line->text() + (event.finding ? '\n' + qs(event.message) : "")));
        line->setData(Qt::UserRole, qulonglong{index});
        if (line->data(Qt::UserRole) == selected) setCurrentItem(line);
    }
    setMinimumHeight(std::min(count(), kMaxRowsInView) * sizeHintForRow(0));
}

}  // namespace mantissa
