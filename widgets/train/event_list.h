#pragma once

#include <QListWidget>

#include "engine/runs/run_log.h"
#include "widgets/common/card.h"
#include "widgets/common/labels.h"

namespace mantissa {

/// Identifies the event `runs[run].events[event]` among the runs that the Train page shows.
struct EventIndex {
    size_t run, event;
};

/// How urgently an event needs the user's attention, in ascending order.
enum class EventPriority { Harmless, Portability, Warning, Skip };

EventPriority eventPriority(const EventRecord& event);

/// The Train page's Events card: one line for each skipped step, warning or change, oldest first.
class EventList : public Card {
    Q_OBJECT

public:
    static constexpr int kMaxItems = 1000;

    EventList();

    void clear() { list_->clear(); }
    /// Appends a line with `prefix` and the event's message. Beyond kMaxItems, the oldest line is removed.
    void add(EventIndex index, const EventRecord& event, const QString& prefix);
    /// Shows the placeholder text if there are no events, and otherwise the list.
    void updatePlaceholder();

Q_SIGNALS:
    /// The user has clicked an event, or moved to it with the keyboard.
    void eventSelected(mantissa::EventIndex index);

private:
    QListWidget* list_ = new QListWidget;
    QLabel* placeholder_ =
        makeParagraph(tr("Nothing has overflowed. Skipped steps and silent trouble are explained here."));
};

}  // namespace mantissa
