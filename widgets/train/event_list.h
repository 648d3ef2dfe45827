#pragma once

#include <QListWidget>

#include "engine/runs/run_log.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// Identifies the event `runs[run].events[event]` among the runs that the Train page shows.
struct EventIndex {
    size_t run, event;
};

/// How urgently an event needs the user's attention, in ascending order.
enum class EventPriority { Harmless, Portability, Warning, Skip };

EventPriority eventPriority(const EventRecord& event);

/// Lists what happened in the runs, the gravest first. The events of one cause, layer and run share a row.
class EventList : public QListWidget {
    Q_OBJECT

public:
    static constexpr int kMaxRows = 1000;

    /// Keeps a reference to `runs`.
    explicit EventList(const std::vector<RunLog>& runs);

    void forgetEvents();
    void add(EventIndex index);
    /// Shows what has been added. `styles` has one for each run.
    void refresh(std::span<const SeriesStyle> styles);

Q_SIGNALS:
    /// The user has clicked a row, or moved to it with the keyboard. The index is that of its first event.
    void eventSelected(mantissa::EventIndex index);

private:
    struct Group {
        EventIndex first;
        int64_t count = 0, lastStep = 0;
    };

    const EventRecord& firstOf(const Group& group) const { return runs_[group.first.run].events[group.first.event]; }
    QString describe(const Group& group) const;

    const std::vector<RunLog>& runs_;
    std::vector<Group> groups_;
    /// The groups that later events may join, by run, type, kind of finding and layer. A fix ends those of its run.
    std::map<std::tuple<size_t, EventType, FindingKind, std::string>, size_t> openGroups_;
    bool isStale_ = false;
};

}  // namespace mantissa
